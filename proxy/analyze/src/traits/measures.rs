//! Traits of a call's duration, of the size of its result, and of the number of calls.

use foldhash::HashMap;
use mcpblame_record::display::pluralize;

use super::definition::{Inputs, Measure, Symptom, Trait};
use crate::dataset::{Role, Row};
use crate::priors::{
    CEILING, FIRST_TAIL_LINE, HEAVY_FACTOR, MIN_GROWTH, MIN_SIZE_CHANGE, MIN_START_DELAY_MS,
    ODD_CEILING_COST, SIZE, SIZE_FACTOR, SLOW, SLOW_LINES, SLOW_TAIL, TRAFFIC,
};
use crate::summary::{Call, Summary};

pub(super) const DURATION: Measure = Measure { of: |row| row.duration_ms, in_words: duration };
pub(super) const BYTES: Measure = Measure { of: |row| row.response_bytes, in_words: size };
pub(super) const PACE: Measure = Measure { of: |row| row.response_bytes, in_words: pace };
pub(super) const TRAFFIC_ADVICE: &str = "Check what stands before the server, such as its ingress, its DNS and its sign-in, and that records still arrive.";
/// The limits that programmers choose.
const ROUND_NUMBERS: [u16; 13] = [3, 5, 10, 15, 20, 25, 30, 50, 100, 200, 250, 500, 1000];
/// Texts that are cut at one length still differ by their escapes and their envelopes.
const NEAR_A_CEILING: f32 = 0.8;
/// Replies with the very same result differ by this.
const BYTES_OF_AN_ID: f32 = 3.0;
/// How many results must be at a ceiling. A ceiling of bytes in one tool needs more, because
/// similar results have similar sizes anyway.
const MIN_RESULTS: [usize; 2] = [2, 5];
const CEILINGS_OF_A_TOOL: usize = 2;

fn duration(ms: f32) -> String {
    if ms < 1000.0 { format!("{ms:.0} ms") } else { format!("{:.1} s", ms / 1000.0) }
}

fn size(bytes: f32) -> String {
    if bytes < 10_000.0 { format!("{bytes:.0} bytes") } else { format!("{:.0} kB", bytes / 1000.0) }
}

fn pace(calls: f32) -> String {
    match calls {
        0.0 => "no calls".into(),
        ..10.0 => format!("{calls:.1} calls a minute"),
        _ => format!("{calls:.0} calls a minute"),
    }
}

pub(super) fn traffic<'a>(symptom: &'static Symptom, _: &Inputs<'a, '_>) -> Vec<Trait<'a>> {
    let test = |call: &Call| (call.row.role == Role::Interval).then_some(call.row.failed);
    vec![Trait {
        is_of_sessions: true,
        is_of_intervals: true,
        ..Trait::new(symptom, &TRAFFIC, test)
    }]
}

pub(super) fn slow<'a>(symptom: &'static Symptom, inputs: &Inputs<'a, '_>) -> Vec<Trait<'a>> {
    let typical = &inputs.summary.names.typical;
    let at_line = |number: usize| {
        let test = move |call: &Call| {
            let (usual, row) = (typical[call.tool as usize], &call.row);
            let bytes =
                (row.response_bytes / usual.bytes).max(row.request_bytes / usual.request_bytes);
            let line = match usual.is_handshake {
                true => usual.slow_lines[number] + MIN_START_DELAY_MS,
                false => usual.slow_lines[number] * (bytes / HEAVY_FACTOR).max(1.0),
            };
            (call.is_good() && !row.is_session() && !row.duration_ms.is_nan())
                .then_some(row.duration_ms > line)
        };
        let prior = if number < FIRST_TAIL_LINE { &SLOW } else { &SLOW_TAIL };
        Trait {
            is_timed: true,
            is_general: SLOW_LINES[number].2,
            ..Trait::new(symptom, prior, test).of_measures()
        }
    };
    (0..SLOW_LINES.len()).map(at_line).collect()
}

fn bytes_of(call: &Call) -> Option<f32> {
    let bytes = call.row.response_bytes;
    (call.is_good() && call.row.role == Role::Work && !bytes.is_nan()).then_some(bytes)
}

pub(super) fn larger<'a>(symptom: &'static Symptom, inputs: &Inputs<'a, '_>) -> Vec<Trait<'a>> {
    let typical = &inputs.summary.names.typical;
    let by = |factor: f32| {
        let test = move |call: &Call| {
            let usual = typical[call.tool as usize].bytes;
            Some(bytes_of(call)? >= (factor * usual).max(usual + MIN_GROWTH))
        };
        Trait { is_of_growth: true, ..Trait::new(symptom, &SIZE, test).of_measures() }
    };
    // Other work seldom makes a tool's replies this much larger.
    vec![by(SIZE_FACTOR).general(), Trait { cost: -2.0, ..by(SIZE_FACTOR * SIZE_FACTOR) }]
}

pub(super) fn smaller<'a>(symptom: &'static Symptom, inputs: &Inputs<'a, '_>) -> Vec<Trait<'a>> {
    let typical = &inputs.summary.names.typical;
    let test = |call: &Call| {
        let own = bytes_of(call)?;
        Some(typical[call.tool as usize].bytes >= (SIZE_FACTOR * own).max(own + MIN_SIZE_CHANGE))
    };
    vec![Trait::new(symptom, &SIZE, test).of_measures().general()]
}

/// Among results that reach the ceiling, a hit stops there, and a miss goes far beyond it.
pub(super) fn ceilings<'a>(symptom: &'static Symptom, inputs: &Inputs<'a, '_>) -> Vec<Trait<'a>> {
    let summary = inputs.summary;
    let items: fn(&Row) -> f32 = |row| row.items.into();
    let mut traits = Vec::new();
    for (of, near, is_of_items) in [(items, 1.0, true), (BYTES.of, NEAR_A_CEILING, false)] {
        for (tool, ceiling) in likely_ceilings(summary, of, near, !is_of_items) {
            let test = move |call: &Call| {
                let own =
                    bytes_of(call).map(|_| of(&call.row)).filter(|it| *it >= near * ceiling)?;
                // A text that was cut is no longer JSON.
                let may_be_cut =
                    || is_of_items || summary.names.form(call.row.ending) != Some("json");
                ((own <= ceiling && may_be_cut()) || own >= 2.0 * ceiling).then_some(own <= ceiling)
            };
            let is_odd = is_of_items && !ROUND_NUMBERS.contains(&(ceiling as u16));
            let limit = match is_of_items {
                true => pluralize(ceiling as u64, "item"),
                false => format!("about {}", size(ceiling)),
            };
            traits.push(Trait {
                tool,
                cost: if is_odd { ODD_CEILING_COST } else { 0.0 },
                detail: Some(format!("the results stop at {limit}")),
                ..Trait::new(symptom, &CEILING, test).of_measures()
            });
        }
    }
    traits
}

/// Proposes ceilings: the largest result of one source, or of the last quarter of the calls, where
/// other calls got twice as much. Different results must have reached it, since a repeated result
/// always has the same size.
fn likely_ceilings(
    summary: &Summary<'_>,
    of: fn(&Row) -> f32,
    near: f32,
    is_also_for_all_tools: bool,
) -> Vec<(Option<u32>, f32)> {
    let measured = || {
        let calls = summary.sample.iter().enumerate().filter(|(_, call)| bytes_of(call).is_some());
        calls.flat_map(move |(at, call)| {
            let tools = [Some(Some(call.tool)), is_also_for_all_tools.then_some(None)];
            let is_late = 4 * at >= 3 * summary.sample.len();
            let groups =
                [Some(Some(call.row.source)), is_late.then_some(None)].into_iter().flatten();
            groups
                .flat_map(move |group| tools.into_iter().flatten().map(move |it| (it, group, call)))
        })
    };
    let (mut of_groups, mut of_tools) = (HashMap::default(), HashMap::default());
    for (tool, group, call) in measured() {
        for most in
            [of_groups.entry((tool, group)).or_insert(0.0), of_tools.entry(tool).or_insert(0.0)]
        {
            *most = of(&call.row).max(*most);
        }
    }
    of_groups.retain(|(tool, _), most| *most > 1.0 && 2.0 * *most <= of_tools[tool]);
    let mut reached = HashMap::<_, Vec<f32>>::default();
    for (tool, group, call) in measured().take_while(|_| !of_groups.is_empty()) {
        if let Some(most) = of_groups.get(&(tool, group)).filter(|it| of(&call.row) >= near * **it)
        {
            reached.entry((tool, *most as u32)).or_default().push(call.row.response_bytes);
        }
    }
    reached.retain(|(tool, _), sizes| {
        sizes.sort_by(f32::total_cmp);
        let results = sizes.chunk_by(|size, next| next - size <= BYTES_OF_AN_ID).count();
        results >= MIN_RESULTS[usize::from(tool.is_some() && is_also_for_all_tools)]
    });
    let mut reached: Vec<_> = reached.into_iter().collect();
    reached.sort_by_key(|((tool, most), sizes)| (*tool, std::cmp::Reverse(sizes.len()), *most));
    let of_each_tool = reached.chunk_by(|((one, _), _), ((other, _), _)| one == other);
    let likeliest = of_each_tool.flat_map(|own| own.iter().take(CEILINGS_OF_A_TOOL));
    likeliest.map(|((tool, most), _)| (*tool, *most as f32)).collect()
}
