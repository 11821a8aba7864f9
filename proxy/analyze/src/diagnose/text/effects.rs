//! What a cause does to each tool, against what is usual.

use mcpblame_contract::shape::Kind;
use mcpblame_record::display::pluralize;

use super::naming::name;
use super::words::{capitalised, listed};
use crate::diagnose::diagnosis::{Rate, SymptomKind, Unit, Verdict};
use crate::diagnose::fields::Change;
use crate::diagnose::history::History;
use crate::diagnose::remainder::Remainder;
use crate::diagnose::story::Story;
use crate::diagnose::symptom::Test;
use crate::diagnose::vetting::medians;

/// Where the usual was measured.
fn elsewhere(history: &History, story: &Story<'_>) -> String {
    let before = story.rollout.as_ref().filter(|it| it.is_cutover).and_then(|it| it.before);
    match (story.cause.terms[0].axis(history), before) {
        (Some(axis), Some(old)) if axis.values.len() == 2 && story.cause.timing.is_ongoing => {
            let new = &axis.values[story.cause.terms[0].values()[0] as usize];
            match old.package.as_ref().and_then(|it| it.rsplit_once('@')) {
                Some(_) if old.package == new.package => "before".into(),
                Some((_, version)) => format!("on {version}"),
                None => format!("on {}", name(axis, old)),
            }
        }
        _ if story.verdict == Verdict::Fleet || story.cause.timing.onset.is_none() => {
            "elsewhere".into()
        }
        _ if story.cause.timing.is_ongoing && story.verdict != Verdict::Client => "before".into(),
        _ => "otherwise".into(),
    }
}

fn duration(ms: f32) -> String {
    if ms < 1000.0 { format!("{ms:.0} ms") } else { format!("{:.1} s", ms / 1000.0) }
}

fn size(bytes: f32) -> String {
    if bytes < 10_000.0 { format!("{bytes:.0} bytes") } else { format!("{:.0} kB", bytes / 1000.0) }
}

fn changed_fields(test: &Test) -> String {
    let Test::Fields(suspect) = test else { return String::new() };
    let tell = |(field, change): &(String, Change)| {
        let field = match field.strip_suffix("/*") {
            Some(parent) => format!("each entry of `{parent}`"),
            None if field == "*" => "each entry of the result".to_owned(),
            None if field.is_empty() => "the result".to_owned(),
            None => format!("`{field}`"),
        };
        match change {
            Change::Gone => format!("{field} is gone"),
            Change::To(Kind::EmptyList) => format!("{field} is empty"),
            Change::To(kind) => format!("{field} is now {}", kind.phrase()),
        }
    };
    listed(suspect.changes.iter().map(tell), "and")
}

/// A sentence for each of the first `count` tools, and one for the rest.
pub(in crate::diagnose) fn sentences(
    history: &History,
    story: &Story<'_>,
    count: usize,
) -> Vec<String> {
    let cause = story.cause;
    if let Test::Gone { tools, .. } = &cause.symptom.test {
        return vec![format!("No longer offered, though in use before: {}.", listed(tools, "and"))];
    }
    // A session's row does not say which of its tools failed.
    let is_whole = story.unit == Unit::Sessions;
    let (told, untold) = match is_whole {
        true => (&cause.tools[..1], &[][..]),
        false => cause.tools.split_at(cause.tools.len().min(count)),
    };
    let rates =
        story.rates(history, told.iter().map(|it| (!is_whole).then_some(std::slice::from_ref(it))));
    let medians = if cause.symptom.is_measure() {
        medians(&Remainder::new(history), cause)
    } else {
        Vec::new()
    };
    let (elsewhere, fields) = (elsewhere(history, story), changed_fields(&cause.symptom.test));
    let name = |tool: u32| {
        history.tools.names[tool].as_deref().filter(|_| !is_whole).unwrap_or("The server")
    };

    let sentence = |(&tool, rates): (&u32, [Rate; 2])| {
        let share =
            format!("{} of {}", rates[0].failed, pluralize(rates[0].total, story.unit.noun()));
        let usual = match (rates[1].failed, rates[1].total) {
            (_, 0) => String::new(),
            (0, total) => format!("; {elsewhere}, none of {total}"),
            (failed, total) => format!("; {elsewhere}, {failed} of {total}"),
        };
        let measured = |verb: &str, show: fn(f32) -> String| {
            let [now, then] = medians[tool as usize].map(show);
            format!(
                "{verb} {now}, as the median of {}; {elsewhere}, {then}",
                pluralize(rates[0].total, "call")
            )
        };
        let effect = match story.kind() {
            SymptomKind::Error => format!("fails {share}{usual}"),
            SymptomKind::Start => format!("never becomes usable in {share}{usual}"),
            SymptomKind::Hang => format!("gives no reply to {share}{usual}"),
            _ if !fields.is_empty() => {
                format!("answers differently in {share}{usual}. {}", capitalised(&fields))
            }
            SymptomKind::Empty => format!("finds nothing in {share}{usual}"),
            SymptomKind::Shape => format!("has a faulty result in {share}{usual}"),
            SymptomKind::Contract => format!("now ignores an argument in {share}"),
            SymptomKind::Slow => measured("takes", duration),
            SymptomKind::Size => measured("returns", size),
        };
        format!("{} {effect}.", name(tool))
    };
    let more = (!untold.is_empty())
        .then(|| format!("It also hits {}.", listed(untold.iter().map(|&it| name(it)), "and")));
    told.iter().zip(rates).map(sentence).chain(more).collect()
}
