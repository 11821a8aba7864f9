//! The reasons that `gate` gives.

use std::collections::BTreeSet;

use mcpblame_record::Text;
use mcpblame_record::display::pluralize;

use super::words::quoted;
use crate::diagnose::diagnosis::SymptomKind;
use crate::diagnose::stats::Table;

const LISTED_NAMES: usize = 20;

fn list<'a>(names: impl ExactSizeIterator<Item = &'a str>) -> String {
    let more = names.len().checked_sub(LISTED_NAMES + 1).map(|it| format!(" and {} more", it + 1));
    names.take(LISTED_NAMES).collect::<Vec<_>>().join(", ") + &more.unwrap_or_default()
}

pub(in crate::diagnose) fn unknown_candidate(
    candidate: &str,
    names: [BTreeSet<&Text>; 3],
) -> String {
    let kinds =
        ["Versions", "Builds", "Instances"].into_iter().zip(names).filter(|it| !it.1.is_empty());
    let seen =
        kinds.map(|(kind, all)| format!(" {kind}: {}.", list(all.into_iter().map(|it| &**it))));
    format!("No call is from {candidate}.{}", seen.collect::<String>())
}

pub(in crate::diagnose) fn ambiguous_candidate<'a>(
    candidate: &str,
    servers: impl ExactSizeIterator<Item = Option<&'a Text>>,
) -> String {
    let servers = list(servers.map(|it| it.map_or("(no server named)", |it| it)));
    format!("Several servers have {candidate}, so name one of them: {servers}.")
}

pub(in crate::diagnose) fn alone(candidate: &str, calls: u64) -> String {
    format!(
        "Nothing runs beside {candidate}: no other build has answered since the first of its {}. \
         `diagnose` compares it with what ran before.",
        pluralize(calls, "call")
    )
}

pub(in crate::diagnose) fn blind(candidate: &str, missing: &str) -> String {
    format!("It cannot be told whether {candidate} is worse. {missing}")
}

pub(in crate::diagnose) fn nameless(candidate: &str, failures: u64) -> String {
    format!(
        "{} may be from {candidate} or from another build. Record beside each replica, or give the proxy --build-header.",
        pluralize(failures, "failed call")
    )
}

fn counts(symptom: SymptomKind, table: Table) -> String {
    let noun = if symptom == SymptomKind::Start { "session" } else { "call" };
    let were = if matches!(symptom, SymptomKind::Error | SymptomKind::Start | SymptomKind::Hang) {
        ""
    } else {
        "were "
    };
    let all = pluralize((table.failed + table.passed) as u64, noun);
    let (rest, all_rest) = (table.rest_failed, table.rest_failed + table.rest_passed);
    format!(
        "{} of {all} {were}{}; on the others, {rest} of {all_rest}",
        table.failed,
        symptom.predicate()
    )
}

pub(in crate::diagnose) fn worse(
    candidate: &str,
    symptom: SymptomKind,
    tools: &[Text],
    table: Table,
    error: Option<&str>,
) -> String {
    let place = if tools.is_empty() {
        String::new()
    } else {
        format!(" at {}", list(tools.iter().map(|it| &**it)))
    };
    let error = error.map(|it| format!(" The error: {}", quoted(it))).unwrap_or_default();
    format!("{candidate} is worse{place}: {}.{error}", counts(symptom, table))
}

pub(in crate::diagnose) fn too_early(
    candidate: &str,
    symptom: SymptomKind,
    table: Table,
) -> String {
    format!(
        "It is too early to say whether {candidate} has more {}. So far {}.",
        symptom.plural(),
        counts(symptom, table)
    )
}

pub(in crate::diagnose) fn no_worse(
    candidate: &str,
    [calls, other_calls]: [u64; 2],
    factor: f64,
    margin: f64,
) -> String {
    format!(
        "{candidate} is no worse, on {} beside {other_calls} of the others. Its rates of errors, hangs and empty \
         results are below {factor} times theirs plus {} points, and it is not much slower.",
        pluralize(calls, "call"),
        (margin * 1e4).round() / 100.0
    )
}
