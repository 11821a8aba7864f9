//! The blamed symptom over time, for each build or whatever else is blamed; and by the minute of the hour.

use std::cmp::Reverse;

use mcpblame_record::Timestamp;

use super::Context;
use super::axes::{BUILD, CONTRACT, Facet, VERSION};
use super::count::Counter;
use super::cycle::minute_of;
use super::diagnosis::{Charts, Series, SymptomKind, Unit};

const MAX_STEPS: i64 = 72;
const MAX_SERIES: usize = 4;

/// Round lengths in milliseconds, up to a day.
const STEPS: [i64; 22] = [
    1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 5000, 15_000, 30_000, 60_000, 120_000, 300_000,
    600_000, 1_800_000, 3_600_000, 10_800_000, 21_600_000, 86_400_000,
];

pub(super) fn series(context: &Context<'_>) -> Option<Charts> {
    let history = context.history;
    let (first, last) = history.span()?;
    let mut lengths =
        STEPS.iter().map(|it| it * 1000).chain((1..).map(|it| (STEPS[21] * 1000) << it));
    let step = lengths.find(|step| (last - first) / step < MAX_STEPS)?;
    let start = first - first.rem_euclid(step);

    let story = context.stories.first();
    let counter = Counter {
        history,
        unit: story.map_or(context.unit, |it| it.unit),
        cause: story.map(|it| it.cause),
    };
    let blamed = story
        .map(|it| &it.cause.terms[0])
        .filter(|it| it.axis(history).is_some_and(|it| it.facet == Facet::Source));
    let varying =
        [VERSION, BUILD, CONTRACT].into_iter().find(|&it| history.axes[it].values.len() > 1);
    let axis = &history.axes[blamed.and_then(|it| it.axis_number()).or(varying).unwrap_or(VERSION)];
    let is_blamed = |value: u32| blamed.is_some_and(|it| it.values().contains(&value));
    let mut values: Vec<_> = (0..).zip(&axis.values).collect();
    values.sort_by_key(|(number, it)| (!is_blamed(*number), Reverse(it.seen.last())));

    let steps = vec![(0, 0); ((last - start) / step + 1) as usize];
    let new =
        |label: &str, blamed| Series { label: label.to_owned(), blamed, steps: steps.clone() };
    let named = values.iter().take(MAX_SERIES);
    let mut series: Vec<_> = named
        .map(|(number, it)| new(it.text.as_deref().unwrap_or(""), is_blamed(*number)))
        .collect();
    let others = series.len();
    series.extend([new("others", false), new("unknown", false)]);
    let mut of_source = vec![others + 1; history.data.sources.len()];
    for (place, (_, value)) in values.iter().enumerate() {
        value.members.iter().for_each(|&source| of_source[source as usize] = place.min(others));
    }

    let mut minutes = vec![(0, 0); 60];
    let tools = story.filter(|it| it.unit == Unit::Calls).map(|it| &it.cause.tools);
    let is_shown = |place| tools.is_none_or(|all| all.contains(&history.tool(place)));
    for (place, is_bad) in history.judged(|it| counter.is_bad(it).filter(|_| is_shown(it))) {
        let row = history.row(place);
        let Some(time) = row.time.micros() else { continue };
        let place = ((time.clamp(first, last) - start) / step) as usize;
        for counts in [
            &mut series[of_source[row.source as usize]].steps[place],
            &mut minutes[minute_of(time) as usize % 60],
        ] {
            *counts = (counts.0 + u64::from(is_bad), counts.1 + 1);
        }
    }
    series.retain(|it| it.steps.iter().any(|counts| counts.1 > 0));
    let (start, by) = (Timestamp::from_micros(start), axis.dimension.clone());
    let (symptom, unit) = (story.map_or(SymptomKind::Error, |it| it.kind()), counter.unit);
    (!series.is_empty()).then_some(Charts {
        symptom,
        unit,
        start,
        step_micros: step,
        by,
        series,
        minutes,
    })
}
