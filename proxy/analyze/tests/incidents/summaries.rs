//! Summarised days give the answer that their rows give.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use mcpblame_analyze::Options;
use mcpblame_analyze::daily::{DailyBuilder, Pass};
use mcpblame_analyze::dataset::DatasetBuilder;
use mcpblame_analyze::diagnose::{Diagnosis, diagnose};
use mcpblame_record::{ColumnSink, Record, Selection, Stretch, SummarySink};

use crate::fault::{Fault, KINDS, Kind};
use crate::traffic::play;
use crate::world::{HOUR, World};
use crate::{say, seeds};

/// As a reader does it, with every day summarised and its sample at its smallest.
fn by_summaries(records: &[Record]) -> Diagnosis {
    let attempt = |pass| {
        let builder = DatasetBuilder::new(Selection::default());
        let (mut sink, mut days) =
            (DailyBuilder { builder, exact_calls: 0, pass }, BTreeMap::new());
        for record in records {
            days.entry(Stretch::day_of(record.ts))
                .or_insert_with(|| sink.builder())
                .add(record.clone());
        }
        for (day, builder) in days {
            let parts = sink.summarise(builder, day, usize::MAX);
            let summary = sink.open(Arc::new(move |number| parts[number].clone()));
            sink.merge(summary.unwrap(), day);
        }
        diagnose(sink.builder.finish(), &Options::default()).remove(0)
    };
    Some(attempt(Pass::First))
        .filter(|diagnosis| !diagnosis.needs_measures)
        .unwrap_or_else(|| attempt(Pass::WithMeasures))
}

fn totals(diagnosis: &Diagnosis) -> [u64; 4] {
    [diagnosis.calls, diagnosis.failed_calls, diagnosis.sessions, diagnosis.failed_sessions]
}

#[test]
fn an_incident_is_named_from_summaries_as_it_is_from_rows() {
    let (mut named, mut differing) = ([0; 2], 0);
    for seed in seeds(0..35) {
        let (mut dice, kind) = (Rng::with_seed(seed), KINDS[seed as usize % KINDS.len()]);
        let mut world = World::new(&mut dice, kind.is_of_laptop());
        let fault = Fault::new(&mut dice, kind, &mut world);
        let played = play(&mut dice, &world, Some(&fault));
        let both = [played.diagnosis(), by_summaries(&played.records)];
        assert_eq!(totals(&both[0]), totals(&both[1]), "seed {seed}");
        let are_named = both
            .each_ref()
            .map(|it| it.causes.first().is_some_and(|it| fault.is_named_by(&world, it)));
        named.iter_mut().zip(are_named).for_each(|(count, is_named)| *count += u32::from(is_named));
        if are_named[0] != are_named[1] || both[0].state != both[1].state {
            differing += 1;
            say(format!("seed {seed}, {kind:?}: {}\n    {}", both[0].summary, both[1].summary));
        }
    }
    say(format!(
        "{} named from rows, and {} from summaries. {differing} differ",
        named[0], named[1]
    ));
    assert!(differing <= 1 + seeds(0..35).count() / 35);
}

#[test]
fn the_counts_of_a_cause_are_exact_where_most_calls_are_not_in_the_sample() {
    for kind in [Kind::CanaryArgument, Kind::Tenant, Kind::Overlap] {
        let mut dice = Rng::with_seed(1);
        let usual = World::new(&mut dice, false);
        let mut world = World {
            sessions: [4000, 4000],
            span: 30.0 * HOUR,
            mean_calls: 5.0,
            has_sessions: true,
            ..usual
        };
        let fault = Fault::new(&mut dice, kind, &mut world);
        let played = play(&mut dice, &world, Some(&fault));
        assert!(played.records.len() > 40_000);
        let [rows, summaries] = [played.diagnosis(), by_summaries(&played.records)].map(|it| {
            let cause = &it.causes[0];
            assert!(fault.is_named_by(&world, cause), "{kind:?}: {}", it.summary);
            let impact = [cause.impact.calls, cause.impact.sessions, cause.impact.tenants];
            let counts =
                [cause.rate.failed, cause.rest_failed, cause.rate.total + cause.rest_total];
            let splits = it.splits.iter().flat_map(|split| &split.rows);
            let splits: Vec<_> =
                splits.map(|row| (row.label.clone(), row.rate.failed, row.rate.total)).collect();
            ((totals(&it), impact, counts, splits), cause.rate.total)
        });
        assert_eq!(rows.0, summaries.0, "{kind:?}");
        // This tenant's trouble has an onset, and a stretch of time is counted in whole minutes.
        let in_edge_minutes = if kind == Kind::Tenant { 20 } else { 0 };
        assert!(rows.1.abs_diff(summaries.1) <= in_edge_minutes, "{kind:?}");
    }
}

#[test]
fn the_last_good_calls_do_not_hide_a_trouble_that_begins_in_their_minute() {
    let mut dice = Rng::with_seed(300_148);
    let mut world = World::new(&mut dice, true);
    let fault = Fault::new(&mut dice, Kind::LaptopSignIn, &mut world);
    let diagnosis = by_summaries(&play(&mut dice, &world, Some(&fault)).records);
    assert!(fault.is_named_by(&world, &diagnosis.causes[0]), "{}", diagnosis.summary);
}
