//! The blamed symptom over time, for each build or whatever else is blamed; and by the minute of the hour.

use std::cmp::Reverse;

use mcpblame_record::micros::MINUTE;
use mcpblame_record::{Text, Timestamp};

use crate::assessment::Assessment;
use crate::counts::{Counter, Unit};
use crate::dataset::Role;
use crate::history::Grain;
use crate::search::axes::{BUILD, CONTRACT, Facet, VERSION};
use crate::search::cycle::minute_of;
use crate::summary::Call;
use crate::summary::typical::percentile;
use crate::traits::Symptom;

const MAX_STEPS: i64 = 72;
const MAX_SERIES: usize = 4;

/// Round lengths in milliseconds, up to a day.
const STEPS: [i64; 22] = [
    1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 5000, 15_000, 30_000, 60_000, 120_000, 300_000,
    600_000, 1_800_000, 3_600_000, 10_800_000, 21_600_000, 86_400_000,
];

/// Failed and all.
pub type Counts = (u64, u64);

pub struct Charts {
    pub symptom: &'static Symptom,
    pub unit: Unit,
    pub start: Timestamp,
    pub step_micros: i64,
    /// The dimension that the series are values of.
    pub by: Text,
    pub series: Vec<Series>,
    /// For each minute of the hour.
    pub minutes: Vec<Counts>,
}

pub struct Series {
    pub label: String,
    pub blamed: bool,
    /// For each step from the start.
    pub steps: Vec<Counts>,
    /// The median and the 95th percentile of each step's good calls. NaN where it has none.
    pub durations_ms: Vec<[f32; 2]>,
}

/// `failures` is what is counted where there is no cause.
pub(super) fn series(assessment: &Assessment<'_>, failures: Counter<'_, '_>) -> Option<Charts> {
    let (history, search) = (assessment.history, &assessment.search);
    let (first, last) = history.span()?;
    // A sample would look like a drop in traffic, and a long baseline would leave no room for the period.
    let period = history.data.rows.iter().find(|row| !row.is_baseline)?.time.micros();
    let from = period.map(|start| start - (last - start)).max(history.data.left_out.until);
    let first = from.map_or(first, |from| from.clamp(first, last));
    let last = history
        .summary
        .intervals
        .last()
        .and_then(|it| it.row.time.micros())
        .map_or(last, |it| it.max(last));
    let mut lengths =
        STEPS.iter().map(|it| it * 1000).chain((1..).map(|it| (STEPS[21] * 1000) << it));
    // The calls of a summarised day are dated by their minute.
    let shortest = if history.data.counted.days.is_empty() { 0 } else { MINUTE };
    let step = lengths.find(|step| *step >= shortest && (last - first) / step < MAX_STEPS)?;
    let start = first - first.rem_euclid(step);

    let details = assessment.all().find(|it| it.unit != Unit::Intervals);
    let counter = details.map_or(failures, |details| details.counter(history));
    let blamed = details
        .map(|it| &it.cause.terms[0])
        .filter(|term| term.axis(search).is_some_and(|it| it.facet == Facet::Source));
    let varying =
        [VERSION, BUILD, CONTRACT].into_iter().find(|&it| search.axes[it].values.len() > 1);
    let axis = &search.axes[blamed.and_then(|it| it.axis_number()).or(varying).unwrap_or(VERSION)];
    let is_blamed = |value: u32| blamed.is_some_and(|it| it.values().contains(&value));
    let mut values: Vec<_> = (0..).zip(&axis.values).collect();
    values.sort_by_key(|(number, it)| (!is_blamed(*number), Reverse(it.seen.last())));

    let steps = vec![(0, 0); ((last - start) / step + 1) as usize];
    let new = |label: &str, blamed| Series {
        label: label.to_owned(),
        blamed,
        steps: steps.clone(),
        durations_ms: Vec::new(),
    };
    let named = values.iter().take(MAX_SERIES);
    let mut series: Vec<_> = named
        .map(|(number, it)| new(it.text.as_deref().unwrap_or(""), is_blamed(*number)))
        .collect();
    let (others, unknown) = (series.len(), if series.is_empty() { "all calls" } else { "unknown" });
    series.extend([new("others", false), new(unknown, false)]);
    let mut of_source = vec![others + 1; history.data.sources.len()];
    for (rank, (_, value)) in values.iter().enumerate() {
        value.members.iter().for_each(|&source| of_source[source as usize] = rank.min(others));
    }

    let mut minutes = vec![(0, 0); 60];
    let tools = details.filter(|it| it.unit == Unit::Calls).map(|it| &it.cause.tools);
    let is_shown = |call: &Call| {
        call.row.role != Role::Interval && tools.is_none_or(|tools| tools.contains(&call.tool))
    };
    let mut durations = vec![vec![Vec::new(); steps.len()]; series.len()];
    let grain =
        details.map_or(Grain::Calls, |cause| cause.cause.symptom_trait.grain.max(Grain::Calls));
    history.for_each_call(grain, is_shown, |call| {
        let time = call.row.time.micros().filter(|time| Some(*time) >= from);
        let Some((time, is_bad)) = time.zip(counter.is_bad(call)) else { return };
        let count = u64::from(call.count);
        let (own, at) = (
            of_source[call.row.source as usize],
            ((time.clamp(first, last) - start) / step) as usize,
        );
        for counts in [&mut series[own].steps[at], &mut minutes[minute_of(time) as usize % 60]] {
            *counts = (counts.0 + count * u64::from(is_bad), counts.1 + count);
        }
        let is_timed = call.is_good() && call.row.role == Role::Work && call.is_row();
        durations[own][at].extend(is_timed.then_some(call.row.duration_ms));
    });
    for (series, steps) in series.iter_mut().zip(durations) {
        let of_step =
            |own: Vec<f32>| [50, 95].map(|percent| percentile(own.iter().copied(), percent));
        series.durations_ms = steps.into_iter().map(of_step).collect();
    }
    series.retain(|it| it.steps.iter().any(|counts| counts.1 > 0));
    let (start, by) = (Timestamp::from_micros(start), axis.dimension.clone());
    let (symptom, unit) = (details.map_or(Symptom::ERROR, |it| it.symptom()), counter.unit);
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
