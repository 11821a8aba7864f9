//! What a cause does to each tool, against what is usual.

use mcpblame_record::display::pluralize;

use super::naming::name;
use crate::assessment::Assessment;
use crate::counts::Unit;
use crate::details::{CauseDetails, ToolCounts, Verdict};
use crate::words::listed;

/// Where the usual was measured.
fn elsewhere(server: &Assessment<'_>, details: &CauseDetails<'_>) -> String {
    let (first, timing) = (&details.cause.terms[0], details.cause.timing);
    let before = details.release_before(&server.search).filter(|_| timing.rollout.is_cutover);
    match first.axis(&server.search).zip(before) {
        Some((axis, old)) if axis.values.len() == 2 && !details.has_ended() => {
            match old.package.as_ref().and_then(|package| package.rsplit_once('@')) {
                _ if axis.dimension.ends_with("_hash") => "before".into(),
                Some(_) if old.package == axis.values[first.values()[0] as usize].package => {
                    "before".into()
                }
                Some((_, version)) => format!("on {version}"),
                None => format!("on {}", name(axis, old)),
            }
        }
        _ if details.verdict == Verdict::Fleet || timing.onset.is_none() => "elsewhere".into(),
        _ if !details.has_ended() && details.verdict != Verdict::Client => "before".into(),
        _ => "otherwise".into(),
    }
}

/// A sentence for each of the first `count` tools, and one for the rest.
pub(crate) fn sentences(
    server: &Assessment<'_>,
    details: &CauseDetails<'_>,
    count: usize,
) -> Vec<String> {
    let (cause, symptom, elsewhere) =
        (&details.cause, details.symptom(), elsewhere(server, details));
    if let removed @ [_, ..] = &cause.symptom_trait.removed[..] {
        return vec![format!(
            "No longer offered, though in use before: {}.",
            listed(removed, "and")
        )];
    }
    let sentence = |subject: &str, [usual, now]: &[ToolCounts; 2], is_first: bool| {
        let calls = pluralize(now.calls, details.unit.noun());
        let (effect, as_usual) = match symptom.measure {
            Some(measure) => {
                let [usual, now] = [usual, now].map(|side| (measure.in_words)(side.median()));
                (format!("{now}, as the median of {calls}"), usual)
            }
            None if is_first && usual.other_failures > 0 && symptom.mildness == 0 => (
                format!("{} of {calls} this way", now.hits),
                format!("{}, though {} failed in another way", share(usual), usual.other_failures),
            ),
            None => (format!("{} of {calls}", now.hits), share(usual)),
        };
        match usual.calls {
            0 => format!("{subject} {} {effect}.", symptom.does),
            _ => format!("{subject} {} {effect}; {elsewhere}, {as_usual}.", symptom.does),
        }
    };
    // A session's row does not say which of its tools failed.
    if details.unit == Unit::Sessions {
        let [now, usual] = details.rates(server.history, &server.search);
        return vec![sentence("The server", &[usual, now].map(ToolCounts::from), true)];
    }
    let name = |tool: &u32| server.history.names().tools[*tool].as_deref().unwrap_or("The server");
    let (told, untold) = cause.tools.split_at(cause.tools.len().min(count));
    let more = (!untold.is_empty())
        .then(|| format!("It also hits {}.", listed(untold.iter().map(name), "and")));
    told.iter()
        .map(|tool| sentence(name(tool), &details.counts[tool], *tool == told[0]))
        .chain(more)
        .collect()
}

fn share(side: &ToolCounts) -> String {
    match side.hits {
        0 => format!("none of {}", side.calls),
        hits => format!("{hits} of {}", side.calls),
    }
}
