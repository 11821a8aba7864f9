//! The last release that worked.

use mcpblame_record::{Ecosystem, Text, Timestamp};
use serde::Serialize;

use super::course::{Course, is_same_release};
use crate::dataset::Role;
use crate::diagnose::axes::Kind;
use crate::diagnose::diagnosis::SymptomKind;
use crate::diagnose::history::History;
use crate::diagnose::signs::Sign;
use crate::diagnose::story::Story;
use crate::diagnose::terms::Filter;

/// One that worked, and what it takes to have it again.
#[derive(Clone, Serialize)]
pub struct Release {
    pub build: Option<Text>,
    pub server_version: Option<Text>,
    /// Only those that have to be held too, each as its name and its version.
    pub dependencies: Vec<(Text, Text)>,
    /// The name under which its package installs the program.
    pub program: Option<Text>,
    #[serde(skip)]
    pub ecosystem: Option<Ecosystem>,
    pub last_worked: Option<Timestamp>,
}

/// The last to have served a call, of those that nothing is blamed on and nothing points to.
pub(super) fn last_good(
    history: &History,
    stories: &[(&Story<'_>, Course)],
    is_bad: bool,
) -> Option<Release> {
    let of_releases =
        || stories.iter().filter(|it| it.0.cause.terms[0].is(history, &Kind::Release));
    let running = history.data.rows.last()?.source;
    let blamed = of_releases()
        .map(|(story, course)| (*course, Filter::new(history, &story.cause.terms[..1])));
    // One that has recovered while it ran on is good again.
    let blamed: Vec<_> = blamed
        .filter(|it| it.0 != Course::Ended || !it.1.has_source(running))
        .map(|it| it.1)
        .collect();
    let has = |wanted| of_releases().any(|it| it.1 == wanted);
    // A server that dies at its start may not have shown which release it is.
    let has_died =
        stories.iter().any(|it| it.1 == Course::Ongoing && it.0.kind() == SymptomKind::Start);
    if is_bad && !has(Course::Ongoing) && !has_died {
        return None;
    }
    let last_hits = stories
        .iter()
        .filter(|it| it.1 == Course::Ongoing)
        .filter_map(|it| it.0.cause.hits(history).last());
    let doubted: Vec<_> = last_hits
        .map(|it| history.row(it).source)
        .chain(has(Course::Untried).then_some(running))
        .collect();
    let sources = &history.data.sources;
    let is_good: Vec<_> = sources
        .iter()
        .map(|(number, source)| {
            !blamed.iter().any(|it| it.has_source(number))
                && !doubted.iter().any(|&it| is_same_release(source, &sources[it]))
        })
        .collect();
    let has_worked = |&place: &u32| {
        let row = history.row(place);
        row.role == Role::Work && history.sign(place) == Sign::Good && is_good[row.source as usize]
    };
    let row = history.row(history.places().rfind(has_worked)?);
    let source = &sources[row.source];
    // They are still needed once the pin has ended the cause.
    let moved = of_releases()
        .filter_map(|it| it.0.blamed_dependencies())
        .find(|it| it.old.build == source.build);
    let installed = source.dependencies.as_ref().and_then(|it| history.data.dependencies.get(it));
    // A build that was given by hand need not be from where the packages around its process are.
    let installed = installed.filter(|it| {
        let is_listed = source.build.as_ref().is_none_or(|build| it.packages.contains(build));
        is_listed || it.program.is_some() || moved.is_some()
    });
    Some(Release {
        build: source.build.clone(),
        server_version: source.version.clone(),
        dependencies: moved
            .iter()
            .flat_map(|it| it.pins())
            .map(|it| (it.0.into(), it.1.into()))
            .collect(),
        program: installed.and_then(|it| it.program.clone()),
        ecosystem: installed.and_then(|it| it.ecosystem),
        last_worked: row.time.get(),
    })
}
