//! Known kinds of trouble, each with its evidence and a fix. They hold whatever the verdict is.

mod arguments;
mod contract;
mod errors;
mod marks;
mod rules;
mod sessions;
mod size;
mod wire;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use mcpblame_record::{NoticeKind, Text};
use serde::Serialize;

use crate::dataset::{Notice, Session};
use crate::history::History;
use crate::ranking::ranked;
use crate::summary::{Cell, ContractChange, Signature, ToolLists};
use crate::words::quoted;

pub(crate) use marks::Marked;
pub use rules::{FindingRule, Gravity};

const MAX_OF_A_RULE: usize = 10;
const MAX_EVIDENCE: usize = 3;
/// A breakage is grave once it hits one in this many. Fewer is a mishap.
const GRAVE_ONE_IN: u64 = 10;

#[derive(Clone, Serialize)]
pub struct Finding {
    pub rule: FindingRule,
    pub tool: Option<Text>,
    pub server_version: Option<Text>,
    /// The calls, sessions, lines or tools that its message counts.
    pub count: u64,
    pub message: String,
    pub evidence: Vec<String>,
    pub fix: String,
    /// It rests on wording, and may be wrong.
    pub heuristic: bool,
    /// A breakage that is common enough to make the server `failing`.
    #[serde(rename = "grave")]
    pub is_grave: bool,
}

impl Finding {
    pub fn is_minor(&self) -> bool {
        self.rule.gravity() == Gravity::Quality
    }
}

pub(crate) struct Context<'a> {
    pub(crate) history: &'a History<'a>,
    pub(crate) contracts: &'a ToolLists<'a>,
    /// The errors that a regression has brought.
    pub(crate) outages: Vec<&'a Signature>,
}

impl FindingRule {
    fn finding(
        self,
        count: u64,
        message: String,
        evidence: impl IntoIterator<Item = String>,
    ) -> Finding {
        Finding {
            rule: self,
            tool: None,
            server_version: None,
            count,
            message,
            evidence: evidence.into_iter().take(MAX_EVIDENCE).collect(),
            fix: self.fix().to_owned(),
            heuristic: self.is_heuristic(),
            is_grave: false,
        }
    }
}

/// A tool, and the version that answered it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place<'a> {
    tool: Option<&'a Text>,
    version: Option<&'a Text>,
    package: Option<&'a Text>,
}

impl<'a> Place<'a> {
    fn new(calls: &Cell<'a>) -> Self {
        Self {
            tool: calls.request.name(),
            version: calls.source.version.as_ref(),
            package: calls.source.package(),
        }
    }

    fn mark(self, finding: Finding) -> Finding {
        Finding { tool: self.tool.cloned(), server_version: self.version.cloned(), ..finding }
    }
}

impl std::fmt::Display for Place<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(self.tool.map_or("the server", |it| it))?;
        self.package.or(self.version).map_or(Ok(()), |version| write!(out, " on {version}"))
    }
}

fn by_place<'a>(calls: impl Iterator<Item = Cell<'a>>) -> BTreeMap<Place<'a>, Vec<Cell<'a>>> {
    let mut places = BTreeMap::<_, Vec<_>>::new();
    calls.for_each(|calls| places.entry(Place::new(&calls)).or_default().push(calls));
    places
}

fn total(calls: &[Cell<'_>]) -> u64 {
    calls.iter().map(|it| it.count).sum()
}

/// Each text with how often it came, the most frequent first.
fn quotes<'a>(texts: impl IntoIterator<Item = (&'a str, u64)>) -> impl Iterator<Item = String> {
    let texts = ranked(texts.into_iter().filter(|(text, _)| !text.is_empty()));
    texts.into_iter().map(|(text, count)| format!("{count} × {}", quoted(text)))
}

fn errors_of<'a>(calls: &[Cell<'a>]) -> impl Iterator<Item = String> + use<'a> {
    let texts: Vec<_> =
        calls.iter().filter_map(|it| Some((it.ending.message.as_deref()?, it.count))).collect();
    quotes(texts)
}

fn notices<'a>(
    history: &History<'a>,
    kind: NoticeKind,
) -> impl Iterator<Item = &'a Notice> + Clone {
    history.data.notices.iter().filter(move |notice| notice.kind == kind)
}

/// In the order of the rules, and the largest of each first.
pub(crate) fn find(context: &Context<'_>, changes: &[ContractChange]) -> Vec<Finding> {
    let marked = Marked::new(context.history);
    let mut findings = sessions::findings(context, &marked);
    findings.extend(wire::findings(context.history, &marked));
    findings.extend(contract::findings(context, changes));
    findings.extend(size::findings(context, &marked));
    findings.extend(arguments::findings(context.history));
    findings.extend(errors::findings(context, &marked));
    findings.sort_by(|a, b| {
        (a.rule, Reverse(a.count), &a.message).cmp(&(b.rule, Reverse(b.count), &b.message))
    });
    let mut seen = BTreeMap::new();
    findings.retain(|it| {
        *seen.entry(it.rule).and_modify(|count| *count += 1).or_insert(1) <= MAX_OF_A_RULE
    });
    let history = context.history;
    let sessions = history.data.count_sessions(Session::is_counted);
    let calls = history.cells().filter(|it| it.row.is_counted()).map(|it| it.count).sum();
    for finding in &mut findings {
        finding.is_grave = match finding.rule.gravity() {
            Gravity::Contract => true,
            Gravity::Sessions => GRAVE_ONE_IN * finding.count >= sessions,
            Gravity::Calls => GRAVE_ONE_IN * finding.count >= calls,
            Gravity::Warning | Gravity::Quality => false,
        };
    }
    findings
}
