//! Tells of a whole period: what was worse than usual, since when, what changed then, and what to do.

mod background;
mod causes;
mod charts;
mod diagnosis;
mod incidents;
mod reproduction;
mod splits;

use std::time::Duration;

use rayon::prelude::*;

use crate::assessment::{Assessment, ServerState, assess};
use crate::counts::{Counter, Unit};
use crate::dataset::{Dataset, Session};
use crate::details::{Verdict, forms};
use crate::history::History;
use crate::options::Options;
pub use crate::search::Basis;
use crate::search::ruled_out::{Ruling, Rulings, rule_out};
use crate::summary::{CallOutcome, Cell};
pub use crate::text::advice::Untestable;
pub use crate::text::naming::Condition;
pub use crate::text::timeline::Milestone;
use crate::text::{account, advice, headline, naming, timeline};
pub use background::Background;
pub use causes::Cause;
pub use charts::{Charts, Counts, Series};
pub use diagnosis::Diagnosis;
pub use incidents::{Incident, incidents};
pub use reproduction::{Reproduction, Setup};
pub use splits::{Share, Split};

/// Fewer independent failures than this cannot show that nothing is behind them.
const MIN_FAILURES_FOR_UNIFORM: f64 = 19.5;

/// The worst first.
pub fn diagnose(datasets: Vec<Dataset>, options: &Options) -> Vec<Diagnosis> {
    let servers = datasets.into_par_iter().flat_map(Dataset::into_servers);
    let mut all: Vec<_> = servers.map(|it| diagnose_server(it, options)).collect();
    put_worst_first(&mut all);
    all
}

pub(crate) fn put_worst_first(all: &mut [Diagnosis]) {
    all.sort_by_cached_key(|diagnosis| {
        let gravity = (
            diagnosis.causes.is_empty(),
            diagnosis.state.min(ServerState::Unknown),
            !diagnosis.has_failures(),
        );
        (gravity, diagnosis.server.clone(), diagnosis.side.clone())
    });
}

fn diagnose_server(mut data: Dataset, options: &Options) -> Diagnosis {
    let history = &History::new(&mut data, options, |_| false);
    let (assessment, data) = (&assess(history, options), history.data);
    let unit = Unit::of(history, history.cells().filter(Cell::has_failed));
    let failures = Counter { history, unit, hits_of: None };
    let found: Vec<_> = assessment.all().map(|details| &details.cause).collect();
    // Each of these takes a pass through the calls.
    let (mut rulings, mut counted, mut splits, mut comparison, mut charts) = Default::default();
    rayon::scope(|scope| {
        scope.spawn(|_| rulings = Some(rule_out(&assessment.search, &found)));
        scope.spawn(|_| counted = causes::counted(assessment));
        scope.spawn(|_| splits = splits::all(assessment, failures));
        scope.spawn(|_| comparison = splits::comparison(assessment));
        if !options.leaves_out_charts {
            scope.spawn(|_| charts = charts::series(assessment, failures));
        }
        assessment.findings();
    });
    let (rulings, (causes, suspects)) = (rulings.expect("the scope has ended"), counted);
    let findings = assessment.findings();
    let (ruled_out, untestable) = advice::rulings(assessment, &rulings);
    let form_changes = forms::changes(&assessment.search, naming::name);

    let cells = || history.summary.all_cells().filter(|cell| cell.row.is_in_totals());
    let calls = || cells().filter(|cell| cell.row.is_counted_call());
    let failed_calls = || calls().filter(Cell::has_failed);
    Diagnosis {
        server: data.server.clone(),
        side: data.side.clone(),
        runs: data.runs.clone(),
        state: assessment.state,
        accepted_at: data.accepted_at(),
        reproduction: Reproduction::of(assessment),
        verdict: verdict(assessment, &rulings),
        summary: headline::headline(assessment, unit, !form_changes.is_empty()),
        sessions: data.count_sessions(Session::is_counted),
        failed_sessions: data.count_sessions(|it| it.is_counted() && it.has_failed()),
        calls: calls().map(|cell| cell.count).sum(),
        failed_calls: failed_calls().map(|cell| cell.count).sum(),
        failed_without_version: failed_calls()
            .filter(|it| it.source.version.is_none())
            .map(|it| it.count)
            .sum(),
        unrecorded: data.unrecorded().0,
        unrecorded_other: data.unrecorded().1,
        coverage: assessment.coverage.clone(),
        background: background::other_errors(assessment),
        account: account::sentences(assessment, &form_changes),
        timeline: timeline::timeline(assessment),
        next_steps: advice::next_step(assessment, &options.suggest).into_iter().collect(),
        is_split: assessment.all().next().is_none_or(|first| {
            first.is_split(&assessment.search) || !first.cause.rivals.is_empty()
        }),
        is_of_one_machine: history.names().is_of_one_machine,
        length: Duration::from_micros(
            history.span().map_or(0, |(first, last)| last.abs_diff(first)),
        ),
        failed_completely_at: assessment.failed_completely_at(),
        contract_changes: assessment.contract_changes().to_vec(),
        findings: findings.to_vec(),
        needs_measures: assessment.needs_measures,
        unit,
        causes,
        suspects,
        ruled_out,
        untestable,
        form_changes,
        splits,
        comparison,
        charts,
    }
}

fn verdict(assessment: &Assessment<'_>, rulings: &Rulings) -> Verdict {
    let has_ruling = |wanted| rulings.of_families.iter().any(|(_, ruling)| *ruling == wanted);
    let is_uniform = rulings.failures >= MIN_FAILURES_FOR_UNIFORM
        && !assessment.hides_versions
        && (has_ruling(Ruling::RuledOut) || has_ruling(Ruling::Differs))
        && !has_ruling(Ruling::TooFewFailures);
    let is_trouble = |cell: Cell<'_>| cell.has_failed() || cell.outcome == CallOutcome::FailedStart;
    let has_trouble = assessment.is_mostly_bad
        || assessment.history.cells().any(is_trouble)
        || assessment.findings().iter().any(|finding| finding.is_grave);
    match assessment.causes.first() {
        Some(details) => details.verdict,
        None if !assessment.leads.is_empty() => Verdict::Undetermined,
        None if !has_trouble => Verdict::Healthy,
        None if is_uniform => Verdict::Uniform,
        None => Verdict::Undetermined,
    }
}
