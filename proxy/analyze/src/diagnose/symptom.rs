//! The ways for a call or a session to go badly. Each sorts the rows into hits, controls that went
//! well, and the rest. All that follows works on those, whichever symptom it is.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashSet;
use mcpblame_contract::diff::{Change, Rule};
use mcpblame_contract::shape;
use mcpblame_record::{ErrorClass, Flag};

use super::axes::Kind;
use super::batches::Batch;
use super::contracts::{Contracts, Pair, accounts_for};
use super::diagnosis::SymptomKind;
use super::fields;
use super::history::History;
use super::signs::{Sign, Signature};
use crate::dataset::{Request, Role};
use crate::wording::asks_for_sign_in;

/// The commonest are each searched on their own. The others still count among all errors.
const MAX_SIGNATURES: usize = 40;

/// How the allowance for false alarms is divided. Single signatures share theirs.
const SIGNATURES_SHARE: f64 = 0.4;
const ALL_ERRORS_SHARE: f64 = 0.2;
const OTHER_SHARE: f64 = 0.05;

#[derive(Clone, PartialEq)]
pub(super) enum Test {
    /// For each signature, whether it is meant.
    Errors(Vec<bool>),
    Start,
    Hang,
    Slow,
    Empty,
    Fields(Arc<fields::Suspect>),
    Larger,
    Smaller,
    /// Calls that a change of contract refuses or ignores, by their source, request and ending.
    /// The controls are the other calls of the requests that the change is about.
    Changed {
        hits: HashSet<[u32; 3]>,
        requests: Vec<bool>,
    },
    /// Sessions of these sources, which no longer offer these tools.
    Gone {
        sources: Vec<bool>,
        tools: Vec<String>,
    },
}

#[derive(Clone)]
pub(super) struct Symptom {
    pub(super) kind: SymptomKind,
    pub(super) test: Test,
    /// No mistake of an agent's can cause it.
    pub(super) is_certain: bool,
    /// It is all errors that came with the last release, so it can only speak of that. Some may be
    /// old errors in new words, so it is taken only where no single one stands out.
    pub(super) is_of_upgrade: bool,
    pub(super) is_any_error: bool,
    pub(super) share: f64,
}

impl Symptom {
    fn new(kind: SymptomKind, test: Test) -> Self {
        Self {
            kind,
            test,
            is_certain: false,
            is_of_upgrade: false,
            is_any_error: false,
            share: OTHER_SHARE,
        }
    }

    pub(super) fn start() -> Self {
        Self { is_certain: true, ..Self::new(SymptomKind::Start, Test::Start) }
    }

    pub(super) fn errors(history: &History, is_meant: impl Fn(u32, &Signature) -> bool) -> Self {
        let signatures = history.signs.signatures.iter();
        let meant = signatures.map(|(number, it)| !it.is_expected && is_meant(number, it));
        Self::new(SymptomKind::Error, Test::Errors(meant.collect()))
    }

    pub(super) fn any_error(history: &History) -> Self {
        Self {
            share: ALL_ERRORS_SHARE,
            is_any_error: true,
            ..Self::errors(history, |_, it| !it.is_shape)
        }
    }

    /// True for a hit, and false for a control. It is the same for all rows of a batch.
    #[inline]
    pub(super) fn shows(&self, history: &History, place: u32) -> Option<bool> {
        let (sign, row) = (history.sign(place), history.row(place));
        let is_good = sign == Sign::Good;
        let measured = |value: f32, is_wanted: bool| {
            (is_good && is_wanted && !value.is_nan())
                .then(|| history.typical[history.tools.of_row(row) as usize])
        };
        let is_hit = match (&self.test, sign) {
            (Test::Errors(meant), Sign::Error(number)) => meant[number as usize],
            (Test::Errors(_), _) => false,
            (Test::Hang, _) => sign == Sign::Hang,
            (Test::Start, _) => return row.is_session().then_some(sign == Sign::NoStart),
            (Test::Gone { sources, .. }, _) => {
                return row.is_session().then(|| sources[row.source as usize]);
            }
            (Test::Changed { requests, .. }, _) if !requests[row.request as usize] => return None,
            (Test::Changed { hits, .. }, _) => {
                hits.contains(&[row.source, row.request, row.ending])
            }
            (Test::Empty, _) => {
                return is_good.then(|| history.data.endings[row.ending].has_items)?.map(|it| !it);
            }
            (Test::Fields(suspect), _) => {
                let ending = (is_good && history.tools.of_row(row) == suspect.tool)
                    .then(|| &history.data.endings[row.ending])?;
                return suspect.shapes.get(ending.whole_shape()?).copied();
            }
            (Test::Slow, _) => {
                let typical = measured(row.duration_ms, !row.is_session())?;
                return Some(typical.is_slow(row.duration_ms));
            }
            (Test::Larger | Test::Smaller, _) => {
                let typical = measured(row.response_bytes, row.role == Role::Work)?;
                return Some(match self.test {
                    Test::Larger => typical.is_large(row.response_bytes),
                    _ => typical.is_small(row.response_bytes),
                });
            }
        };
        // Handshakes that never fail would only water the rates down.
        let is_control = is_good
            && (row.is_counted() || history.signs.has_bad[history.tools.of_row(row) as usize]);
        (is_hit || is_control).then_some(is_hit)
    }

    pub(super) fn is_hit(&self, history: &History, place: u32) -> bool {
        self.shows(history, place) == Some(true)
    }

    pub(super) fn is_of_many_errors(&self) -> bool {
        matches!(&self.test, Test::Errors(meant) if meant.iter().filter(|it| **it).count() > 1)
    }

    pub(super) fn is_of_sessions(&self) -> bool {
        matches!(self.test, Test::Start | Test::Gone { .. })
    }

    /// Zero where calls fail. More where they succeed, and most where they only differ in degree.
    pub(super) fn mildness(&self) -> u8 {
        match self.test {
            Test::Slow | Test::Larger | Test::Smaller => 2,
            Test::Empty | Test::Fields(_) => 1,
            _ => u8::from(self.kind == SymptomKind::Contract),
        }
    }

    /// Whether a hit is a call past some line, and not a failure.
    pub(super) fn is_measure(&self) -> bool {
        matches!(self.kind, SymptomKind::Slow | SymptomKind::Size)
    }
}

/// Of two that explain the same rows equally well, the earlier says more.
pub(super) fn all(history: &History, contracts: &Contracts<'_>) -> Vec<Symptom> {
    let updates = contracts.updates();
    let mut all: Vec<_> = updates.iter().flat_map(|it| of_update(history, contracts, it)).collect();
    all.push(Symptom::start());
    all.extend(of_signatures(history));
    // A break may give every tool an error of its own, each too rare to stand out.
    let releases = history.axes.iter().filter(|it| it.kind == Kind::Release && it.values.len() > 1);
    let upgraded = releases.filter_map(|it| it.values[it.newest()? as usize].seen.first()).max();
    let first_seen = |number| history.row(history.signs.occurrences[number as usize].0).time.get();
    all.extend(upgraded.map(|_| Symptom {
        is_of_upgrade: true,
        ..Symptom::errors(history, |number, it| !it.is_shape && first_seen(number) >= upgraded)
    }));
    all.extend([
        Symptom::any_error(history),
        Symptom::new(SymptomKind::Hang, Test::Hang),
        Symptom::new(SymptomKind::Empty, Test::Empty),
        Symptom::new(SymptomKind::Slow, Test::Slow),
        Symptom::new(SymptomKind::Size, Test::Larger),
        Symptom::new(SymptomKind::Size, Test::Smaller),
    ]);
    let suspects = fields::suspects(history);
    let share = OTHER_SHARE / suspects.len() as f64;
    all.extend(suspects.into_iter().map(|suspect| {
        let is_emptied =
            suspect.changes.iter().all(|it| it.1 == fields::Change::To(shape::Kind::EmptyList));
        let kind = if is_emptied { SymptomKind::Empty } else { SymptomKind::Shape };
        Symptom { share, ..Symptom::new(kind, Test::Fields(Arc::new(suspect))) }
    }));
    all
}

fn of_signatures(history: &History) -> Vec<Symptom> {
    let signs = &history.signs;
    let mut signatures: Vec<_> = signs.signatures.iter().filter(|it| !it.1.is_expected).collect();
    signatures
        .sort_by_key(|(number, it)| (Reverse(signs.occurrences[*number as usize].1), &it.text));
    signatures.truncate(MAX_SIGNATURES);
    let symptom = |&(own, signature): &(u32, &Signature)| Symptom {
        kind: if signature.is_shape { SymptomKind::Shape } else { SymptomKind::Error },
        is_certain: signature.class == Some(ErrorClass::InvalidOutput)
            || signature.is_crash
            || asks_for_sign_in(&signature.text),
        share: SIGNATURES_SHARE / signatures.len() as f64,
        ..Symptom::errors(history, |number, _| number == own)
    };
    signatures.iter().map(symptom).collect()
}

/// What a new contract refuses, what it ignores, and what it no longer offers.
fn of_update(history: &History, contracts: &Contracts<'_>, pair: &Pair) -> Vec<Symptom> {
    let changes = contracts.changes(pair).unwrap_or_default();
    let under = |hash| {
        history.all_batches().filter(move |it| contracts.of_source(it.row.source) == Some(hash))
    };
    let is_about = |change: &Change, request: &Request| {
        request.tool.as_deref() == Some(&change.name)
            && change.hits(&request.arguments) != Some(false)
    };
    let changed = |kind, is_hit: &dyn Fn(&Change, Batch<'_>) -> bool| {
        let hits = || under(&pair.1).filter(|it| changes.iter().any(|change| is_hit(change, *it)));
        let felt: Vec<_> =
            changes.iter().filter(|change| hits().any(|it| is_hit(change, it))).collect();
        let requests = history.data.requests.iter();
        let requests = requests.map(|(_, it)| felt.iter().any(|change| is_about(change, it)));
        let hits = hits().map(|it| [it.row.source, it.row.request, it.row.ending]).collect();
        (!felt.is_empty()).then(|| (kind, Test::Changed { hits, requests: requests.collect() }))
    };
    let refused = changed(SymptomKind::Error, &|change, batch| {
        batch.has_failed() && !history.signs.is_expected(&batch.row) && accounts_for(change, batch)
    });
    let ignored = changed(SymptomKind::Contract, &|change, batch| {
        let is_sent = change.hits(&batch.request.arguments);
        change.rule == Rule::ParameterIgnored
            && batch.has_passed()
            && is_about(change, batch.request)
            && is_sent.unwrap_or(batch.ending.has(Flag::UndeclaredArgument))
    });

    // If a tool is still called, its failures tell of it. If its new name is, callers have followed.
    let is_missed = |change: &&Change| {
        let is_of = |it: &Batch<'_>, name: Option<&str>| {
            name.is_some() && it.request.tool.as_deref() == name
        };
        let names = [Some(&*change.name), change.renamed_to.as_deref()];
        change.rule == Rule::ToolRemoved
            && under(&pair.0).any(|it| it.has_passed() && is_of(&it, names[0]))
            && !under(&pair.1).any(|it| names.iter().any(|name| is_of(&it, *name)))
    };
    let tools: Vec<_> = changes.iter().filter(is_missed).map(|it| it.name.clone()).collect();
    let gone = (!tools.is_empty()).then(|| {
        let sources =
            history.data.sources.iter().map(|it| contracts.of_source(it.0) == Some(&pair.1));
        (SymptomKind::Contract, Test::Gone { sources: sources.collect(), tools })
    });
    let certain = |(kind, test)| Symptom { is_certain: true, ..Symptom::new(kind, test) };
    [refused, ignored, gone].into_iter().flatten().map(certain).collect()
}
