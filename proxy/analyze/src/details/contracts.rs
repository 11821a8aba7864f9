//! The changes of contract that are worth telling: those behind a cause, and those that the proxy saw.

use std::collections::BTreeSet;

use crate::dataset::Span;
use crate::history::History;
use crate::ranking::most_common;
use crate::search::terms::{Slice, Term};
use crate::search::{Explanation, Search};
use crate::summary::{Cell, ContractChange, MAX_PAIRS, Pair, ToolLists};

/// The contracts on the two sides of a cause. They may be one and the same.
pub(super) fn behind(
    search: &Search<'_>,
    tool_lists: &ToolLists<'_>,
    cause: &Explanation<'_>,
    hits: &[Cell<'_>],
) -> Option<Pair> {
    let first = &cause.terms[0];
    let own = Slice::new(
        search,
        &[Term::Values { axis: first.axis_number()?, values: first.values().to_vec() }],
    );
    let is_own = |cell: &&Cell<'_>| own.has_source(cell.row.source);
    let hash_of = |cell: &Cell<'_>| tool_lists.of_source(cell.row.source);
    let commonest = |cells: &[Cell<'_>]| {
        most_common(cells.iter().filter(is_own).filter_map(|it| Some((hash_of(it)?, it.count))))
    };
    let (cells, sightings) = (&search.summary.cells, search.summary.sightings());
    let (new, _) = commonest(hits).or_else(|| commonest(cells))?;
    let since = Span::covering(cells.iter().filter(is_own).map(|cell| cell.seen)).first();
    let others =
        cells.iter().filter(|cell| !is_own(cell) && !cell.row.failed && hash_of(cell).is_some());
    let old = others.max_by_key(|cell| {
        let came_before = sightings[cell.row.source as usize].first() <= since;
        (cell.has_passed() && cause.tools.contains(&cell.tool), came_before, cell.seen.last())
    })?;
    Some((hash_of(old)?.clone(), new.clone()))
}

/// `of_causes` come first. A list that flips back and forth comes once.
pub(crate) fn all_changes<'c>(
    history: &History<'_>,
    tool_lists: &ToolLists<'_>,
    of_causes: impl Iterator<Item = (&'c Pair, &'c Vec<ContractChange>)>,
) -> Vec<ContractChange> {
    let mut known = BTreeSet::new();
    let mut is_new = |(old, new): &Pair| known.insert([old.min(new).clone(), old.max(new).clone()]);
    let of_causes = of_causes.filter(|(pair, _)| is_new(pair));
    let mut changes: Vec<_> = of_causes.flat_map(|(_, changes)| changes.clone()).collect();

    let mut drifts = history.data.drifts.clone();
    drifts.sort();
    let in_order = |(_, old, new)| {
        let is_return = tool_lists.seen(&new).first() < tool_lists.seen(&old).first();
        if is_return { (new, old) } else { (old, new) }
    };
    for drift in drifts.into_iter().rev().map(in_order).filter(is_new).take(MAX_PAIRS) {
        let is_under_it =
            |it: &Cell<'_>| it.has_failed() && it.source.contract.as_ref() == Some(&drift.1);
        let failures: Vec<_> = history.cells().filter(is_under_it).collect();
        changes.extend(tool_lists.joined(&drift, &failures).unwrap_or_default());
    }
    changes
}
