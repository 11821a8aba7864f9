//! What is worse than usual, since when, and what changed then.
//!
//! 1. `history` sorts a server's rows, and works out once which are alike (`batches`), how each went
//!    (`signs`), which stand or fall together (`units`), and along which `axes` they can be split.
//! 2. Each `symptom` sorts the rows into hits and controls. `observation` picks them, and a `sample` weighs them.
//! 3. `search` finds the slice, made of `terms`, in which the hits stand out.
//! 4. `regression` asks it what got worse, and `vetting` checks the answer, with `tools`, `narrow` and
//!    `timing`. `standing` asks it what has been wrong all along. `explain` takes the causes in turn.
//! 5. `assessment` gives the state, with `coverage`, and the verdict. `text` puts them into words.
//!    `findings` adds what fixed rules recognise.
//!
//! `gate` takes the first two steps too, and then tests one build that is named to it. `status` takes
//! them all, and keeps what holds now.

mod assessment;
mod axes;
mod background;
mod batches;
mod causes;
mod charts;
mod contracts;
mod count;
mod cycle;
mod dependencies;
mod diagnosis;
mod explain;
mod explanation;
mod fields;
mod findings;
mod forms;
mod gate;
mod hidden;
mod history;
mod incidents;
mod leads;
mod narrow;
mod observation;
mod options;
mod ranking;
mod regression;
mod remainder;
mod rollout;
mod ruling;
mod sample;
mod search;
mod sessions;
mod signs;
mod splits;
mod standing;
mod stats;
mod status;
mod story;
mod symptom;
mod tenures;
mod terms;
mod text;
mod timing;
mod tools;
mod typical;
mod units;
mod vetting;

pub use diagnosis::*;
pub use findings::{Finding, FindingRule, Gravity};
pub use gate::{Answer, Gate, Margin, gate};
pub use incidents::{Incident, incidents};
pub use options::{Expected, Options};
pub use status::{Release, Status, Trouble, statuses};
pub use text::words::{moment, quoted_within};

use rayon::prelude::*;

use crate::coverage::Coverage;
use crate::dataset::{Dataset, Role};
use assessment::Assessment;
use batches::Batch;
use contracts::Contracts;
use explain::Explanations;
use history::History;
use story::Story;
use text::{account, advice, summary, timeline};

/// All that is known of one server, for the parts that tell of it.
struct Context<'a> {
    history: &'a History,
    contracts: &'a Contracts<'a>,
    outcome: &'a Explanations,
    /// One for each cause, and then for each suspect.
    stories: Vec<Story<'a>>,
    coverage: Coverage,
    form_changes: Vec<FormChange>,
    unit: Unit,
}

impl<'a> Context<'a> {
    fn new(
        history: &'a History,
        contracts: &'a Contracts<'a>,
        outcome: &'a Explanations,
        options: &Options,
    ) -> Self {
        let stories = outcome.causes.iter().chain(&outcome.suspects);
        let stories: Vec<_> = stories.map(|it| Story::new(history, contracts, it)).collect();
        let of_builds = stories[..outcome.causes.len()]
            .iter()
            .filter(|it| matches!(it.verdict, Verdict::Fleet | Verdict::Cutover));
        let mut troubled: Vec<_> =
            of_builds.flat_map(|it| &it.hits).flat_map(|it| &it.source.instance).collect();
        troubled.sort();
        troubled.dedup();
        Self {
            history,
            contracts,
            outcome,
            coverage: Coverage::new(&history.data, &options.reading, None, &troubled),
            stories,
            form_changes: forms::changes(history),
            unit: count::unit_of(history, history.batches().filter(Batch::has_failed)),
        }
    }
}

/// The worst first.
pub fn diagnose(datasets: Vec<Dataset>, options: &Options) -> Vec<Diagnosis> {
    let mut all: Vec<_> = datasets.into_par_iter().map(|it| diagnose_server(it, options)).collect();
    all.sort_by_key(|it| (it.causes.is_empty(), it.state.min(State::Unknown), !it.has_failures()));
    all
}

fn diagnose_server(data: Dataset, options: &Options) -> Diagnosis {
    let history = &History::new(data, options);
    let contracts = &Contracts::new(history);
    let outcome = &explain::explain(history, contracts);
    let context = &Context::new(history, contracts, outcome, options);
    let unit = context.unit;

    let contract_changes = story::contract_changes(context);
    let findings_and_rulings = || {
        rayon::join(
            || findings::find(context, &contract_changes),
            || ruling::rule_out(history, outcome, !context.form_changes.is_empty()),
        )
    };
    let counts = || {
        rayon::join(
            || splits::tables(context),
            || (causes::count_causes(context), charts::series(context)),
        )
    };
    let ((findings, rulings), ((splits, comparison), ((causes, suspects), charts))) =
        rayon::join(findings_and_rulings, counts);
    let assessment = Assessment::new(context, &findings, &rulings);
    let (ruled_out, untestable) = advice::rulings(context, &rulings);

    let rows = || history.all_batches().filter(|it| it.row.is_in_totals());
    let calls = || rows().filter(|it| matches!(it.row.role, Role::Work | Role::Housekeeping));
    let failed_calls = || calls().filter(Batch::has_failed);
    let sessions = || history.data.sessions.iter().filter(|it| it.is_counted());
    Diagnosis {
        server: history.data.server.clone(),
        side: history.data.side.clone(),
        state: assessment.state,
        verdict: assessment.verdict,
        summary: summary::summary(context, &assessment, &findings),
        sessions: sessions().count() as u64,
        failed_sessions: sessions().filter(|it| it.has_failed()).count() as u64,
        calls: calls().map(|it| it.count).sum(),
        failed_calls: failed_calls().map(|it| it.count).sum(),
        failed_without_version: failed_calls()
            .filter(|it| it.source.version.is_none())
            .map(|it| it.count)
            .sum(),
        unrecorded: history.data.unrecorded().0,
        unrecorded_other: history.data.unrecorded().1,
        coverage: context.coverage.clone(),
        unit,
        background: background::usual_errors(context, &assessment),
        account: account::sentences(context, &assessment),
        timeline: timeline::timeline(context, &contract_changes),
        next_steps: advice::next_step(context, &assessment).into_iter().collect(),
        charts,
        is_split: outcome.causes.is_empty() || context.stories[0].is_split(),
        causes,
        suspects,
        ruled_out,
        untestable,
        contract_changes,
        form_changes: context.form_changes.clone(),
        findings,
        splits,
        comparison,
    }
}
