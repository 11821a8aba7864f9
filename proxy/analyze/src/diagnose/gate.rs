//! Whether one version, build or instance is worse than those that run beside it.
//!
//! It asks that of each of `diagnose`'s symptoms, with tests that may be repeated after every call.

mod sequential;
mod sides;

use foldhash::HashMap;
use mcpblame_record::{Side, Text, Timestamp};
use serde::Serialize;

use super::axes::{Axis, Facet, Family, Kind, Value};
use super::contracts::Contracts;
use super::diagnosis::SymptomKind;
use super::history::History;
use super::remainder::Remainder;
use super::signs::Sign;
use super::stats::Table;
use super::symptom::{self, Symptom, Test};
use super::terms::Term;
use super::text::gate as text;
use super::typical::{self, median};
use super::{Options, vetting};
use crate::coverage::{Candidate, Coverage, Reading};
use crate::dataset::{Dataset, Row, Span};
use sequential::{
    Block, Pairing, RELATIVE_MARGIN, evidence_of_no_worse, evidence_of_worse, ln_mean,
};

/// The chances of stopping a candidate that is no worse, and of passing one that is past the margin.
const FALSE_STOPS: f64 = 0.01;
const FALSE_PASSES: f64 = 0.05;
/// While some symptom has this much evidence against the candidate, it does not pass.
const SUSPICION: f64 = 20.0;
/// Slow or large is what a tool's median is. A harmless release still moves some calls over that line.
const MEASURE_MARGIN: f64 = 0.25;
/// An agent tries again after an error. A longer string of them is an outage, and counts again.
const MAX_RETRIES: u8 = 4;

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
    /// A rate may be `factor` times the others', and `points` more.
    pub margin: Margin,
    pub symptom: Option<SymptomKind>,
    pub tools: Vec<Text>,
    pub error: Option<Text>,
    pub coverage: Coverage,
}

#[derive(Clone, Copy, Serialize)]
pub struct Margin {
    pub factor: f64,
    pub points: f64,
}

impl Gate {
    /// `margin` is a share of the calls.
    pub fn undecided(verdict: Answer, reason: String, candidate: &str, margin: f64) -> Self {
        let (server, calls, other_calls, last_call, symptom, tools, error, coverage) =
            Default::default();
        let (candidate, margin) =
            (candidate.into(), Margin { factor: RELATIVE_MARGIN, points: 100.0 * margin });
        Self {
            verdict,
            reason,
            server,
            candidate,
            calls,
            other_calls,
            last_call,
            margin,
            symptom,
            tools,
            error,
            coverage,
        }
    }
}

/// The error says why the candidate names no one thing in the logs.
pub fn gate(
    mut datasets: Vec<Dataset>,
    candidate: &str,
    margin: f64,
    options: &Options,
) -> Result<Gate, String> {
    if !datasets.iter().any(|it| sides::has_candidate(it, candidate)) {
        return Err(text::unknown_candidate(candidate, sides::names(&datasets)));
    }
    datasets.retain(|it| sides::has_candidate(it, candidate));
    // Beside the server, errors too have a build.
    datasets.sort_by_key(|it| (it.server.clone(), it.side != Side::Server.word()));
    datasets.dedup_by_key(|it| it.server.clone());
    if datasets.len() > 1 {
        return Err(text::ambiguous_candidate(
            candidate,
            datasets.iter().map(|it| it.server.as_ref()),
        ));
    }
    Ok(Trial::new(History::new(datasets.remove(0), options), candidate).judge(
        candidate,
        margin,
        &options.reading,
    ))
}

/// One symptom's evidence.
struct Weighed {
    symptom: Symptom,
    blocks: Vec<Block>,
    /// The logarithm of the evidence that it is worse, and the tools that give most of that.
    against: f64,
    tools: Vec<u32>,
}

struct Trial {
    history: History,
    sides: Vec<Option<bool>>,
    /// The candidate, for the parts that are shared with `diagnose`.
    term: Term,
    /// The place of its first row.
    first: u32,
}

impl Trial {
    fn new(mut history: History, candidate: &str) -> Self {
        let sides = sides::of_sources(&history.data, &history.sightings, candidate);
        let is_other = |row: &Row| sides[row.source as usize] == Some(false);
        history.typical = typical::of_tools(
            &history.data,
            &history.tools.of_request,
            history.typical.len(),
            is_other,
        );
        let members = |side| (0..).zip(&sides).filter(|it| *it.1 == side).map(|it| it.0).collect();
        let value = |side| Value {
            text: None,
            members: members(side),
            seen: Span::default(),
            package: None,
        };
        history.axes.push(Axis {
            dimension: Text::default(),
            family: Family::Build,
            kind: Kind::Replica,
            facet: Facet::Source,
            values: vec![value(Some(true)), value(Some(false))],
            unknown: members(None),
        });
        let first =
            history.places().find(|&it| sides[history.row(it).source as usize] == Some(true));
        Self {
            term: Term::one(history.axes.len() - 1, 0),
            first: first.unwrap_or(u32::MAX),
            history,
            sides,
        }
    }

    /// Each row since the candidate's first, with its side.
    fn rows(&self) -> impl Iterator<Item = (u32, Option<bool>)> + Clone {
        let places = self.first..self.history.places().end;
        places.map(|place| (place, self.sides[self.history.row(place).source as usize]))
    }

    fn judge(&self, candidate: &str, margin: f64, reading: &Reading) -> Gate {
        let history = &self.history;
        let of_side = |side| self.rows().filter(move |it| it.1 == side).map(|it| history.row(it.0));
        // A session stands in for its calls only in a log that has none.
        let has_calls = history.data.rows.iter().any(|row| !row.is_session());
        let is_judged =
            |row: &&Row| row.is_counted() && (!has_calls || !row.is_session() || row.failed);
        let [calls, other_calls] =
            [true, false].map(|it| of_side(Some(it)).filter(is_judged).count() as u64);
        let on_trial =
            Candidate { name: candidate, sides: &self.sides, first: self.first as usize, margin };
        let coverage = Coverage::new(&history.data, reading, Some(&on_trial), &[]);
        let answer = |verdict, reason| Gate {
            server: history.data.server.clone(),
            calls,
            other_calls,
            last_call: of_side(Some(true)).filter_map(|it| it.time.get()).last(),
            coverage: coverage.clone(),
            ..Gate::undecided(verdict, reason, candidate, margin)
        };
        let blind = coverage
            .blind_spot()
            .map(|it| answer(Answer::Unknown, text::blind(candidate, &it.message)));
        if other_calls == 0 {
            return blind
                .unwrap_or_else(|| answer(Answer::TooEarly, text::alone(candidate, calls)));
        }
        let all: Vec<_> = symptom::all(history, &Contracts::new(history))
            .into_iter()
            .map(|it| self.weigh(it))
            .collect();
        let shares: f64 = all.iter().map(|it| it.symptom.share).sum();
        let excess = |it: &&Weighed| it.against + (FALSE_STOPS * it.symptom.share / shares).ln();
        if let Some(worst) =
            all.iter().max_by(|a, b| excess(a).total_cmp(&excess(b))).filter(|it| excess(it) >= 0.0)
        {
            let (symptom, error) = (worst.symptom.kind, self.new_error(&worst.symptom));
            let tools: Vec<_> =
                worst.tools.iter().filter_map(|&it| history.tools.names[it].clone()).collect();
            let table = self.table(&worst.symptom, |tool| worst.tools.contains(&tool));
            let reason = text::worse(candidate, symptom, &tools, table, error.as_deref());
            return Gate { symptom: Some(symptom), tools, error, ..answer(Answer::Worse, reason) };
        }
        if let Some(blind) = blind {
            return blind;
        }
        let nameless = of_side(None).filter(|it| it.failed && it.is_counted()).count() as u64;
        if nameless as f64 > margin * calls as f64 {
            return answer(Answer::TooEarly, text::nameless(candidate, nameless));
        }
        // Every call that was not seen may have gone badly.
        let unseen = coverage.unseen_calls as f64 / calls.max(1) as f64;
        match self.open_question(&all, (margin - unseen).max(0.0), coverage.whole_until) {
            Some(open) => {
                let table = self.table(&open.symptom, |_| true);
                answer(Answer::TooEarly, text::too_early(candidate, open.symptom.kind, table))
            }
            None => answer(
                Answer::NoWorse,
                text::no_worse(candidate, [calls, other_calls], RELATIVE_MARGIN, margin),
            ),
        }
    }

    /// A symptom for which the candidate is not yet shown to be within the margin. That must also
    /// show in the rows up to `whole_until`, or its good replicas would speak for one that is behind.
    fn open_question<'a>(
        &self,
        all: &'a [Weighed],
        margin: f64,
        whole_until: Option<usize>,
    ) -> Option<&'a Weighed> {
        let errors = all.iter().find(|it| it.symptom.is_any_error)?;
        let is_open = |it: &&Weighed| {
            let points = if it.symptom.is_measure() { margin.max(MEASURE_MARGIN) } else { margin };
            let whole =
                it.blocks.partition_point(|block| whole_until.is_none_or(|it| block.row <= it));
            [&it.blocks[..], &it.blocks[..whole]]
                .iter()
                .any(|blocks| evidence_of_no_worse(blocks, points) < -FALSE_PASSES.ln())
        };
        // The others show in too few of the calls to wait for, and count only if they look bad.
        let is_general = |it: &&Weighed| {
            matches!(
                it.symptom.test,
                Test::Hang | Test::Empty | Test::Slow | Test::Larger | Test::Smaller
            ) && 2 * it.blocks.len() >= errors.blocks.len()
        };
        let suspect = all.iter().find(|it| it.against >= SUSPICION.ln());
        suspect.or_else(|| [errors].into_iter().chain(all.iter().filter(is_general)).find(is_open))
    }

    /// New words for an old error are no regression. So where other errors have become rare, all of
    /// them together must look bad too.
    fn weigh(&self, symptom: Symptom) -> Weighed {
        let own = self.weigh_alone(symptom);
        let (remainder, terms) = (Remainder::new(&self.history), std::slice::from_ref(&self.term));
        let is_suspect = |it: &Weighed| it.against >= SUSPICION.ln();
        let both = is_suspect(&own)
            .then(|| vetting::with_vanished_errors(&remainder, &own.symptom, terms));
        match both.flatten().map(|it| self.weigh_alone(it)) {
            Some(both) if !is_suspect(&both) => Weighed { against: both.against, ..own },
            _ => own,
        }
    }

    fn weigh_alone(&self, symptom: Symptom) -> Weighed {
        let blocks = self.blocks(&symptom);
        let mut tools: Vec<_> = blocks.iter().map(|it| it.tool).collect();
        tools.sort_unstable();
        tools.dedup();
        let of_tool = |tool| evidence_of_worse(blocks.iter().filter(|it| it.tool == tool));
        let mut each: Vec<_> = tools.iter().map(|&tool| (of_tool(tool), tool)).collect();
        let by_tool = if each.is_empty() { 0.0 } else { ln_mean(each.iter().map(|it| it.0)) };
        let against = ln_mean([evidence_of_worse(blocks.iter()), by_tool].into_iter());
        each.sort_by(|a, b| b.0.total_cmp(&a.0));
        let tools =
            each.iter().take_while(|it| it.0 > 0.0 && it.0 >= each[0].0 / 10.0).map(|it| it.1);
        let tools: Vec<_> =
            tools.filter(|&tool| !symptom.is_measure() || self.has_moved(&symptom, tool)).collect();
        // Many tools that have each moved a little are no case against one that seems to have moved far.
        let of_tools = evidence_of_worse(blocks.iter().filter(|it| tools.contains(&it.tool)));
        Weighed { against: against.min(of_tools), symptom, blocks, tools }
    }

    fn blocks(&self, symptom: &Symptom) -> Vec<Block> {
        let history = &self.history;
        let (mut pairings, mut blocks) =
            (vec![Pairing::default(); history.typical.len()], Vec::new());
        let mut runs = HashMap::<_, u8>::default();
        for (place, side) in self.rows() {
            let Some((is_candidate, is_hit)) = side.zip(symptom.shows(history, place)) else {
                continue;
            };
            let tool = history.tool(place);
            // An agent tries a failed call again. And all of a session's replies are as large as its data.
            let is_size = symptom.kind == SymptomKind::Size;
            let run = (history.unit(place), (!is_size).then_some(tool), is_candidate);
            if !is_hit && !is_size && !runs.is_empty() {
                runs.remove(&run);
            } else if is_hit && (is_size || symptom.mildness() == 0) {
                let count = runs.entry(run).or_default();
                if std::mem::replace(count, (*count + 1) % (MAX_RETRIES + 1)) > 0 {
                    continue;
                }
            }
            blocks.extend(pairings[tool as usize].add(place as usize, tool, is_candidate, is_hit));
        }
        blocks
    }

    /// Whether the tool's median has moved as far as a single call must.
    fn has_moved(&self, symptom: &Symptom, tool: u32) -> bool {
        let history = &self.history;
        let is_slow = symptom.kind == SymptomKind::Slow;
        let [own, others] = [true, false].map(|side| {
            let rows = self.rows().filter(|it| it.1 == Some(side) && history.tool(it.0) == tool);
            let rows =
                rows.filter(|it| history.sign(it.0) == Sign::Good).map(|it| history.row(it.0));
            median(rows.map(|it| if is_slow { it.duration_ms } else { it.response_bytes }))
        });
        typical::are_far_apart([own, others], is_slow)
    }

    /// Calls that failed in another way count among those without the symptom.
    fn table(&self, symptom: &Symptom, has_tool: impl Fn(u32) -> bool) -> Table {
        let (history, mut table) = (&self.history, Table::default());
        for (place, side) in self.rows().filter(|it| has_tool(history.tool(it.0))) {
            let is_other_error =
                matches!((&symptom.test, history.sign(place)), (Test::Errors(_), Sign::Error(_)));
            let shown = symptom.shows(history, place).or(is_other_error.then_some(false));
            side.zip(shown)
                .into_iter()
                .for_each(|(is_candidate, is_hit)| table.add(is_candidate, is_hit, 1));
        }
        table
    }

    /// The signature of which the candidate has most beyond its share.
    fn new_error(&self, symptom: &Symptom) -> Option<Text> {
        let history = &self.history;
        let [own, others] =
            [true, false].map(|side| self.rows().filter(|it| it.1 == Some(side)).count() as f64);
        let mut excess = vec![0.0; history.signs.signatures.len()];
        for (place, side) in self.rows().filter(|it| symptom.is_hit(history, it.0)) {
            if let (Sign::Error(number), Some(is_candidate)) = (history.sign(place), side) {
                excess[number as usize] += if is_candidate { 1.0 } else { -own / others };
            }
        }
        let (number, _) =
            (0..).zip(excess).filter(|it| it.1 > 0.0).max_by(|a, b| a.1.total_cmp(&b.1))?;
        Some(history.signs.signatures[number].text.clone())
    }
}
