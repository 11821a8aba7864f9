//! Which calls are the candidate's, and which are those of the builds beside it.

use std::collections::BTreeSet;

use mcpblame_record::Text;

use crate::dataset::{Dataset, Source, Span};

/// By a version, a build or an instance, or by a label as `KEY=VALUE`.
pub(super) fn is_named(source: &Source, candidate: &str) -> bool {
    [&source.version, &source.build, &source.instance]
        .iter()
        .any(|it| it.as_deref() == Some(candidate))
        || has_label(source, candidate)
}

fn has_label(source: &Source, candidate: &str) -> bool {
    let value_of = |key| source.labels.as_ref()?.get(key);
    candidate
        .split_once('=')
        .is_some_and(|(key, value)| value_of(key).is_some_and(|it| it == value))
}

pub(super) fn has_candidate(data: &Dataset, candidate: &str) -> bool {
    data.sources.iter().any(|it| is_named(it.1, candidate))
}

/// Versions, builds and instances.
pub(super) fn names(datasets: &[Dataset]) -> [BTreeSet<&Text>; 3] {
    let sources = || datasets.iter().flat_map(|data| data.sources.iter().map(|it| it.1));
    [
        sources().flat_map(|it| &it.version).collect(),
        sources().flat_map(|it| &it.build).collect(),
        sources().flat_map(|it| &it.instance).collect(),
    ]
}

/// For each source: true for the candidate, false for another build, and `None` if that is not known.
pub(super) fn of_sources(data: &Dataset, sightings: &[Span], candidate: &str) -> Vec<Option<bool>> {
    let all = || data.sources.iter().map(|it| it.1);
    // A controller gives the same label to each canary in turn.
    let labelled = || data.sources.iter().filter(|it| has_label(it.1, candidate));
    let latest = labelled()
        .max_by_key(|(id, _)| sightings[*id as usize].last())
        .map(|(_, source)| &source.build);
    let is_version = all().any(|it| it.version.as_deref() == Some(candidate));
    let is_build = all().any(|it| it.build.as_deref() == Some(candidate));
    let told = |source: &Source| match is_named(source, candidate) {
        true => (!has_label(source, candidate) || Some(&source.build) == latest).then_some(true),
        false if is_version => source.version.as_ref().map(|_| false),
        false if is_build => source.build.as_ref().map(|_| false),
        false => Some(false),
    };
    // An error often names no version. Its build does, if all of that build's other calls agree.
    let by_build = |source: &Source| {
        let build = source.build.as_ref().filter(|_| is_version)?;
        let sides: BTreeSet<_> =
            all().filter(|it| it.build.as_ref() == Some(build)).filter_map(told).collect();
        sides.first().copied().filter(|_| sides.len() == 1)
    };
    all().map(|source| told(source).or_else(|| by_build(source))).collect()
}
