//! What a cause does to each tool, against what is usual.

use mcpblame_record::display::pluralize;
use mcpblame_record::registry::split_release;

use super::naming::name;
use crate::assessment::Assessment;
use crate::counts::Unit;
use crate::details::{CauseDetails, ToolCounts, Verdict};
use crate::traits::Measure;
use crate::words::listed;

/// A median that has grown less than this does not show what is wrong.
const TAIL_MEDIAN_GROWTH: f32 = 1.5;

/// Where the usual was measured.
fn elsewhere(assessment: &Assessment<'_>, details: &CauseDetails<'_>) -> String {
    let (first, timing) = (&details.cause.terms[0], details.cause.timing);
    let before = details.release_before(&assessment.search).filter(|_| timing.rollout.is_cutover);
    match first.axis(&assessment.search).zip(before) {
        Some((axis, old)) if axis.values.len() == 2 && !details.has_ended() => {
            match old.package.as_deref().and_then(split_release) {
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

/// The median, or the 99th percentile where that has grown far more; and its value on each side.
pub(crate) fn measured(
    measure: Measure,
    usual: &ToolCounts,
    now: &ToolCounts,
) -> (&'static str, [String; 2]) {
    let growth = |percent| now.percentile(percent) / usual.percentile(percent);
    let is_tail = (0.5..TAIL_MEDIAN_GROWTH).contains(&growth(50)) && growth(99) > 2.0 * growth(50);
    let (statistic, percent) = if is_tail { ("99th percentile", 99) } else { ("median", 50) };
    (statistic, [usual, now].map(|side| (measure.in_words)(side.percentile(percent))))
}

/// A sentence for each of the first `count` tools, and one for the rest.
pub(crate) fn sentences(
    assessment: &Assessment<'_>,
    details: &CauseDetails<'_>,
    count: usize,
) -> Vec<String> {
    let (cause, symptom, elsewhere) =
        (&details.cause, details.symptom(), elsewhere(assessment, details));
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
                let (statistic, [usual, now]) = measured(measure, usual, now);
                (format!("{now}, as the {statistic} of {calls}"), usual)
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
        let [now, usual] = details.rates(assessment.history, &assessment.search);
        return vec![sentence("The server", &[usual, now].map(ToolCounts::from), true)];
    }
    let name =
        |tool: &u32| assessment.history.names().tools[*tool].as_deref().unwrap_or("The server");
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
