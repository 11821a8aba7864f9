//! Which of the packages beside a server moved when a cause began.

use std::collections::{BTreeMap, BTreeSet};

use mcpblame_record::registry::split_release;
use mcpblame_record::{Ecosystem, Text};
use serde::Serialize;

use crate::dataset::{Installed, Source};
use crate::history::History;
use crate::ranking::most_common;
use crate::search::terms::Slice;
use crate::search::{Explanation, Search};
use crate::summary::Cell;
use crate::wording::has_word;

/// The SDKs, and what they build schemas with. Most breaks come from these, the first ones most.
pub(crate) const USUAL_SUSPECTS: [&str; 8] = [
    "mcp",
    "fastmcp",
    "zod",
    "@modelcontextprotocol/sdk",
    "@modelcontextprotocol/server",
    "pydantic",
    "zod-to-json-schema",
    "anyio",
];

/// The installer finds versions of the others that go with these.
const MAX_PINS: usize = 8;

#[derive(Clone, Debug, Serialize)]
pub struct DependencyChange {
    pub name: Text,
    /// `None` where it is not installed.
    pub from: Option<String>,
    pub to: Option<String>,
    /// The error names it, or it is an SDK or builds the SDK's schemas.
    pub likely: bool,
}

pub(crate) struct Moved<'a> {
    /// What ran when it still worked.
    pub(crate) old: &'a Source,
    pub(crate) installed: &'a Installed,
    pub(crate) is_same_release: bool,
    /// The likeliest first.
    pub(crate) changes: Vec<DependencyChange>,
}

impl Moved<'_> {
    /// The packages to hold, each with the version that worked.
    pub(crate) fn pins(&self) -> impl Iterator<Item = (&str, &str)> {
        let has_likely = self.changes.iter().any(|it| it.likely);
        let pins = self.changes.iter().filter(move |it| it.likely || !has_likely);
        pins.filter_map(|change| {
            Some((&*change.name, change.from.as_deref().filter(|it| !it.contains(','))?))
        })
        .take(MAX_PINS)
    }
}

/// Node can have several versions of one package.
fn versions(packages: &[Text]) -> BTreeMap<&str, Vec<&str>> {
    let mut versions = BTreeMap::<_, Vec<_>>::new();
    for (name, version) in packages.iter().filter_map(|it| split_release(it)) {
        versions.entry(name).or_default().push(version);
    }
    versions
}

fn major(version: &str) -> Vec<&str> {
    version.split('.').take(if version.starts_with("0.") { 2 } else { 1 }).collect()
}

pub(crate) fn moved<'a>(
    history: &History<'a>,
    search: &Search<'_>,
    cause: &Explanation<'_>,
    hits: &[Cell<'a>],
) -> Option<Moved<'a>> {
    let (data, own) = (history.data, Slice::new(search, &cause.terms[..1]));
    let known = hits.iter().filter(|it| it.source.dependencies.is_some());
    let new = &data.sources[most_common(known.map(|it| (it.row.source, it.count)))?.0];
    let worked = history
        .summary
        .all_cells()
        .filter(|cell| cell.has_passed() && !own.has_source(cell.row.source));
    let began = cause.timing.onset;
    let worked = worked.filter(|it| it.source.dependencies.is_some());
    let old = worked.max_by_key(|it| (it.seen.first() <= began, it.seen.last()))?.source;
    let [installed, now] =
        [old, new].map(|source| data.dependencies.get(source.dependencies.as_ref()?));
    // An image lists only itself.
    let installed = installed.filter(|it| it.ecosystem != Some(Ecosystem::Oci));
    let [before, after] = [installed?, now?].map(|it| versions(&it.packages));

    let stderr = hits.iter().filter_map(|cell| {
        data.lives[data.sessions[cell.row.session as usize].life?].stderr_tail.as_ref()
    });
    let errors: Vec<_> =
        hits.iter().filter_map(|it| it.ending.message.as_ref()).chain(stderr).take(20).collect();
    let server = old.package().and_then(|it| split_release(it)).map(|it| it.0);
    let names: BTreeSet<_> =
        before.keys().chain(after.keys()).filter(|it| Some(**it) != server).collect();
    let change = |name: &&str| {
        let [from, to] =
            [&before, &after].map(|versions| versions.get(name).map(|it| it.join(", ")));
        let is_major =
            from.as_ref().zip(to.as_ref()).is_some_and(|(from, to)| major(from) != major(to));
        let is_named = errors
            .iter()
            .any(|error| has_word(error, name) || has_word(error, &name.replace('-', "_")));
        let usual = USUAL_SUSPECTS.iter().position(|it| it == name);
        let likely = from.is_some() && (usual.is_some() || is_named);
        let rank = (
            !likely,
            !is_major,
            !is_named,
            usual.unwrap_or(usize::MAX),
            from.is_none() || to.is_none(),
        );
        (from != to).then(|| (rank, DependencyChange { name: (*name).into(), from, to, likely }))
    };
    let mut changes: Vec<_> = names.into_iter().filter_map(change).collect();
    changes.sort_by_key(|it| it.0);
    let changes: Vec<_> = changes.into_iter().map(|it| it.1).collect();
    (!changes.is_empty()).then_some(Moved {
        old,
        installed: installed?,
        is_same_release: old.build == new.build
            && (old.build.is_some() || old.version == new.version),
        changes,
    })
}
