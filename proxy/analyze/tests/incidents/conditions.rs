//! Causes of two or three conditions, beside a plain search that tries every such combination.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fastrand::Rng;
use mcpblame_analyze::Options;
use mcpblame_analyze::dataset::DatasetBuilder;
use mcpblame_analyze::diagnose::diagnose;
use mcpblame_record::{ColumnSink, Record, Selection, Text, Timestamp};

use crate::dice::Dice;
use crate::traffic::START;
use crate::{say, seeds};

/// Each with its number of values.
const DIMENSIONS: [(&str, usize); 5] =
    [("labels.zone", 4), ("tenant", 10), ("client_name", 3), ("server_version", 2), ("tool", 5)];
const CALLS: usize = 3000;

/// Dimensions, each with one value.
type Conditions = BTreeSet<(usize, usize)>;
/// Its values, whether it has the planted error, and whether it has the everyday one.
type Call = ([usize; 5], bool, bool);

fn record(number: usize, (values, is_struck, is_mistake): &Call) -> Record {
    let value = |dimension: usize| Text::from(values[dimension].to_string());
    let error = is_struck.then_some("Internal error").or(is_mistake.then_some("Record not found"));
    Record {
        event: Some("mcp_call".into()),
        ts: Some(Timestamp::from_unix(START + number as f64)),
        side: Some("server".into()),
        session_id: Some(number.to_string().into()),
        method: Some("tools/call".into()),
        labels: Some(Arc::new([("zone".into(), value(0))].into())),
        tenant: Some(value(1)),
        client_name: Some(value(2)),
        server_version: Some(value(3)),
        tool: Some(value(4)),
        failed: Some(error.is_some()),
        error_message: error.map(Text::from),
        ..Record::default()
    }
}

fn found_by_diagnose(calls: &[Call]) -> Option<Conditions> {
    let mut builder = DatasetBuilder::new(Selection::default());
    calls.iter().enumerate().for_each(|(number, call)| builder.add(record(number, call)));
    let diagnosis = diagnose(builder.finish(), &Options::default()).remove(0);
    let cause = diagnosis.causes.first()?;
    let with = cause.with.iter().map(|it| (&it.dimension, &it.value));
    let condition = |(dimension, value): (&Text, &Option<Text>)| {
        Some((DIMENSIONS.iter().position(|it| it.0 == *dimension)?, value.as_ref()?.parse().ok()?))
    };
    with.chain([(&cause.dimension, &cause.value)]).map(condition).collect()
}

/// The best by likelihood ratio, if that stands out among all that were tried at 1%.
fn found_by_plain_search(calls: &[Call]) -> Option<Conditions> {
    let mut slices = BTreeMap::<Conditions, [f64; 2]>::new();
    for (values, is_struck, is_mistake) in calls {
        for chosen in (1_u32..32).filter(|bits| bits.count_ones() <= 3) {
            let own = (0..5).filter(|it| chosen >> it & 1 == 1).map(|it| (it, values[it]));
            slices.entry(own.collect()).or_default()[usize::from(is_struck | is_mistake)] += 1.0;
        }
    }
    let failed = calls.iter().filter(|call| call.1 || call.2).count() as f64;
    let passed = calls.len() as f64 - failed;
    let fit = |[good, bad]: [f64; 2]| {
        [good, bad].map(|it| it * (it.max(1e-9) / (good + bad)).ln()).iter().sum::<f64>()
    };
    let gain = |[good, bad]: [f64; 2]| {
        fit([good, bad]) + fit([passed - good, failed - bad]) - fit([passed, failed])
    };
    let bar = (slices.len() as f64 / 0.01).ln();
    let worse =
        slices.into_iter().filter(|(_, own)| own[1] * passed > own[0] * failed && gain(*own) > bar);
    worse.max_by(|a, b| gain(a.1).total_cmp(&gain(b.1))).map(|(conditions, _)| conditions)
}

#[test]
fn a_cause_of_several_conditions_is_found_as_often_as_by_trying_them_all() {
    let (mut ours, mut plain) = (0, 0);
    for seed in seeds(0..60) {
        let (mut dice, mut dimensions) = (Rng::with_seed(seed), [0, 1, 2, 3, 4]);
        dice.shuffle(&mut dimensions);
        let chosen = &dimensions[..2 + seed as usize % 2];
        let planted: Conditions =
            chosen.iter().map(|&it| (it, dice.usize(..DIMENSIONS[it].1))).collect();
        let strength = 0.2 + 0.8 * dice.f64();
        let call = |_| {
            let values = DIMENSIONS.map(|(_, count)| dice.usize(..count));
            let is_met = planted.iter().all(|&(dimension, value)| values[dimension] == value);
            (values, is_met && dice.chance(strength), dice.chance(0.08))
        };
        let calls: Vec<Call> = (0..CALLS).map(call).collect();
        let found = [found_by_diagnose(&calls), found_by_plain_search(&calls)];
        let [is_ours, is_plain] = found.each_ref().map(|it| it.as_ref() == Some(&planted));
        (ours, plain) = (ours + u32::from(is_ours), plain + u32::from(is_plain));
        if is_plain && !is_ours {
            say(format!("seed {seed}: {planted:?} at {strength:.2}, but {:?}", found[0]));
        }
    }
    say(format!("diagnose found {ours}, and the plain search {plain}"));
    assert!(ours >= plain && plain >= 30);
}
