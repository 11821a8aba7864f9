//! The last release that worked.

use mcpblame_record::{Ecosystem, Text, Timestamp};
use serde::Serialize;

use crate::assessment::{Assessment, ServerState};
use crate::dataset::{Role, Row};
use crate::details::dependencies::Moved;
use crate::history::History;
use crate::search::axes::AxisKind;
use crate::search::terms::Slice;
use crate::search::timing::CauseStatus;

/// One that worked, and what it takes to have it again.
#[derive(Clone, Serialize)]
pub struct Release {
    pub build: Option<Text>,
    pub server_version: Option<Text>,
    /// Only those that have to be held too, each as its name and its version.
    pub dependencies: Vec<(Text, Text)>,
    /// Only those moved, and the server itself is still the same.
    #[serde(skip)]
    pub is_still_running: bool,
    /// The name under which its package installs the program.
    pub program: Option<Text>,
    #[serde(skip)]
    pub ecosystem: Option<Ecosystem>,
    pub last_worked: Option<Timestamp>,
    /// When it first ran beside those very packages, and all of them as `NAME@VERSION`.
    #[serde(skip)]
    pub installed_by: Option<Timestamp>,
    /// The logs begin with it.
    #[serde(skip)]
    pub is_the_first: bool,
    #[serde(skip)]
    pub packages: Vec<Text>,
}

/// The last to have served a call, of those that nothing is blamed on and nothing points to.
pub(super) fn last_good(assessment: &Assessment<'_>) -> Option<Release> {
    let (history, search, sources) =
        (assessment.history, &assessment.search, &assessment.history.data.sources);
    let of_releases =
        || assessment.all().filter(|cause| cause.cause.terms[0].is(search, &AxisKind::Release));
    let has = |status| of_releases().any(|details| details.cause.timing.status == status);
    let ongoing =
        || assessment.all().filter(|details| details.cause.timing.status == CauseStatus::Ongoing);
    // A server that dies at its start may not have shown which release it is.
    let has_died = ongoing().any(|details| details.symptom().is_of_starts());
    if assessment.state <= ServerState::Failing && !has(CauseStatus::Ongoing) && !has_died {
        return None;
    }
    let running = history.data.rows.last()?.source;
    let mut is_good = vec![true; sources.len()];
    for details in of_releases() {
        let blamed = Slice::new(search, &details.cause.terms[..1]);
        // One that has recovered while it ran on is good again.
        let has_recovered =
            details.cause.timing.status == CauseStatus::Ended && blamed.has_source(running);
        (0..)
            .zip(&mut is_good)
            .for_each(|(source, is_good)| *is_good &= has_recovered || !blamed.has_source(source));
    }
    let last_hits =
        ongoing().filter_map(|details| details.hits.iter().max_by_key(|hit| hit.seen.last()));
    for doubted in
        last_hits.map(|hit| hit.source).chain(has(CauseStatus::Untried).then(|| &sources[running]))
    {
        sources.iter().for_each(|(number, source)| {
            is_good[number as usize] &= !source.is_same_release(doubted)
        });
    }
    let good = history.calls().rfind(|call| {
        call.row.role == Role::Work && call.is_good() && is_good[call.row.source as usize]
    });
    let (row, source) = good.map(|call| (call.row, &sources[call.row.source]))?;
    // They are still needed once the pin has ended the cause.
    let moved = of_releases()
        .filter_map(|it| it.blamed_dependencies())
        .find(|it| it.old.build == source.build);
    Some(release_of(history, &row, moved))
}

/// The last to have served a call, of those with another build than the one that runs.
pub(super) fn earlier(history: &History<'_>) -> Option<Release> {
    let build = |row: &Row| history.data.sources[row.source].build.as_ref();
    let running = history.data.rows.iter().rev().find_map(build)?;
    let is_other = |row: &Row| row.role == Role::Work && build(row).is_some_and(|it| it != running);
    let call = history.calls().rfind(|it| is_other(&it.row) && it.is_good())?;
    Some(release_of(history, &call.row, None))
}

fn release_of(history: &History<'_>, row: &Row, moved: Option<&Moved<'_>>) -> Release {
    let (sources, source) = (&history.data.sources, &history.data.sources[row.source]);
    let installed = source.dependencies.as_ref().and_then(|it| history.data.dependencies.get(it));
    // A build that was given by hand need not be from where the packages around its process are.
    let installed = installed.filter(|installed| {
        let is_listed =
            source.build.as_ref().is_none_or(|build| installed.packages.contains(build));
        is_listed || installed.program.is_some() || moved.is_some()
    });
    Release {
        build: source.build.clone(),
        server_version: source.version.clone(),
        dependencies: moved
            .iter()
            .flat_map(|it| it.pins())
            .map(|(name, version)| (name.into(), version.into()))
            .collect(),
        is_still_running: moved.is_some_and(|it| it.is_same_release),
        program: installed.and_then(|it| it.program.clone()),
        ecosystem: installed.and_then(|it| it.ecosystem),
        last_worked: row.time.get(),
        installed_by: (history.data.rows.iter())
            .find(|row| sources[row.source].is_same_release(source))
            .and_then(|row| row.time.get()),
        is_the_first: (history.data.rows.iter().map(|row| &sources[row.source]))
            .find(|it| it.dependencies.is_some())
            .is_some_and(|it| it.is_same_release(source)),
        packages: installed.map(|it| it.packages.clone()).unwrap_or_default(),
    }
}
