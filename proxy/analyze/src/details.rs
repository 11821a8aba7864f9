//! What lies around one explanation, counted exactly: its hits, its error, its releases and its contracts.

mod contracts;
pub(crate) mod dependencies;
pub(crate) mod drift;
pub(crate) mod forms;
mod impact;

use std::collections::BTreeMap;

use mcpblame_contract::diff::Rule;
use mcpblame_record::micros::MINUTE;
use mcpblame_record::{ErrorClass, Text};
use serde::{Serialize, Serializer};

use crate::counts::{Counter, Rate, Unit};
use crate::dataset::Span;
use crate::distribution::Distribution;
use crate::history::{Grain, History};
use crate::ranking::most_common;
use crate::rollout::Rollout;
use crate::search::axes::{AxisKind, AxisValue, Family};
use crate::search::terms::{Comparison, Term};
use crate::search::timing::CauseStatus;
use crate::search::{Explanation, Search};
use crate::summary::{Call, Cell, ContractChange, Pair, Signature, ToolLists};
use crate::traits::Symptom;
use crate::wording::sounds_offline;
pub(crate) use contracts::all_changes;
pub use dependencies::DependencyChange;
use dependencies::Moved;
use drift::Drift;
pub use forms::FormChange;
use impact::Hits;
pub use impact::Impact;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Fleet,
    Cutover,
    Data,
    Tenant,
    Client,
    Time,
    Uniform,
    Undetermined,
    Healthy,
}

impl Verdict {
    #[rustfmt::skip]
    pub const WORDS: [&str; 9] =
        ["fleet", "cutover", "data", "tenant", "client", "time", "uniform", "undetermined", "healthy"];

    pub(crate) fn of(search: &Search<'_>, first: &Term, rollout: Rollout) -> Self {
        match first.family(search) {
            Family::Build if first.is(search, &AxisKind::Release) && rollout.is_cutover => {
                Self::Cutover
            }
            Family::Build => Self::Fleet,
            Family::Client => Self::Client,
            Family::Tenant => Self::Tenant,
            Family::Time => Self::Time,
            Family::Data => Self::Data,
        }
    }

    pub fn word(self) -> &'static str {
        Self::WORDS[self as usize]
    }
}

impl Serialize for Verdict {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(self.word())
    }
}

/// One tool's calls on one side of a cause.
#[derive(Clone, Default)]
pub(crate) struct ToolCounts {
    pub(crate) calls: u64,
    pub(crate) hits: u64,
    /// Those that are no hits, and failed all the same.
    pub(crate) other_failures: u64,
    measured: Distribution,
}

impl From<Rate> for ToolCounts {
    fn from(rate: Rate) -> Self {
        Self { calls: rate.total, hits: rate.failed, ..Self::default() }
    }
}

impl ToolCounts {
    pub(crate) fn percentile(&self, percent: usize) -> f32 {
        let rank = self.measured.count * percent as u64 / 100;
        self.measured.clone().at_rank(rank).map_or(f32::NAN, |value| value as f32)
    }
}

pub(crate) struct CauseDetails<'a> {
    pub(crate) cause: Explanation<'a>,
    pub(crate) verdict: Verdict,
    pub(crate) unit: Unit,
    /// In the period, and of its tools.
    pub(crate) hits: Vec<Cell<'a>>,
    /// For each of its tools: outside the slice, and inside it.
    pub(crate) counts: BTreeMap<u32, [ToolCounts; 2]>,
    pub(crate) last_session: Option<&'a Text>,
    pub(crate) impact: Impact,
    /// The one that has grown most, and whether it occurs nowhere else.
    pub(crate) error: Option<(&'a Signature, bool)>,
    pub(crate) moved: Option<Moved<'a>>,
    pub(crate) drift: Option<Drift>,
    pub(crate) pair: Option<Pair>,
    /// `None` unless both lists of the pair are in the logs.
    pub(crate) changes: Option<Vec<ContractChange>>,
}

impl<'a> CauseDetails<'a> {
    pub(crate) fn new(
        history: &'a History<'a>,
        search: &Search<'a>,
        tool_lists: &ToolLists<'a>,
        mut cause: Explanation<'a>,
    ) -> Self {
        let (comparison, sought) = (Comparison::new(search, &cause.terms), &cause.symptom_trait);
        let names = history.names();
        let mut counts = vec![None::<[ToolCounts; 2]>; names.tools.len()];
        cause.tools.iter().for_each(|&tool| counts[tool as usize] = Some(Default::default()));
        let (mut hits, mut errors) = (Hits::new(history), vec![[0.0; 2]; names.signatures.len()]);
        // The durations of its worst tool within it, in the order of time.
        let mut course = Vec::new();
        let count = |call: &Call| {
            let Some(own) = &mut counts[call.tool as usize] else { return };
            let side = comparison
                .side(&call.row)
                .filter(|is_inside| !(*is_inside && call.row.is_baseline));
            let Some(side) = side.map(usize::from) else { return };
            let (own, shown, count) = (&mut own[side], sought.shows(call), u64::from(call.count));
            own.calls += count
                * u64::from(shown.is_some() || (call.row.is_counted() && !sought.is_of_sessions));
            own.hits += count * u64::from(shown == Some(true));
            own.other_failures +=
                count * u64::from(shown.is_none() && call.row.failed && call.row.is_counted());
            if let Some(measure) = sought.symptom.measure.filter(|_| shown.is_some()) {
                let value = (measure.of)(&call.row);
                match call.is_row() {
                    true if count > 0 => own.measured.add(value.into()),
                    true => {}
                    false => own.measured.add_roughly(value.into()),
                }
                course.extend(
                    (call.is_row() && side == 1 && call.tool == cause.tools[0]).then_some(value),
                );
            }
            if shown == Some(true) {
                if let Some(signature) = call.outcome.signature() {
                    errors[signature as usize][side] += count as f64;
                }
                if side == 1 {
                    hits.add(history, call);
                }
            }
        };
        let mut is_own = vec![false; names.tools.len()];
        cause.tools.iter().for_each(|&tool| is_own[tool as usize] = true);
        let is_wanted =
            |call: &Call| is_own[call.tool as usize] && call.index >= search.first_row();
        history.for_each_call(cause.grain(search).max(Grain::Calls), is_wanted, count);
        let counts: BTreeMap<_, _> =
            (0..).zip(counts).filter_map(|(tool, own)| Some((tool, own?))).collect();

        let last = hits.rows.last();
        let last_session =
            last.and_then(|call| history.data.sessions[call.row.session as usize].id.as_ref());
        let impact = Impact::new(history, search, &cause, &hits);
        let drift = last.and_then(|last| drift::find(history, &cause, &course, last));
        if drift.is_some_and(|drift| drift.may_return) && cause.timing.status == CauseStatus::Ended
        {
            cause.timing.status = CauseStatus::Unclear;
        }
        let hits = hits.cells.finish();

        // The sample may lack its very first and last hits.
        let seen = Span::covering(hits.iter().map(|cell| cell.seen));
        cause.timing.last_hit = seen.last().or(cause.timing.last_hit);
        if let Some((window, times)) = cause.terms.iter_mut().find(|it| it.is_window()).zip(seen.0)
        {
            *window = Term::Window(times);
            cause.timing.onset = cause.timing.onset.min(seen.first());
        }
        let [outside, inside] =
            [0, 1].map(|side| counts.values().map(|it| it[side].calls).sum::<u64>() as f64);
        let growth = |[usual, now]: &[f64; 2]| now - usual * inside / outside.max(1.0);
        let grown = (0..).zip(&errors).filter(|(_, own)| own[1] > 0.0);
        let grown =
            grown.reduce(|best, own| if growth(own.1) > growth(best.1) { own } else { best });
        let is_release = cause.terms[0].is(search, &AxisKind::Release);
        let can_be_new = !cause.is_standing && (cause.timing.onset.is_some() || is_release);

        let family = cause.family(search);
        let is_of_peers = matches!(family, Family::Build | Family::Client);
        let pair =
            is_of_peers.then(|| contracts::behind(search, tool_lists, &cause, &hits)).flatten();
        Self {
            verdict: Verdict::of(search, &cause.terms[0], cause.timing.rollout),
            unit: Unit::of(history, hits.iter().copied()),
            error: grown
                .map(|(it, own)| (&history.names().signatures[it], own[0] == 0.0 && can_be_new)),
            changes: pair.as_ref().and_then(|pair| tool_lists.joined(pair, &hits)),
            moved: is_release
                .then(|| dependencies::moved(history, search, &cause, &hits))
                .flatten(),
            cause,
            hits,
            counts,
            last_session,
            impact,
            drift,
            pair,
        }
    }

    pub(crate) fn symptom(&self) -> &'static Symptom {
        self.cause.symptom_trait.symptom
    }

    pub(crate) fn has_ended(&self) -> bool {
        matches!(self.cause.timing.status, CauseStatus::Ended | CauseStatus::Untried)
    }

    pub(crate) fn counter<'c>(&'c self, history: &'c History<'a>) -> Counter<'c, 'a> {
        Counter {
            history,
            unit: self.unit,
            hits_of: Some((&self.cause.symptom_trait, &self.cause.tools)),
        }
    }

    /// In the slice, and outside it. Calls are those of its tools.
    pub(crate) fn rates(&self, history: &History<'a>, search: &Search<'_>) -> [Rate; 2] {
        if self.unit == Unit::Calls {
            let sum = |side: usize, pick: fn(&ToolCounts) -> u64| {
                self.counts.values().map(|it| pick(&it[side])).sum()
            };
            return [1, 0].map(|side| Rate {
                failed: sum(side, |it| it.hits),
                total: sum(side, |it| it.calls),
                ..Rate::default()
            });
        }
        let comparison = Comparison::new(search, &self.cause.terms);
        let rates = self.counter(history).rates(2, self.cause.grain(search), |call| {
            let side = comparison
                .side(&call.row)
                .filter(|is_inside| !(*is_inside && call.row.is_baseline));
            side.filter(|_| call.index >= search.first_row()).map(usize::from)
        });
        [rates[1], rates[0]]
    }

    /// The tools that it hit. Methods such as `initialize` are left out.
    pub(crate) fn tool_names(&self, history: &History<'_>) -> Vec<Text> {
        let is_tool =
            |tool: &&u32| self.hits.iter().any(|it| it.tool == **tool && it.request.is_work);
        let names = self
            .cause
            .tools
            .iter()
            .filter(is_tool)
            .filter_map(|it| history.names().tools[*it].clone());
        let removed = &self.cause.symptom_trait.removed;
        if removed.is_empty() { names.collect() } else { removed.clone() }
    }

    /// Where it names a release of the server or of a client: when that ran, and the other releases.
    pub(crate) fn releases<'s>(
        &self,
        search: &'s Search<'_>,
    ) -> Option<(Span, Vec<&'s AxisValue>)> {
        let first = &self.cause.terms[0];
        let axis = first
            .axis(search)
            .filter(|axis| matches!(axis.kind, AxisKind::Release | AxisKind::ClientRelease))?;
        let timed = (0..).zip(&axis.values).filter(|(_, value)| value.seen.0.is_some());
        let (own, others): (Vec<_>, Vec<_>) =
            timed.partition(|(number, _)| first.values().contains(number));
        let seen = Span::covering(own.into_iter().map(|(_, value)| value.seen));
        seen.0.map(|_| (seen, others.into_iter().map(|(_, value)| value).collect()))
    }

    /// The last other release to have come before it.
    pub(crate) fn release_before<'s>(&self, search: &'s Search<'_>) -> Option<&'s AxisValue> {
        let (seen, others) = self.releases(search)?;
        let has_window = self.cause.terms.iter().any(Term::is_window);
        let came = seen.first().max(self.cause.timing.onset.filter(|_| !has_window));
        others.into_iter().filter(|it| it.seen.first() < came).max_by_key(|it| it.seen.first())
    }

    /// An old release that cannot start beside today's packages needs its own back too.
    pub(crate) fn blamed_dependencies(&self) -> Option<&Moved<'a>> {
        let moved = self.moved.as_ref();
        moved.filter(|moved| {
            moved.is_same_release || (self.symptom().is_of_starts() && moved.changes[0].likely)
        })
    }

    /// Whether it is best told as builds or callers side by side, and not as a change at one moment.
    pub(crate) fn is_split(&self, search: &Search<'_>) -> bool {
        let is_of_builds = self.verdict == Verdict::Fleet && self.releases(search).is_some();
        self.cause.timing.onset.is_none()
            || self.cause.is_standing
            || (is_of_builds && !self.cause.terms.iter().any(Term::is_window))
    }

    /// Whether its hits are all on replicas that took the place of others as it began.
    pub(crate) fn came_with_new_replicas(&self, search: &Search<'_>) -> bool {
        /// Old replicas may go on answering for this long after the first new one.
        const MAX_ROLLOUT_MICROS: i64 = 10 * MINUTE;
        let replicas = search.axes.iter().find(|axis| axis.kind == AxisKind::Replica);
        let Some((last_good, axis)) = self.cause.timing.last_good.zip(replicas) else {
            return false;
        };
        let is_new =
            |it: &AxisValue| it.seen.first() >= Some(last_good.plus_micros(-MAX_ROLLOUT_MICROS));
        let has_hits =
            |it: &AxisValue| self.hits.iter().any(|hit| it.members.contains(&hit.row.source));
        !axis.values.iter().all(is_new) && axis.values.iter().all(|it| is_new(it) || !has_hits(it))
    }

    /// The commonest wording of its error.
    pub(crate) fn example(&self, history: &History<'_>) -> Option<&'a Text> {
        let signature = self.error?.0;
        let own = self
            .hits
            .iter()
            .filter(|cell| history.names().signature(cell.outcome) == Some(signature));
        most_common(own.filter_map(|cell| Some((cell.ending.message.as_ref()?, cell.count))))
            .map(|it| it.0)
    }

    pub(crate) fn count(&self, is_so: impl Fn(&Cell<'_>) -> bool) -> u64 {
        self.hits.iter().filter(|cell| is_so(cell)).map(|cell| cell.count).sum()
    }

    pub(crate) fn is_mostly(&self, class: ErrorClass) -> bool {
        2 * self.count(|cell| cell.ending.class == Some(class)) > self.count(|_| true)
    }

    /// A laptop is offline now and then, so one session that reached no host says little of a server.
    pub(crate) fn may_have_been_offline(&self, history: &History<'_>) -> bool {
        let offline = self.count(|cell| cell.ending.message.as_deref().is_some_and(sounds_offline));
        history.names().is_of_one_machine
            && self.impact.sessions <= 1
            && 2 * offline > self.count(|_| true)
    }

    /// The changes of contract that account for its hits, the one for most first.
    pub(crate) fn culprits(&self) -> impl Iterator<Item = &ContractChange> + Clone {
        self.changes.iter().flatten().filter(|ContractChange { change, failed_calls, .. }| {
            let own = &self.cause.symptom_trait;
            let is_sent = |hit: &Cell<'_>| {
                hit.request.tool.as_deref() == Some(&change.name)
                    && change.hits(&hit.request.arguments) != Some(false)
            };
            match change.rule {
                Rule::ToolRemoved if own.removed.iter().any(|tool| *tool == change.name) => true,
                Rule::ParameterIgnored if own.is_by_contract && own.symptom.mildness > 0 => {
                    self.hits.iter().any(is_sent)
                }
                _ => *failed_calls > 0,
            }
        })
    }

    pub(crate) fn is_same_contract(&self) -> bool {
        self.pair.as_ref().is_some_and(|(old, new)| old == new)
            || self.changes.as_ref().is_some_and(Vec::is_empty)
    }
}
