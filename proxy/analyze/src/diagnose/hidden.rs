//! Finds a build behind errors that name none.
//!
//! A balancer deals out calls without regard to their content. So a build that answers a fifth of
//! other requests and none of one kind has had its fifth of those too, and failed them.

use foldhash::HashMap;

use super::axes::{Family, VERSION};
use super::diagnosis::Basis;
use super::explanation::{Explanation, Strength};
use super::remainder::Remainder;
use super::stats::Table;
use super::symptom::Symptom;
use super::terms::{Filter, Term};
use super::{standing, tenures};
use crate::dataset::Row;

/// On top of the allowance that the other searches share.
const FALSE_ALARMS: f64 = 0.004;

/// Replies that name a version.
#[derive(Clone, Copy, Default)]
struct Answers {
    by_suspect: f32,
    all: f32,
}

/// One version, and the calls made while it was answering.
struct Suspect<'a> {
    remainder: &'a Remainder<'a>,
    symptom: &'a Symptom,
    version: u32,
    scope: Filter,
}

/// `terms` are what the hits follow on the face of it.
pub(super) fn build_behind(
    remainder: &Remainder<'_>,
    symptom: &Symptom,
    terms: &[Term],
) -> Option<Explanation> {
    let history = remainder.history;
    let is_read_off =
        |it: &Term| it.family(history) == Family::Build && !matches!(it, Term::Tenure { .. });
    let on_its_face = Filter::new(history, terms);
    let hits = || {
        let hits =
            on_its_face.clone().judged(history, |it| symptom.is_hit(history, it).then_some(()));
        hits.map(|it| it.0).filter(|&it| remainder.has(it))
    };
    let can_hide = history.axes[VERSION].values.len() > 1
        && history.batches().any(|it| it.has_failed() && it.source.version.is_none());
    if !can_hide
        || terms.iter().any(is_read_off)
        || !tenures::hides_versions(history, hits().map(|it| (it, 1)))
    {
        return None;
    }
    let of_families = |wanted: &[Family]| -> Vec<_> {
        terms.iter().filter(|it| wanted.contains(&it.family(history))).cloned().collect()
    };
    // Callers may be pinned to a build, so the requests to compare with are the same callers'.
    let callers = of_families(&[Family::Client, Family::Tenant]);
    let tenures = tenures::latest(history);
    let kinds: usize =
        history.axes.iter().filter(|it| it.family == Family::Data).map(|it| it.values.len()).sum();

    let test = |tenure: &Term| {
        let context = [std::slice::from_ref(tenure), &callers[..]].concat();
        let suspect = Suspect {
            remainder,
            symptom,
            version: tenure.values()[0],
            scope: Filter::new(history, &context),
        };
        let searched = suspect.most_avoided().map(|kind| (vec![kind], kinds as f64));
        let tries = [(of_families(&[Family::Data]), 1.0)].into_iter().chain(searched);
        let tested = tries.filter_map(|(kind, choices)| {
            let ln_p = suspect.ln_p(&Filter::new(history, &kind))?
                + (2.0 * choices * tenures.len() as f64).ln();
            Some((ln_p, [context.clone(), kind].concat()))
        });
        tested.collect::<Vec<_>>()
    };
    let takes_its_place = |found: &[Term]| {
        let filter = Filter::new(history, found);
        terms.is_empty()
            || 2 * hits().filter(|&it| filter.has(history, it)).count() >= hits().count()
    };
    let found = tenures
        .iter()
        .flat_map(test)
        .filter(|it| it.0 <= FALSE_ALARMS.ln() && takes_its_place(&it.1));
    let (ln_p, terms) = found.min_by(|a, b| a.0.total_cmp(&b.0))?;
    let found = Explanation::new(symptom, terms[0].clone(), Strength::Cause, Some(ln_p));
    Some(standing::dated(remainder, Explanation { terms, basis: Basis::Absence, ..found }))
}

fn table(others: (f64, f64), kind: (f64, f64)) -> Table {
    Table {
        failed: others.0,
        passed: others.1 - others.0,
        rest_failed: kind.0,
        rest_passed: kind.1 - kind.0,
    }
}

impl Suspect<'_> {
    /// Each row in scope with its place, and whether the suspect answered it, if a version is named.
    fn rows(&self) -> impl Iterator<Item = (&Row, u32, Option<bool>)> {
        let history = self.remainder.history;
        let version = &history.axes[VERSION].values[self.version as usize].text;
        let sources = history.data.sources.iter();
        let is_own: Vec<_> =
            sources.map(|(_, it)| it.version.is_some().then(|| it.version == *version)).collect();
        let rows =
            history.data.rows.iter().zip(0..).filter(|it| !it.0.is_session() || it.0.is_counted());
        let rows = rows.filter(|it| self.scope.has(history, it.1) && self.remainder.has(it.1));
        rows.map(move |(row, place)| (row, place, is_own[row.source as usize]))
    }

    /// The tool or argument whose replies it is most clearly missing from, by plain counts.
    fn most_avoided(&self) -> Option<Term> {
        let mut requests = vec![(0.0, 0.0); self.remainder.history.data.requests.len()];
        for (row, _, is_own) in self.rows() {
            let (own, all) = &mut requests[row.request as usize];
            (*own, *all) =
                (*own + f64::from(is_own == Some(true)), *all + f64::from(is_own.is_some()));
        }
        let add = |sum: (f64, f64), it: (f64, f64)| (sum.0 + it.0, sum.1 + it.1);
        let whole = requests.iter().copied().fold((0.0, 0.0), add);
        let axes = self
            .remainder
            .history
            .axes
            .iter()
            .enumerate()
            .filter(|(_, axis)| axis.family == Family::Data);
        let values = axes.flat_map(|(number, axis)| {
            (0..).zip(&axis.values).map(move |(value, it)| (number, value, it))
        });
        let gains = values.map(|(axis, value, it)| {
            let kind = it.members.iter().map(|&id| requests[id as usize]).fold((0.0, 0.0), add);
            (table((whole.0 - kind.0, whole.1 - kind.1), kind).gain(), Term::one(axis, value))
        });
        // Of a tool and an argument that is always sent, the tool comes first.
        gains.reduce(|best, it| if it.0 > best.0 + 1e-6 { it } else { best }).map(|it| it.1)
    }

    /// Its share of the other requests of those who send this kind. Callers may be pinned to a build.
    fn usual_share(&self, kind: &Filter) -> Option<f64> {
        let mut callers = HashMap::<_, (Answers, f32)>::default();
        for (row, place, is_own) in self.rows() {
            let client = self.remainder.history.data.sources[row.source].client_name.as_deref();
            let (others, of_kind) = callers.entry((row.tenant, client)).or_default();
            if row.is_counted() && kind.has(self.remainder.history, place) {
                *of_kind += 1.0;
            } else {
                others.by_suspect += f32::from(is_own == Some(true));
                others.all += f32::from(is_own.is_some());
            }
        }
        let known = || callers.values().filter(|it| it.0.all > 0.0);
        let calls: f64 = known().map(|it| f64::from(it.1)).sum();
        let owed: f64 = known().map(|(it, calls)| f64::from(it.by_suspect / it.all * calls)).sum();
        (calls > 0.0).then(|| owed / calls)
    }

    /// That it would answer so few of this kind by chance. `None` unless the failures fill the hole.
    fn ln_p(&self, kind: &Filter) -> Option<f64> {
        let usual_share = self.usual_share(kind)?;
        // For the other requests and for those of the kind: the answers, and a failure with no version.
        let mut units =
            vec![[(Answers::default(), false); 2]; self.remainder.history.units.count as usize];
        for (row, place, is_own) in self.rows() {
            let (answers, is_hidden) = &mut units[self.remainder.history.unit(place) as usize]
                [usize::from(row.is_counted() && kind.has(self.remainder.history, place))];
            answers.by_suspect += f32::from(is_own == Some(true));
            answers.all += f32::from(is_own.is_some());
            *is_hidden |= is_own.is_none() && self.symptom.is_hit(self.remainder.history, place);
        }
        let [others, kind] = [0, 1].map(|side| {
            let sides = || units.iter().map(move |unit| unit[side]);
            let answered = || sides().map(|it| it.0).filter(|it| it.all > 0.0);
            let own: f64 = answered().map(|it| f64::from(it.by_suspect / it.all)).sum();
            ((own, answered().count() as f64), sides().filter(|it| it.1).count() as f64)
        });
        let ((own, answered), hidden) = kind;
        let usual_failures = others.1 / (others.0.1 + others.1) * (answered + hidden);
        let (owed, excess) =
            (usual_share * (answered + hidden - usual_failures) - own, hidden - usual_failures);
        let adds_up =
            excess > 0.0 && owed >= 0.3 * excess && owed <= 1.5 * excess + 2.0 * hidden.sqrt();
        adds_up.then(|| table(others.0, kind.0).ln_p())
    }
}
