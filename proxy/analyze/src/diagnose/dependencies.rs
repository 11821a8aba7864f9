//! Which of the packages beside a server moved when a cause began.

use std::collections::{BTreeMap, BTreeSet};

use mcpblame_record::{Ecosystem, Text};

use super::batches::Batch;
use super::diagnosis::DependencyChange;
use super::explanation::Explanation;
use super::history::History;
use super::ranking::most_common;
use super::terms::Filter;
use crate::dataset::{Installed, Source};
use crate::wording::has_word;

/// The SDKs, and what they build schemas with. Most breaks come from these, the first ones most.
pub(super) const USUAL_SUSPECTS: [&str; 8] = [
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

pub(super) struct Moved<'a> {
    /// What ran when it still worked.
    pub(super) old: &'a Source,
    pub(super) installed: &'a Installed,
    pub(super) is_same_release: bool,
    /// The likeliest first.
    pub(super) changes: Vec<DependencyChange>,
}

impl Moved<'_> {
    /// The packages to hold, each with the version that worked.
    pub(super) fn pins(&self) -> impl Iterator<Item = (&str, &str)> {
        let has_likely = self.changes.iter().any(|it| it.likely);
        let pins = self.changes.iter().filter(move |it| it.likely || !has_likely);
        pins.filter_map(|it| Some((&*it.name, it.from.as_deref().filter(|it| !it.contains(','))?)))
            .take(MAX_PINS)
    }
}

/// Node can have several versions of one package.
fn versions(packages: &[Text]) -> BTreeMap<&str, Vec<&str>> {
    let mut versions = BTreeMap::<_, Vec<_>>::new();
    for (name, version) in packages.iter().filter_map(|it| it.rsplit_once('@')) {
        versions.entry(name).or_default().push(version);
    }
    versions
}

fn major(version: &str) -> Vec<&str> {
    version.split('.').take(if version.starts_with("0.") { 2 } else { 1 }).collect()
}

pub(super) fn moved<'a>(
    history: &'a History,
    cause: &Explanation,
    hits: &[Batch<'a>],
) -> Option<Moved<'a>> {
    let (data, own) = (&history.data, Filter::new(history, &cause.terms[..1]));
    let known = hits.iter().filter(|it| it.source.dependencies.is_some());
    let new = &data.sources[most_common(known.map(|it| (it.row.source, it.count)))?.0];
    let worked =
        history.all_batches().filter(|it| it.has_passed() && !own.has_source(it.row.source));
    let began = cause.timing.onset;
    let worked = worked.filter(|it| it.source.dependencies.is_some());
    let old = worked.max_by_key(|it| (it.seen.first() <= began, it.seen.last()))?.source;
    let [installed, now] = [old, new].map(|it| data.dependencies.get(it.dependencies.as_ref()?));
    // An image lists only itself.
    let installed = installed.filter(|it| it.ecosystem != Some(Ecosystem::Oci));
    let [before, after] = [installed?, now?].map(|it| versions(&it.packages));

    let stderr = hits.iter().filter_map(|it| {
        data.lives[data.sessions[it.row.session as usize].life?].stderr_tail.as_ref()
    });
    let errors: Vec<_> =
        hits.iter().filter_map(|it| it.ending.message.as_ref()).chain(stderr).take(20).collect();
    let server = old.package().and_then(|it| it.rsplit_once('@')).map(|it| it.0);
    let names: BTreeSet<_> =
        before.keys().chain(after.keys()).filter(|it| Some(**it) != server).collect();
    let change = |name: &&str| {
        let [from, to] = [&before, &after].map(|it| it.get(name).map(|it| it.join(", ")));
        let is_major =
            from.as_ref().zip(to.as_ref()).is_some_and(|(from, to)| major(from) != major(to));
        let is_named =
            errors.iter().any(|it| has_word(it, name) || has_word(it, &name.replace('-', "_")));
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
