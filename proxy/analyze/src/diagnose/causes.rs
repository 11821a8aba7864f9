//! Causes and leads as the JSON gives them: one for each value that is blamed, with its counts.

use mcpblame_record::{Text, Timestamp};
use serde::Serialize;

use crate::assessment::Assessment;
use crate::counts::{Rate, Unit};
use crate::details::{CauseDetails, DependencyChange, Impact, Verdict};
use crate::ranking::most_common;
use crate::search::Basis;
use crate::search::axes::{AxisKind, Family};
use crate::search::terms::{Comparison, Slice, Term};
use crate::text::naming::{Condition, conditions, label};
use crate::traits::Symptom;

/// Of one explanation that names many values, such as tenants.
const MAX_VALUES: usize = 30;

#[derive(Serialize)]
pub struct Cause {
    pub verdict: Verdict,
    pub dimension: Text,
    pub value: Option<Text>,
    pub with: Vec<Condition>,
    pub symptom: &'static Symptom,
    /// The worst hit first.
    pub tools: Vec<Text>,
    /// The signature that has grown most.
    pub error: Option<Text>,
    /// The fields of the results that are gone, null, empty or of another type.
    pub fields: Vec<String>,
    /// The packages beside the server that moved with it, the likeliest first.
    pub dependencies: Vec<DependencyChange>,
    pub onset: Option<Timestamp>,
    pub ongoing: bool,
    /// The last session that it hit.
    pub session_id: Option<Text>,
    /// When it last hit a call.
    pub last_hit: Option<Timestamp>,
    /// Where one explanation names several values, this is of them all.
    pub impact: Impact,
    /// The commonest wording of its error.
    #[serde(skip)]
    pub example: Option<Text>,
    #[serde(skip)]
    pub(super) last_good: Option<Timestamp>,
    #[serde(skip)]
    pub(crate) is_standing: bool,
    /// It names a release, needs no stretch of time beside it, and would make `gate` stop that.
    #[serde(skip)]
    pub(crate) stops_a_release: bool,
    /// How far its evidence is above the bar.
    #[serde(skip)]
    pub(crate) strength: f64,
    pub unit: Unit,
    #[serde(flatten)]
    pub rate: Rate,
    /// The calls that show what is usual, and have no stronger cause.
    pub rest_failed: u64,
    pub rest_total: u64,
    pub rest_interval: [f64; 2],
    /// A bound that follows from the evidence, after the cost of the search.
    pub p_value: f64,
    pub inferred: bool,
    pub basis: Basis,
    /// Where the failing calls' version came from.
    pub version_source: Option<Text>,
    /// Other conditions, with the same verdict, that fit as well.
    pub same_calls: Vec<Condition>,
    /// The whole of it in words.
    pub label: String,
}

/// The causes, and the leads. Each is counted against the calls that no earlier cause has.
pub(super) fn counted(assessment: &Assessment<'_>) -> (Vec<Cause>, Vec<Cause>) {
    let causes =
        assessment.causes.iter().enumerate().flat_map(|(at, it)| {
            spelt_out(assessment, it, &it.cause.terms, &assessment.causes[..at])
        });
    let leads = assessment
        .leads
        .iter()
        .flat_map(|lead| [(lead, &lead.cause.terms), (lead, &lead.cause.rivals)]);
    let leads = leads.filter(|(_, terms)| !terms.is_empty());
    (
        causes.collect(),
        leads
            .flat_map(|(lead, terms)| spelt_out(assessment, lead, terms, &assessment.causes))
            .collect(),
    )
}

fn spelt_out(
    assessment: &Assessment<'_>,
    details: &CauseDetails<'_>,
    terms: &[Term],
    stronger: &[CauseDetails<'_>],
) -> Vec<Cause> {
    let (history, search, found) = (assessment.history, &assessment.search, &details.cause);
    let each = terms[0].each_value(search).into_iter().take(MAX_VALUES);
    let each: Vec<_> = each.map(|first| [&[first], &terms[1..]].concat()).collect();
    let slices: Vec<_> = each.iter().map(|terms| Slice::new(search, terms)).collect();
    let comparison = Comparison::new(search, terms);
    let grain = Term::grain_of(search, stronger.iter().flat_map(|it| &it.cause.terms).chain(terms));
    let stronger: Vec<_> = stronger.iter().map(|it| Slice::new(search, &it.cause.terms)).collect();
    let rates = details.counter(history).rates(each.len() + 1, grain, |call| {
        match comparison.side(&call.row)? {
            true => {
                slices.iter().position(|own| own.has(&call.row)).filter(|_| !call.row.is_baseline)
            }
            false => stronger.iter().all(|other| !other.has(&call.row)).then_some(each.len()),
        }
    });
    let (rest, timing) = (rates[each.len()], found.timing);
    let version_source =
        most_common(details.hits.iter().map(|hit| (&hit.source.version_source, hit.count)));

    let cause = |(terms, rate): (&Vec<Term>, Rate)| {
        let mut with = Vec::<Condition>::new();
        for new in terms.iter().enumerate().flat_map(|(at, term)| conditions(search, term, at > 0))
        {
            let is_known =
                with.iter().any(|old| (&old.dimension, &old.value) == (&new.dimension, &new.value));
            with.extend((!is_known).then_some(new));
        }
        let Condition { dimension, value, .. } = with.remove(0);
        Cause {
            verdict: Verdict::of(search, &terms[0], timing.rollout),
            symptom: details.symptom(),
            dimension,
            value,
            with,
            tools: details.tool_names(history),
            error: details.error.filter(|(it, _)| it.is_failure).map(|(it, _)| it.text.clone()),
            fields: found.symptom_trait.fields.clone(),
            dependencies: details.moved.as_ref().map_or(Vec::new(), |moved| moved.changes.clone()),
            onset: timing.onset,
            session_id: details.last_session.cloned(),
            ongoing: !details.has_ended(),
            example: details.example(history).cloned(),
            last_good: timing.last_good,
            last_hit: timing.last_hit,
            impact: details.impact.clone(),
            is_standing: found.is_standing,
            stops_a_release: found.stops_a_release()
                && terms[0].is(search, &AxisKind::Release)
                && terms.iter().all(|term| term.family(search) != Family::Time),
            strength: found.strength,
            unit: details.unit,
            rate,
            rest_failed: rest.failed,
            rest_total: rest.total,
            rest_interval: rest.interval,
            // Three figures, and none so small that it reads as zero.
            p_value: format!("{:.2e}", (-found.evidence).exp().clamp(1e-300, 1.0))
                .parse()
                .unwrap_or(1.0),
            inferred: found.is_inferred(),
            basis: found.basis,
            version_source: version_source.and_then(|(source, _)| source.clone()),
            same_calls: found
                .equals
                .iter()
                .filter(|it| it.family(search) == terms[0].family(search))
                .map(|term| conditions(search, term, false).remove(0))
                .collect(),
            label: label(assessment, terms),
        }
    };
    each.iter().zip(rates).map(cause).collect()
}
