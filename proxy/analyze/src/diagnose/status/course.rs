//! Whether a cause holds now. One person makes too few calls for the rates to say that soon enough.

use foldhash::HashSet;

use crate::dataset::Source;
use crate::diagnose::axes::Kind;
use crate::diagnose::diagnosis::SymptomKind;
use crate::diagnose::history::History;
use crate::diagnose::story::Story;
use crate::diagnose::terms::Filter;

/// No client's time limit is shorter. One that leaves sooner had nothing more to do.
const MIN_TIMEOUT_MS: f32 = 4500.0;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Course {
    Ongoing,
    /// It may be over, or may never have been more than impatience or a lost network.
    Unclear,
    /// Another release runs, on which what it hit has not been tried.
    Untried,
    Ended,
}

/// Imported records have only a version.
pub(super) fn is_same_release(one: &Source, other: &Source) -> bool {
    match (&one.build, &other.build) {
        (Some(_), Some(_)) => {
            (&one.build, &one.dependencies) == (&other.build, &other.dependencies)
        }
        _ => one.version.is_some() && one.version == other.version,
    }
}

pub(super) fn follow(history: &History, story: &Story<'_>) -> Course {
    let cause = story.cause;
    let by_rates = if cause.timing.is_ongoing { Course::Ongoing } else { Course::Ended };
    let Some(last_hit) = cause.hits(history).last().filter(|_| history.data.is_of_one_machine())
    else {
        return by_rates;
    };
    // Each client has an entry of its own, so one that still works says nothing of another.
    let clients: HashSet<_> =
        story.hits.iter().map(|it| history.clients[it.row.source as usize]).collect();
    let is_theirs = |place: &u32| {
        clients.contains(&None)
            || clients.contains(&history.clients[history.row(*place).source as usize])
    };
    let conditions: Vec<_> =
        cause.terms.iter().filter(|it| !it.is_change(history)).cloned().collect();
    let mut alike = Filter::new(history, &conditions);
    if !cause.symptom.is_of_sessions() {
        alike = alike.only_tools(history, &cause.tools);
    }
    let has_worked = |place: &u32| {
        alike.has(history, *place) && cause.symptom.shows(history, *place) == Some(false)
    };
    let later = || (last_hit + 1..history.places().end).filter(is_theirs);
    let running = later().next_back().map(|it| history.row(it).source);
    let has_left = |source: &u32| {
        cause.terms[0].is(history, &Kind::Release)
            && !Filter::new(history, &cause.terms[..1]).has_source(*source)
    };
    if let Some(running) = running.filter(has_left).map(|it| &history.data.sources[it]) {
        let is_of_it = |place: u32| is_same_release(history.single(place).source, running);
        let is_known_good =
            history.places().filter(has_worked).any(is_of_it) || later().any(|it| has_worked(&it));
        return if is_known_good { Course::Ended } else { Course::Untried };
    }
    match later().rfind(has_worked).map(|it| history.row(it).session) {
        Some(_) if by_rates == Course::Ended => Course::Ended,
        Some(session) if session != history.row(last_hit).session => Course::Unclear,
        _ if is_impatience(history, story) || story.may_have_been_offline(history) => {
            Course::Unclear
        }
        _ => Course::Ongoing,
    }
}

/// The first start after an upgrade is slow, because it downloads.
fn is_impatience(history: &History, story: &Story<'_>) -> bool {
    let left_early = |place| {
        let session = &history.data.sessions[history.row(place).session as usize];
        !session.calls.has_failure
            && session.row.is_some_and(|it| !it.failed && it.duration_ms < MIN_TIMEOUT_MS)
    };
    story.kind() == SymptomKind::Start
        && history.refusals.is_empty()
        && story.cause.hits(history).all(left_early)
}
