//! How each server is now. A diagnosis tells of a whole period, and this keeps what has not ended.

mod course;
mod release;

use mcpblame_record::{Text, Timestamp};
use rayon::prelude::*;
use serde::Serialize;

use super::assessment::Assessment;
use super::contracts::Contracts;
use super::dependencies::USUAL_SUSPECTS;
use super::diagnosis::{DependencyChange, State, SymptomKind, Unit, Verdict};
use super::history::History;
use super::signs::Sign;
use super::story::Story;
use super::symptom::Test;
use super::{Context, Options, explain, findings, ruling, story};
use crate::context::{definitions, tokens};
use crate::coverage::{Coverage, MIN_CALLS};
use crate::dataset::{Dataset, Role};
use crate::upgrades::{Change, Changed, Upgrades};
use course::Course;
pub use release::Release;

#[derive(Serialize)]
pub struct Status {
    pub server: Option<Text>,
    pub side: Text,
    pub state: State,
    pub build: Option<Text>,
    pub server_version: Option<Text>,
    /// Its last record was imported, so it is as of that import.
    pub is_imported: bool,
    pub last_changed: Option<Change>,
    pub last_started: Option<Timestamp>,
    pub last_call: Option<Timestamp>,
    /// What its tool list costs in each session.
    pub context_tokens: Option<u64>,
    /// The causes that have not ended, the strongest first.
    pub troubles: Vec<Trouble>,
    /// Something may be worse, on too little evidence.
    pub has_suspect: bool,
    pub coverage: Coverage,
    pub last_good: Option<Release>,
    #[serde(skip)]
    pub lately: Lately,
    #[serde(skip)]
    pub upgrades: Upgrades,
}

/// The end of the last session that shows anything.
pub struct Lately {
    pub bad: u64,
    pub all: u64,
    pub has_calls: bool,
    pub last_bad: Option<Timestamp>,
}

impl Status {
    /// When what is wrong with it was last seen.
    pub fn last_seen(&self) -> Option<Timestamp> {
        self.troubles.iter().filter_map(|it| it.last_seen).max().or(self.lately.last_bad)
    }
}

#[derive(Serialize)]
pub struct Trouble {
    pub symptom: SymptomKind,
    pub tools: Vec<Text>,
    pub onset: Option<Timestamp>,
    pub last_seen: Option<Timestamp>,
    pub unit: Unit,
    pub failed: u64,
    pub total: u64,
    pub rest_failed: u64,
    pub rest_total: u64,
    /// The releases before and after, if an upgrade is to blame.
    pub upgrade: Option<[Text; 2]>,
    /// The package beside it that is to blame.
    pub dependency: Option<DependencyChange>,
    pub session_id: Option<Text>,
    /// Whether the results have lost or changed a field, and not come with an error in them.
    #[serde(skip)]
    pub is_of_fields: bool,
    /// Whether that package is one that we know by name. Any other name is a stranger's text.
    #[serde(skip)]
    pub is_known_dependency: bool,
}

/// The worst first.
pub fn statuses(datasets: Vec<Dataset>, options: &Options) -> Vec<Status> {
    let mut all: Vec<_> = datasets.into_par_iter().map(|it| status(it, options)).collect();
    all.sort_by_key(|it| it.state.min(State::Unknown));
    all
}

fn status(data: Dataset, options: &Options) -> Status {
    let history = &History::new(data, options);
    let contracts = &Contracts::new(history);
    let outcome = &explain::explain(history, contracts);
    let context = &Context::new(history, contracts, outcome, options);
    let all: Vec<_> = context.stories.iter().map(|it| (it, course::follow(history, it))).collect();
    let (stories, suspects) = all.split_at(outcome.causes.len());
    let has_suspect = stories.iter().any(|it| matches!(it.1, Course::Unclear | Course::Untried))
        || suspects.iter().any(|it| !it.0.cause.is_standing && it.1 == Course::Ongoing);

    let calls = || history.data.rows.iter().filter(|row| row.role == Role::Work);
    let ongoing = stories.iter().filter(|it| it.1 == Course::Ongoing);
    let lately = lately(history);
    let state = match ongoing.clone().map(|it| it.0.cause.is_standing).min() {
        Some(false) => State::Regressed,
        Some(true) => State::Failing,
        None if has_suspect && !stories.is_empty() => State::Unknown,
        None if 2 * lately.bad > lately.all && is_grave(context) => State::Failing,
        None if has_suspect || context.coverage.blind_spot().is_some() => State::Unknown,
        None => State::Steady,
    };
    let upgrades = Upgrades::new(&history.data);
    let listed = upgrades.latest(Changed::Tools).and_then(|it| history.data.contracts.get(it));
    Status {
        server: history.data.server.clone(),
        side: history.data.side.clone(),
        state,
        build: upgrades.latest(Changed::Build).cloned(),
        server_version: upgrades.latest(Changed::Version).cloned(),
        is_imported: history
            .places()
            .next_back()
            .is_some_and(|it| history.single(it).source.is_imported),
        last_changed: upgrades.last_change(),
        last_started: upgrades.last_started(),
        last_call: calls().next_back().and_then(|row| row.time.get()),
        context_tokens: listed.and_then(definitions).map(|it| tokens(it.values().sum())),
        troubles: ongoing.map(|it| trouble(history, it.0)).collect(),
        has_suspect,
        coverage: context.coverage.clone(),
        last_good: release::last_good(history, &all, state <= State::Failing),
        lately,
        upgrades,
    }
}

fn lately(history: &History) -> Lately {
    let telling = history.places().rev().filter_map(|place| {
        match (history.sign(place), history.row(place)) {
            (Sign::Neutral, _) => None,
            (Sign::Good, row) => row.is_counted().then_some((row, false)),
            (_, row) => Some((row, true)),
        }
    });
    let last: Vec<_> = telling.take(MIN_CALLS as usize).collect();
    let own = || last.iter().filter(|it| it.0.session == last[0].0.session);
    let bad = || own().filter(|it| it.1).map(|it| it.0);
    Lately {
        bad: bad().count() as u64,
        all: own().count() as u64,
        has_calls: own().any(|it| it.0.role == Role::Work),
        last_bad: bad().next().and_then(|row| row.time.get()),
    }
}

fn is_grave(context: &Context<'_>) -> bool {
    let findings = findings::find(context, &story::contract_changes(context));
    let rulings = ruling::rule_out(context.history, context.outcome, false);
    Assessment::new(context, &findings, &rulings).is_grave
}

fn trouble(history: &History, story: &Story<'_>) -> Trouble {
    let (cause, moved) = (story.cause, story.moved.as_ref().filter(|it| it.is_same_release));
    let dependency = moved.map(|it| it.changes[0].clone());
    let upgrade = || {
        let is_upgrade = story.verdict != Verdict::Client && moved.is_none() && !cause.is_standing;
        let old = story.rollout.as_ref().filter(|_| is_upgrade)?.before?;
        let term = &cause.terms[0];
        let new = &term.axis(history)?.values[*term.values().first()? as usize];
        let [old, new] = [old, new].map(|it| {
            let source = &history.data.sources[it.members[0]];
            source.package().or(source.version.as_ref()).or(source.build.as_ref()).cloned()
        });
        Some([old?, new?])
    };
    // The sentence names its tools, so only their calls are counted.
    let tools = story.tool_names(history);
    let is_of_tools = story.unit == Unit::Calls && !tools.is_empty();
    let [own, rest] = story.rates(history, [is_of_tools.then_some(&cause.tools[..])])[0];
    Trouble {
        symptom: story.kind(),
        tools,
        onset: cause.timing.onset.filter(|_| !cause.is_standing),
        last_seen: cause.timing.last_hit,
        unit: story.unit,
        failed: own.failed,
        total: own.total,
        rest_failed: rest.failed,
        rest_total: rest.total,
        upgrade: upgrade(),
        is_of_fields: matches!(cause.symptom.test, Test::Fields(_)),
        is_known_dependency: dependency
            .as_ref()
            .is_some_and(|it| USUAL_SUSPECTS.contains(&&*it.name)),
        dependency,
        session_id: story.last_session.cloned(),
    }
}
