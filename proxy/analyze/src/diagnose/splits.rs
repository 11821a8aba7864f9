//! The tables: each dimension's values side by side, and the few rows that show the verdict.

use std::cmp::Reverse;

use mcpblame_record::Text;
use mcpblame_record::display::pluralize;
use rayon::prelude::*;
use serde::Serialize;

use crate::assessment::Assessment;
use crate::counts::{Counter, Rate};
use crate::history::Grain;
use crate::search::axes::{Axis, Facet, VERSION};
use crate::search::terms::{Comparison, Slice, Term, facets_of};
use crate::text::naming::{label, name};

const SPLIT_ROWS: usize = 6;
const COMPARED_ROWS: usize = 3;
const SHOWN_ARGUMENTS: usize = 2;

#[derive(Serialize)]
pub struct Split {
    pub dimension: Text,
    pub rows: Vec<Share>,
}

#[derive(Clone, Serialize)]
pub struct Share {
    pub label: String,
    #[serde(flatten)]
    pub rate: Rate,
    pub blamed: bool,
}

/// A value of an axis that has calls. These sort with the blamed first, then the most failures.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Counted {
    is_blamed: bool,
    failed: u64,
    total: u64,
    value: Reverse<u32>,
}

fn shares(rows: Vec<(String, bool)>, rates: Vec<Rate>) -> Vec<Share> {
    let shares =
        rows.into_iter().zip(rates).map(|((label, blamed), rate)| Share { label, rate, blamed });
    shares.filter(|share| share.rate.total > 0).collect()
}

/// What it takes to count failures by this facet. A laptop's table of tenants is of all its packages.
fn grain_of(assessment: &Assessment<'_>, facet: Facet) -> Grain {
    let has_table = facet == Facet::Tenant && !assessment.history.data.runs.shares_its_key;
    if has_table { Grain::Tenants } else { facet.grain() }
}

/// Of each axis that has something to compare, but of the arguments only the most telling.
pub(super) fn all(assessment: &Assessment<'_>, failures: Counter<'_, '_>) -> Vec<Split> {
    let (axes, mut counts) = (&assessment.search.axes, assessment.search.by_facet([0; 2]));
    for facet in [Facet::Source, Facet::Tenant, Facet::Request] {
        let own = &mut counts[facet as usize];
        assessment.history.for_each_call(
            grain_of(assessment, facet),
            |_| true,
            |call| {
                if let Some(is_bad) = failures.is_bad(call) {
                    own[facets_of(&call.row)[facet as usize]][usize::from(is_bad)] +=
                        u64::from(call.count);
                }
            },
        );
    }
    let counted = |(number, axis): (usize, &Axis)| {
        let terms = assessment.causes.iter().flat_map(|details| &details.cause.terms);
        let blamed: Vec<_> = terms
            .filter(|term| term.axis_number() == Some(number))
            .flat_map(Term::values)
            .collect();
        let each = (0..).zip(&axis.values).map(|(value, own)| {
            let sum = |kind: usize| {
                own.members
                    .iter()
                    .map(|&item| counts[axis.facet as usize][item as usize][kind])
                    .sum::<u64>()
            };
            Counted {
                is_blamed: blamed.contains(&&value),
                failed: sum(1),
                total: sum(0) + sum(1),
                value: Reverse(value),
            }
        });
        let mut values: Vec<_> = each.filter(|value| value.total > 0).collect();
        values.sort_by(|a, b| b.cmp(a));
        (values.len() > usize::from(number != VERSION)).then_some((number, values))
    };
    let (mut arguments, mut shown): (Vec<_>, Vec<_>) = axes
        .iter()
        .enumerate()
        .filter(|(_, axis)| axis.facet != Facet::Place)
        .filter_map(counted)
        .partition(|(number, _)| axes[*number].is_argument());
    arguments.sort_by_key(|(_, values)| {
        let (failed, total) =
            values.iter().fold((0, 0), |sum, it| (sum.0 + it.failed, sum.1 + it.total));
        let excess = values
            .iter()
            .map(|counted| counted.failed.saturating_sub(counted.total * failed / total))
            .max();
        Reverse((values[0].is_blamed, excess))
    });
    shown.extend(arguments.into_iter().take(SHOWN_ARGUMENTS));
    shown.par_iter().map(|(number, values)| split(assessment, failures, *number, values)).collect()
}

fn split(
    assessment: &Assessment<'_>,
    failures: Counter<'_, '_>,
    number: usize,
    values: &[Counted],
) -> Split {
    let axis = &assessment.search.axes[number];
    let named = if values.len() > SPLIT_ROWS + 1 { SPLIT_ROWS } else { values.len() };
    let row = |&Counted { value: Reverse(value), is_blamed, .. }: &Counted| match &axis.values
        [value as usize]
        .text
    {
        _ if axis.is_argument() => (label(assessment, &[Term::one(number, value)]), is_blamed),
        Some(text) => (text.to_string(), is_blamed),
        None => (name(axis, &axis.values[value as usize]), is_blamed),
    };
    let rest = [pluralize((values.len() - named) as u64, "other"), "unknown".into()]
        .map(|label| (label, false));
    let rows: Vec<_> = values[..named].iter().map(row).chain(rest).collect();

    let (facet, mut row_of) = (axis.facet as usize, assessment.search.by_facet(None));
    let groups = values
        .iter()
        .enumerate()
        .map(|(at, it)| (at.min(named), &axis.values[it.value.0 as usize].members));
    for (row, members) in groups.chain([(named + 1, &axis.unknown)]) {
        members.iter().for_each(|&member| row_of[facet][member as usize] = Some(row));
    }
    let rates = failures.rates(rows.len(), grain_of(assessment, axis.facet), |call| {
        row_of[facet][facets_of(&call.row)[facet]]
    });
    Split { dimension: axis.dimension.clone(), rows: shares(rows, rates) }
}

/// The first cause's values and their peers, under its other conditions. Or a lead and its rival.
pub(super) fn comparison(assessment: &Assessment<'_>) -> Vec<Share> {
    let Some(details) = assessment.all().next() else { return Vec::new() };
    let (search, (first, others)) =
        (&assessment.search, (&details.cause.terms[0], &details.cause.terms[1..]));
    let blamed = Some(first.each_value(search))
        .filter(|each| each.len() <= COMPARED_ROWS)
        .unwrap_or(vec![first.clone()]);
    let mut peers = Vec::new();
    if let Some((number, axis)) =
        first.axis_number().zip(first.axis(search)).filter(|_| !first.is_place(search))
    {
        let values = (0..axis.values.len() as u32).filter(|value| !first.values().contains(value));
        peers.extend(values.map(|value| Term::one(number, value)));
    }
    peers.truncate(if blamed.len() + peers.len() <= COMPARED_ROWS { COMPARED_ROWS } else { 0 });

    let (mut rows, mut slices) = (Vec::new(), Vec::new());
    for (at, term) in blamed.iter().chain(&peers).enumerate() {
        let named: Vec<_> =
            [term].into_iter().chain(others.iter().filter(|it| !it.is_window())).cloned().collect();
        let inferred = if matches!(term, Term::ActiveRange { .. }) { " (inferred)" } else { "" };
        rows.push((label(assessment, &named) + inferred, at < blamed.len()));
        slices.push(Slice::new(search, [term].into_iter().chain(others)));
    }
    let rest = if others.is_empty() {
        format!("all other {}s", details.unit.noun())
    } else {
        "elsewhere".into()
    };
    let dimension =
        first.axis(search).map_or("time".into(), |axis| axis.dimension.replace('_', " "));
    rows.extend([(rest, false), (format!("{dimension} unknown"), false)]);

    let (comparison, alike) =
        (Comparison::new(search, &details.cause.terms), Slice::new(search, others));
    let grain = details.cause.grain(search);
    let mut rates =
        details.counter(assessment.history).rates(rows.len(), grain, |call| {
            match slices.iter().position(|slice| slice.has(&call.row)) {
                Some(row) => (row >= blamed.len() || !call.row.is_baseline).then_some(row),
                None if comparison.side(&call.row).is_some() => Some(slices.len()),
                None => alike.has(&call.row).then_some(slices.len() + 1),
            }
        });
    rates.pop_if(|unknown| unknown.failed == 0);
    shares(rows, rates)
}
