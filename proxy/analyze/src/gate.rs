//! Whether one version, build or instance is worse than those that run beside it.
//!
//! It stops the candidate on the same evidence that makes a cause, with a higher bar, since it is asked
//! again and again. It passes the candidate once that is shown to be within a margin of the others.

mod reasons;
mod revisions;
mod sides;

use mcpblame_record::{Side, Text, Timestamp};
use rayon::prelude::*;
use serde::Serialize;

use crate::counts::{Counter, Unit};
use crate::coverage::{Candidate, Coverage, Reading};
use crate::dataset::{Dataset, Row};
use crate::details::CauseDetails;
use crate::evidence::of_margin;
use crate::history::{Grain, History};
use crate::options::{Margin, Options};
use crate::priors::PASS;
use crate::search::axes::AxisKind;
use crate::search::regression::on_trial;
use crate::search::sides::Sided;
use crate::search::{Explanation, Observation, Search};
use crate::summary::{Call, ToolLists, sample};
use crate::traits::{self, Inputs, Symptom, Trait};
pub use revisions::{Revision, Revisions};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Worse,
    NoWorse,
    TooEarly,
    /// Records are missing that could change the answer.
    Unknown,
}

#[derive(Serialize)]
pub struct Gate {
    pub verdict: Answer,
    pub reason: String,
    pub server: Option<Text>,
    pub candidate: String,
    /// The candidate's calls, and those of the others since its first.
    pub calls: u64,
    pub other_calls: u64,
    pub last_call: Option<Timestamp>,
    pub margin: Margin,
    /// Of a pass: the symptoms that were shown to be within the margin.
    pub tested: Vec<&'static str>,
    pub symptom: Option<&'static Symptom>,
    pub tools: Vec<Text>,
    pub error: Option<Text>,
    pub coverage: Coverage,
}

impl Gate {
    pub fn undecided(verdict: Answer, reason: String, candidate: &str, margin: Margin) -> Self {
        let (server, calls, other_calls, last_call, tested, symptom, tools, error, coverage) =
            Default::default();
        let candidate = candidate.into();
        Self {
            verdict,
            reason,
            server,
            candidate,
            calls,
            other_calls,
            last_call,
            margin,
            tested,
            symptom,
            tools,
            error,
            coverage,
        }
    }
}

/// With a `revision`, only its pods are the candidate. The error says why that names no one thing in the logs.
pub fn gate(
    mut datasets: Vec<Dataset>,
    candidate: &str,
    mut revision: Option<&mut Revision>,
    margin: Margin,
    options: &Options,
) -> Result<Gate, String> {
    if let Some(revision) = &mut revision {
        let sources = datasets.iter().flat_map(|it| it.sources.iter().map(|(_, source)| source));
        revision.note_pods(sources.filter(|source| sides::is_named(source, candidate)));
    }
    if !datasets.iter().any(|it| sides::has_candidate(it, candidate)) {
        return Err(reasons::unknown_candidate(candidate, sides::names(&datasets)));
    }
    datasets.retain(|it| sides::has_candidate(it, candidate));
    // Beside the server, errors too have a build.
    datasets.sort_by_key(|data| (data.server.clone(), data.side != Side::Server.word()));
    datasets.dedup_by_key(|it| it.server.clone());
    if datasets.len() > 1 {
        return Err(reasons::ambiguous_candidate(
            candidate,
            datasets.iter().map(|it| it.server.as_ref()),
        ));
    }
    let history =
        &History::new(&mut datasets[0], options, |source| sides::is_named(source, candidate));
    let sides = &mut sides::of_sources(history.data, &history.summary.sightings(), candidate);
    if let Some(revision) = revision {
        revision.narrow(history, sides);
        if !sides.contains(&Some(true)) {
            let reason = format!("No call of this revision of {candidate} has arrived yet.");
            let answer = Gate::undecided(Answer::TooEarly, reason, candidate, margin);
            return Ok(Gate { server: history.data.server.clone(), ..answer });
        }
    }
    let first = history.data.rows.iter().position(|row| sides[row.source as usize] == Some(true));
    let trial = Candidate {
        name: candidate,
        sides,
        first: first.unwrap_or(history.data.rows.len()),
        margin: margin.points / 100.0,
    };
    Ok(judge(history, &trial, margin, &options.reading))
}

fn judge(history: &History<'_>, trial: &Candidate<'_>, margins: Margin, reading: &Reading) -> Gate {
    let (candidate, margin) = (trial.name, trial.margin);
    let of_side =
        |side| history.data.rows[trial.first..].iter().filter(move |row| trial.side(row) == side);
    // A session stands in for its calls only in a log that has none.
    let has_calls = history.data.rows.iter().any(|row| !row.is_session());
    let is_judged =
        |row: &&Row| row.is_counted() && (!has_calls || !row.is_session() || row.failed);
    let [calls, other_calls] =
        [true, false].map(|side| of_side(Some(side)).filter(is_judged).count() as u64);
    let coverage = Coverage::new(history.data, reading, Some(trial), &[]);
    let answer = |verdict, reason| Gate {
        server: history.data.server.clone(),
        calls,
        other_calls,
        last_call: of_side(Some(true)).filter_map(|row| row.time.get()).next_back(),
        coverage: coverage.clone(),
        ..Gate::undecided(verdict, reason, candidate, margins)
    };

    let (summary, sample) = (&history.summary, sample_of_both_sides(history, trial));
    let (search, tool_lists) = (
        &Search::of_trial(summary, &sample, trial.sides, margins.latency as f32),
        &ToolLists::new(summary),
    );
    let traits = traits::all(&Inputs { summary, tool_lists });
    let suspect =
        worst(search, &traits).map(|found| CauseDetails::new(history, search, tool_lists, found));
    let counts_of = |it: &CauseDetails<'_>| {
        let counts = || reasons::counts(it.symptom(), it.unit, it.rates(history, search));
        reasons::measures(history, it).unwrap_or_else(counts)
    };
    if let Some(details) = suspect.as_ref().filter(|details| details.cause.stops_a_release()) {
        let (tools, error) =
            (details.tool_names(history), details.error.map(|(it, _)| it.text.clone()));
        let said = [error.as_deref(), details.cause.symptom_trait.detail.as_deref()];
        let reason = reasons::worse(candidate, &tools, &counts_of(details), said);
        return Gate {
            symptom: Some(details.symptom()),
            tools,
            error,
            ..answer(Answer::Worse, reason)
        };
    }
    if let Some(missing) = coverage.blind_spot() {
        return answer(Answer::Unknown, reasons::blind(candidate, &missing.message));
    }
    let nameless = of_side(None).filter(|row| row.failed && row.is_counted()).count() as u64;
    // Every call that was not seen may have gone badly.
    let margin_left = (margin - coverage.unseen_calls as f64 / calls.max(1) as f64).max(0.0);
    let within = |sought| is_within(search, trial, sought, margin_left, coverage.whole_until);
    let general = traits.iter().filter(|sought| sought.is_general);
    let why_too_early = if other_calls == 0 {
        reasons::alone(candidate, calls)
    } else if nameless as f64 > margin * calls as f64 {
        reasons::nameless(candidate, nameless)
    } else if let Some(lead) = &suspect {
        reasons::too_early(candidate, lead.symptom(), &counts_of(lead))
    } else if let Some(open) = general.clone().find(|sought| within(sought) == Some(false)) {
        let unit = if has_calls { Unit::Calls } else { Unit::Sessions };
        let side = |call: &Call| {
            trial.side(&call.row).filter(|_| call.index as usize >= trial.first).map(usize::from)
        };
        let rates =
            Counter { history, unit, hits_of: Some((open, &[])) }.rates(2, Grain::Cells, side);
        reasons::too_early(
            candidate,
            open.symptom,
            &reasons::counts(open.symptom, unit, [rates[1], rates[0]]),
        )
    } else {
        let (tested, untested): (Vec<_>, Vec<_>) =
            general.partition(|sought| within(sought).is_some());
        let reason =
            reasons::no_worse(candidate, [calls, other_calls], margins, [&tested, &untested]);
        let mut tested: Vec<_> = tested.iter().map(|sought| sought.symptom.name).collect();
        tested.dedup();
        return Gate { tested, ..answer(Answer::NoWorse, reason) };
    };
    answer(Answer::TooEarly, why_too_early)
}

/// A canary may have one call in a hundred, so each side is sampled by itself.
fn sample_of_both_sides(history: &History<'_>, trial: &Candidate<'_>) -> Vec<Call> {
    let mut sample = Vec::new();
    for side in [true, false] {
        let indexes = trial.first as u32..history.data.rows.len() as u32;
        let indexes: Vec<_> =
            indexes.filter(|&index| trial.side(history.row(index)) == Some(side)).collect();
        sample.extend(sample::draw(
            history.names(),
            indexes.iter().map(|&index| history.call(index)),
        ));
    }
    sample.sort_by_key(|call| call.index);
    sample
}

/// What stops the candidate, or else the strongest lead.
fn worst<'a>(search: &Search<'a>, traits: &[Trait<'a>]) -> Option<Explanation<'a>> {
    let all: Vec<_> = traits.par_iter().filter_map(|it| on_trial(search, it)).flatten().collect();
    let stopping =
        all.iter().filter(|found| found.stops_a_release()).min_by_key(|found| found.rank());
    // Among all the callers and arguments, some slice always looks a little worse.
    let is_plain =
        |found: &&Explanation<'_>| found.terms[1..].iter().all(|it| it.is(search, &AxisKind::Tool));
    let leads = all.iter().filter(|found| found.is_proved() || is_plain(found));
    stopping.or(leads.max_by(|a, b| a.strength.total_cmp(&b.strength))).cloned()
}

/// It must also show in the rows up to `whole_until`, or good replicas would speak for one that is behind.
/// `None` for what applies to few of the calls. That is not waited for, and counts only if it looks bad.
fn is_within(
    search: &Search<'_>,
    trial: &Candidate<'_>,
    sought: &Trait<'_>,
    margin: f64,
    whole_until: Option<usize>,
) -> Option<bool> {
    let mut observations = search.observe_all_tools(sought, &[]);
    // A tool that the candidate has mended must not make up for one that it has broken.
    let are_better = Sided::by(search, &observations, |call| trial.side(&call.row)).are_better();
    let mended = observations.iter_mut().filter(|seen| are_better[seen.call.tool as usize]);
    mended.for_each(Observation::make_a_miss);
    let is_rare = sought.errors.is_none() && 2 * observations.len() < search.counted_calls();
    let (factor, least_points) = sought.prior.pass;
    let holds_until = |last: Option<usize>| {
        let seen = observations
            .iter()
            .filter(|seen| last.is_none_or(|last| seen.call.index as usize <= last));
        let calls = seen.filter(|seen| seen.is_hit || seen.call.row.is_counted());
        let sided = Sided::by(search, calls, |call| trial.side(&call.row));
        of_margin(&sided.like_calls(), factor, margin.max(least_points)) >= PASS
    };
    (!is_rare).then(|| [None, whole_until].into_iter().all(holds_until))
}
