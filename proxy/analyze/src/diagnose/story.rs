//! What lies around one explanation: its hits, its error, its rollout and its contracts.

use std::collections::BTreeMap;

use mcpblame_contract::diff::Rule;
use mcpblame_record::{ErrorClass, Text};

use super::Context;
use super::axes::{Family, Kind, Value};
use super::batches::Batch;
use super::contracts::{Contracts, Pair};
use super::count::{Counter, Selector, unit_of};
use super::dependencies::{self, Moved};
use super::diagnosis::{ContractChange, Rate, SymptomKind, Unit, Verdict};
use super::explanation::Explanation;
use super::history::History;
use super::ranking::most_common;
use super::remainder::Remainder;
use super::rollout::Rollout;
use super::signs::{Sign, Signature};
use super::symptom::Test;
use super::terms::{Comparison, Term};
use crate::wording::sounds_offline;

/// Old replicas may go on answering for this long after the first new one.
const MAX_ROLLOUT_MICROS: i64 = 600_000_000;

pub(super) struct Story<'a> {
    pub(super) cause: &'a Explanation,
    pub(super) verdict: Verdict,
    pub(super) unit: Unit,
    /// In the period, and of its tools.
    pub(super) hits: Vec<Batch<'a>>,
    pub(super) last_session: Option<&'a Text>,
    /// The one that has grown most, and whether it occurs nowhere else.
    pub(super) error: Option<(&'a Signature, bool)>,
    pub(super) rollout: Option<Rollout<'a>>,
    pub(super) moved: Option<Moved<'a>>,
    pub(super) pair: Option<Pair>,
    /// `None` unless both lists of the pair are in the logs.
    pub(super) changes: Option<Vec<ContractChange>>,
}

impl<'a> Story<'a> {
    pub(super) fn new(
        history: &'a History,
        contracts: &Contracts<'_>,
        cause: &'a Explanation,
    ) -> Self {
        let hits = cause.hits(history).filter(|&it| cause.tools.contains(&history.tool(it)));
        let mut last = None;
        let hits = history.batched(hits.map(|it| *last.insert(it)));
        let family = cause.family(history);
        let pair = matches!(family, Family::Build | Family::Client)
            .then(|| contracts.behind(cause, &hits))
            .flatten();
        let rollout = Rollout::new(
            history,
            &cause.terms[0],
            cause.timing.onset.filter(|_| !cause.terms.iter().any(Term::is_window)),
        );
        Self {
            cause,
            verdict: match family {
                Family::Build if rollout.as_ref().is_some_and(|it| it.is_cutover) => {
                    Verdict::Cutover
                }
                Family::Build => Verdict::Fleet,
                Family::Client => Verdict::Client,
                Family::Tenant => Verdict::Tenant,
                Family::Time => Verdict::Time,
                Family::Data => Verdict::Data,
            },
            unit: unit_of(history, hits.iter().copied()),
            last_session: last
                .and_then(|it| history.data.sessions[history.row(it).session as usize].id.as_ref()),
            error: grown_error(history, cause),
            changes: pair.as_ref().and_then(|pair| contracts.joined(pair, &hits)),
            moved: cause.terms[0]
                .is(history, &Kind::Release)
                .then(|| dependencies::moved(history, cause, &hits))
                .flatten(),
            hits,
            rollout,
            pair,
        }
    }

    pub(super) fn kind(&self) -> SymptomKind {
        self.cause.symptom.kind
    }

    /// The tools that it hit. Methods such as `initialize` are left out.
    pub(super) fn tool_names(&self, history: &History) -> Vec<Text> {
        if let Test::Gone { tools, .. } = &self.cause.symptom.test {
            return tools.iter().map(Into::into).collect();
        }
        let is_tool = |name: &&Text| {
            self.hits.iter().any(|it| it.request.is_work && it.request.name() == Some(*name))
        };
        let names = self.cause.tools.iter().filter_map(|&it| history.tools.names[it].as_ref());
        names.filter(is_tool).cloned().collect()
    }

    /// For each set of tools, the symptom's rate in the slice and outside it. `None` is all of them.
    pub(super) fn rates<'t>(
        &self,
        history: &History,
        tool_sets: impl IntoIterator<Item = Option<&'t [u32]>>,
    ) -> Vec<[Rate; 2]> {
        let selectors = tool_sets.into_iter().flat_map(|tools| {
            let all = Comparison::new(history, &self.cause.terms);
            let Comparison { inside, both } =
                tools.into_iter().fold(all, |all, tools| all.only_tools(history, tools));
            [inside.clone().in_period().into(), Selector(both, vec![inside])]
        });
        let counter = Counter { history, unit: self.unit, cause: Some(self.cause) };
        counter.rates(&Vec::from_iter(selectors)).as_chunks().0.to_vec()
    }

    /// An old release that cannot start beside today's packages needs its own back too.
    pub(super) fn blamed_dependencies(&self) -> Option<&Moved<'a>> {
        self.moved.as_ref().filter(|it| {
            it.is_same_release || (self.kind() == SymptomKind::Start && it.changes[0].likely)
        })
    }

    /// Whether it is best told as builds or callers side by side, and not as a change at one moment.
    pub(super) fn is_split(&self) -> bool {
        let is_of_builds = self.verdict == Verdict::Fleet && self.rollout.is_some();
        self.cause.timing.onset.is_none()
            || self.cause.is_standing
            || (is_of_builds && !self.cause.terms.iter().any(Term::is_window))
    }

    /// Whether its hits are all on replicas that took the place of others as it began.
    pub(super) fn came_with_new_replicas(&self, history: &History) -> bool {
        let (Some(last_good), Some(axis)) =
            (self.cause.timing.last_good, history.axes.iter().find(|it| it.kind == Kind::Replica))
        else {
            return false;
        };
        let is_new =
            |it: &Value| it.seen.first() >= Some(last_good.plus_micros(-MAX_ROLLOUT_MICROS));
        let has_hits =
            |it: &Value| self.hits.iter().any(|hit| it.members.contains(&hit.row.source));
        !axis.values.iter().all(is_new) && axis.values.iter().all(|it| is_new(it) || !has_hits(it))
    }

    /// The commonest wording of its error.
    pub(super) fn example(&self, history: &History) -> Option<&'a Text> {
        let signature = self.error?.0;
        let own =
            self.hits.iter().filter(|it| history.signs.signature_of(&it.row) == Some(signature));
        most_common(own.filter_map(|it| Some((it.ending.message.as_ref()?, it.count))))
            .map(|it| it.0)
    }

    pub(super) fn count(&self, is_so: impl Fn(&Batch<'_>) -> bool) -> u64 {
        self.hits.iter().filter(|it| is_so(it)).map(|it| it.count).sum()
    }

    pub(super) fn is_mostly(&self, class: ErrorClass) -> bool {
        2 * self.count(|it| it.ending.class == Some(class)) > self.count(|_| true)
    }

    /// A laptop is offline now and then, so one session that reached no host says little of a server.
    pub(super) fn may_have_been_offline(&self, history: &History) -> bool {
        let offline = self.count(|it| it.ending.message.as_deref().is_some_and(sounds_offline));
        let mut sessions = self.cause.hits(history).map(|it| history.row(it).session);
        history.data.is_of_one_machine()
            && 2 * offline > self.count(|_| true)
            && sessions.next().is_some_and(|first| sessions.all(|it| it == first))
    }

    /// The changes of contract that account for its hits, the one for most first.
    pub(super) fn culprits(&self) -> impl Iterator<Item = &ContractChange> + Clone {
        self.changes.iter().flatten().filter(|it| match (&self.cause.symptom.test, self.kind()) {
            (Test::Gone { tools, .. }, _) => {
                it.change.rule == Rule::ToolRemoved && tools.contains(&it.change.name)
            }
            (_, SymptomKind::Contract) => {
                let is_sent = |hit: &Batch<'_>| {
                    hit.request.tool.as_deref() == Some(&it.change.name)
                        && it.change.hits(&hit.request.arguments) != Some(false)
                };
                it.change.rule == Rule::ParameterIgnored && self.hits.iter().any(is_sent)
            }
            _ => it.failed_calls > 0,
        })
    }

    pub(super) fn is_same_contract(&self) -> bool {
        self.pair.as_ref().is_some_and(|(old, new)| old == new)
            || self.changes.as_ref().is_some_and(Vec::is_empty)
    }
}

fn grown_error<'a>(history: &'a History, cause: &Explanation) -> Option<(&'a Signature, bool)> {
    let comparison = Comparison::new(history, &cause.terms);
    let comparison = comparison.only_tools(history, &cause.tools);
    // Outside the slice, and inside.
    let (mut calls, mut errors) = ([0.0_f64; 2], BTreeMap::<u32, [f64; 2]>::new());
    for (place, sides) in Remainder::new(history).sides(comparison) {
        let [outside, inside] = sides.map(f64::from);
        calls = [calls[0] + outside, calls[1] + inside];
        if let Sign::Error(number) = history.sign(place) {
            let own = errors.entry(number).or_default();
            *own = [
                own[0] + outside,
                own[1] + inside * f64::from(cause.symptom.is_hit(history, place)),
            ];
        }
    }
    let excess = |counts: &[f64; 2]| counts[1] - counts[0] * calls[1] / calls[0].max(1.0);
    let errors = errors.into_iter().rev().filter(|it| it.1[1] > 0.0);
    let (number, [outside, _]) = errors.max_by(|a, b| excess(&a.1).total_cmp(&excess(&b.1)))?;
    Some((
        &history.signs.signatures[number],
        outside == 0.0
            && !cause.is_standing
            && (cause.timing.onset.is_some() || cause.has(history, &Kind::Release)),
    ))
}

/// Those behind the causes, and then the last ones that the proxy saw happen.
pub(super) fn contract_changes(context: &Context<'_>) -> Vec<ContractChange> {
    let (mut changes, mut known) = (Vec::new(), Vec::new());
    let mut is_new = |(old, new): &Pair| {
        let pair = [old.min(new).clone(), old.max(new).clone()];
        let is_new = !known.contains(&pair);
        known.push(pair);
        is_new
    };
    for story in context.stories.iter().filter(|it| it.pair.as_ref().is_some_and(&mut is_new)) {
        changes.extend(story.changes.iter().flatten().cloned());
    }
    for drift in context.contracts.drifts().into_iter().filter(is_new) {
        let is_under_it =
            |it: &Batch<'_>| it.has_failed() && it.source.contract.as_ref() == Some(&drift.1);
        let failures: Vec<_> = context.history.batches().filter(is_under_it).collect();
        changes.extend(context.contracts.joined(&drift, &failures).unwrap_or_default());
    }
    changes
}
