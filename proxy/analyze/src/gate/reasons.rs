//! The reasons that `gate` gives.

use std::collections::BTreeSet;

use mcpblame_record::Text;
use mcpblame_record::display::{at_most, pluralize};

use crate::counts::{Rate, Unit};
use crate::details::CauseDetails;
use crate::history::History;
use crate::options::Margin;
use crate::text::effects::measured;
use crate::traits::{Symptom, Trait};
use crate::words::{capitalised, quoted};

const LISTED_NAMES: usize = 20;

fn list<'a>(names: impl ExactSizeIterator<Item = &'a str>) -> String {
    at_most(LISTED_NAMES, names).join(", ")
}

pub(super) fn unknown_candidate(candidate: &str, names: [BTreeSet<&Text>; 3]) -> String {
    let kinds =
        ["Versions", "Builds", "Instances"].into_iter().zip(names).filter(|it| !it.1.is_empty());
    let seen =
        kinds.map(|(kind, all)| format!(" {kind}: {}.", list(all.into_iter().map(|it| &**it))));
    format!("No call is from {candidate}.{}", seen.collect::<String>())
}

pub(super) fn ambiguous_candidate<'a>(
    candidate: &str,
    servers: impl ExactSizeIterator<Item = Option<&'a Text>>,
) -> String {
    let servers = list(servers.map(|server| server.map_or("(no server named)", |it| it)));
    format!("Several servers have {candidate}, so name one of them: {servers}.")
}

pub(super) fn alone(candidate: &str, calls: u64) -> String {
    format!(
        "Nothing runs beside {candidate}: no other build has answered since the first of its {}. \
         `diagnose` compares it with what ran before.",
        pluralize(calls, "call")
    )
}

pub(super) fn blind(candidate: &str, missing: &str) -> String {
    format!("It cannot be told whether {candidate} is worse. {missing}")
}

pub(super) fn nameless(candidate: &str, failures: u64) -> String {
    format!(
        "{} may be from {candidate} or from another build. Record beside each replica, or give the proxy --build-header.",
        pluralize(failures, "failed call")
    )
}

/// The candidate's rate comes first.
pub(super) fn counts(symptom: &Symptom, unit: Unit, [own, others]: [Rate; 2]) -> String {
    let all = pluralize(own.total, unit.noun());
    format!(
        "{} of {all} {}; on the others, {} of {}",
        own.failed, symptom.did, others.failed, others.total
    )
}

pub(super) fn worse(
    candidate: &str,
    tools: &[Text],
    counts: &str,
    [error, detail]: [Option<&str>; 2],
) -> String {
    let at = if tools.is_empty() {
        String::new()
    } else {
        format!(" at {}", list(tools.iter().map(Text::as_str)))
    };
    let error = error.map(|text| format!(" The error: {}", quoted(text)));
    let more = error.or(detail.map(|detail| format!(" {}.", capitalised(detail))));
    format!("{candidate} is worse{at}: {counts}.{}", more.unwrap_or_default())
}

pub(super) fn too_early(candidate: &str, symptom: &Symptom, counts: &str) -> String {
    format!(
        "It is too early to say whether {candidate} has more {}. So far {counts}.",
        symptom.plural
    )
}

/// In place of counts, for a symptom that has a measure.
pub(super) fn measures(history: &History<'_>, details: &CauseDetails<'_>) -> Option<String> {
    let (symptom, tool) = (details.symptom(), details.cause.tools[0]);
    let [others, own] = &details.counts[&tool];
    let (statistic, [usual, now]) = measured(symptom.measure?, others, own);
    let (name, calls) = (history.names().tools[tool].as_ref()?, pluralize(own.calls, "call"));
    Some(format!(
        "{name} {} {now}, as the {statistic} of {calls}; on the others, {usual}",
        symptom.does
    ))
}

pub(super) fn no_worse(
    candidate: &str,
    [calls, other_calls]: [u64; 2],
    Margin { factor, points, latency }: Margin,
    [tested, untested]: [&[&Trait<'_>]; 2],
) -> String {
    let named = |traits: &mut dyn Iterator<Item = &&Trait<'_>>| {
        let mut names: Vec<_> = traits.map(|it| it.symptom.plural).collect();
        names.dedup();
        names.join(", ")
    };
    let rates = named(&mut tested.iter().filter(|it| it.symptom.measure.is_none()));
    let has = |name: &str| tested.iter().any(|it| it.symptom.name == name);
    let sentences = [
        Some(format!(
            "{candidate} is no worse, on {} beside {other_calls} of the others.",
            pluralize(calls, "call")
        )),
        Some(format!(
            "These rates are below {factor} times theirs plus {} points: {rates}.",
            (points * 100.0).round() / 100.0
        )),
        has("slow").then(|| {
            format!(
                "Its usual calls and its slow tail take less than about {latency} times as long."
            )
        }),
        has("size").then(|| "Its replies are not far larger or smaller.".into()),
        (!untested.is_empty())
            .then(|| format!("Too few calls could show these: {}.", named(&mut untested.iter()))),
    ];
    sentences.into_iter().flatten().collect::<Vec<_>>().join(" ")
}
