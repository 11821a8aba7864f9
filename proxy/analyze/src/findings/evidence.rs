//! Groups, counts and quotes the calls that a finding rests on.

use std::collections::BTreeMap;

use mcpblame_record::{NoticeKind, Text};

use super::finding::Finding;
use crate::dataset::Notice;
use crate::history::History;
use crate::ranking::ranked;
use crate::summary::Cell;
use crate::words::quoted;

/// A tool, and the version that answered it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ToolVersion<'a> {
    pub(super) tool: Option<&'a Text>,
    pub(super) version: Option<&'a Text>,
    package: Option<&'a Text>,
}

impl<'a> ToolVersion<'a> {
    pub(super) fn new(calls: &Cell<'a>) -> Self {
        Self {
            tool: calls.request.name(),
            version: calls.source.version.as_ref(),
            package: calls.source.package(),
        }
    }

    pub(super) fn mark(self, finding: Finding) -> Finding {
        Finding { tool: self.tool.cloned(), server_version: self.version.cloned(), ..finding }
    }
}

impl std::fmt::Display for ToolVersion<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(self.tool.map_or("the server", |it| it))?;
        self.package.or(self.version).map_or(Ok(()), |version| write!(out, " on {version}"))
    }
}

pub(super) fn by_tool_version<'a>(
    calls: impl Iterator<Item = Cell<'a>>,
) -> BTreeMap<ToolVersion<'a>, Vec<Cell<'a>>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    calls.for_each(|calls| groups.entry(ToolVersion::new(&calls)).or_default().push(calls));
    groups
}

pub(super) fn total(calls: &[Cell<'_>]) -> u64 {
    calls.iter().map(|it| it.count).sum()
}

/// Each text with how often it came, the most frequent first.
pub(super) fn quotes<'a>(
    texts: impl IntoIterator<Item = (&'a str, u64)>,
) -> impl Iterator<Item = String> {
    let texts = ranked(texts.into_iter().filter(|(text, _)| !text.is_empty()));
    texts.into_iter().map(|(text, count)| format!("{count} × {}", quoted(text)))
}

pub(super) fn errors_of<'a>(calls: &[Cell<'a>]) -> impl Iterator<Item = String> + use<'a> {
    let texts: Vec<_> = calls
        .iter()
        .filter_map(|cell| Some((cell.ending.message.as_deref()?, cell.count)))
        .collect();
    quotes(texts)
}

pub(super) fn notices<'a>(
    history: &History<'a>,
    kind: NoticeKind,
) -> impl Iterator<Item = &'a Notice> + Clone {
    history.data.notices.iter().filter(move |notice| notice.kind == kind)
}
