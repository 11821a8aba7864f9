//! Traits that a new tool list accounts for: calls that it refuses or ignores, and tools that it lacks.

use foldhash::HashSet;
use mcpblame_contract::diff::{Change, Rule};
use mcpblame_record::{Flag, Text};

use super::definition::{Inputs, Symptom, Trait};
use crate::dataset::{Request, Role};
use crate::priors::{ADAPTED_SESSIONS, CERTAIN, OUTLIVED};
use crate::summary::{Call, Cell, Pair, accounts_for};

fn cells_under<'a>(inputs: &Inputs<'a, '_>, hash: &Text) -> impl Iterator<Item = Cell<'a>> {
    let is_under = |cell: &Cell<'_>| inputs.tool_lists.of_source(cell.row.source) == Some(hash);
    inputs.summary.all_cells().filter(is_under)
}

fn is_about(change: &Change, request: &Request) -> bool {
    request.tool.as_deref() == Some(&change.name) && change.hits(&request.arguments) != Some(false)
}

/// One trait for each update that some call has felt. It applies to the requests that those changes are about.
fn felt<'a>(
    symptom: &'static Symptom,
    inputs: &Inputs<'a, '_>,
    is_felt: impl Fn(&Change, Cell<'_>) -> bool,
) -> Vec<Trait<'a>> {
    let of_update = |((_, new), changes): &(Pair, Vec<Change>)| {
        let (mut hits, mut felt) = (HashSet::default(), vec![false; changes.len()]);
        for cell in cells_under(inputs, new) {
            for at in (0..changes.len()).filter(|at| is_felt(&changes[*at], cell)) {
                hits.insert([cell.row.source, cell.row.request, cell.row.ending]);
                felt[at] = true;
            }
        }
        let felt: Vec<_> = changes
            .iter()
            .zip(felt)
            .filter_map(|(change, is_felt)| is_felt.then_some(change))
            .collect();
        let requests = inputs.summary.names.requests.iter();
        let applies: Vec<_> =
            requests.map(|(_, request)| felt.iter().any(|it| is_about(it, request))).collect();
        let test = move |call: &Call| {
            let is_hit = hits.contains(&[call.row.source, call.row.request, call.row.ending]);
            (applies[call.row.request as usize] && (is_hit || call.is_good())).then_some(is_hit)
        };
        (!felt.is_empty())
            .then(|| Trait { is_by_contract: true, ..Trait::new(symptom, &CERTAIN, test) })
    };
    inputs.tool_lists.updates.iter().filter_map(of_update).collect()
}

pub(super) fn refused<'a>(symptom: &'static Symptom, inputs: &Inputs<'a, '_>) -> Vec<Trait<'a>> {
    felt(symptom, inputs, |change, cell| {
        cell.has_failed()
            && !inputs.summary.names.is_expected(cell.outcome)
            && accounts_for(change, cell)
    })
}

pub(super) fn ignored<'a>(symptom: &'static Symptom, inputs: &Inputs<'a, '_>) -> Vec<Trait<'a>> {
    felt(symptom, inputs, |change, cell| {
        change.rule == Rule::ParameterIgnored
            && cell.has_passed()
            && is_about(change, cell.request)
            && change
                .hits(&cell.request.arguments)
                .unwrap_or(cell.ending.has(Flag::UndeclaredArgument))
    })
}

/// Whether one user works on with a tool that came in place of the old ones, or has long done without.
fn has_adapted(inputs: &Inputs<'_, '_>, changes: &[Change], lacks_it: &[bool]) -> bool {
    let (sample, names) = (&inputs.summary.sample, &inputs.summary.names);
    let is_work = |call: &&Call| call.is_good() && call.row.role == Role::Work;
    let since = || sample.iter().filter(is_work).filter(|it| lacks_it[it.row.source as usize]);
    let is_new = |call: &&Call| {
        let tool = names.requests[call.row.request].tool.as_deref();
        changes.iter().any(|change| change.rule == Rule::ToolAdded && tool == Some(&change.name))
    };
    let with_new = HashSet::from_iter(since().filter(is_new).map(|it| it.row.session)).len();
    let all = HashSet::from_iter(since().map(|it| it.row.session)).len();
    let mut times = since().filter_map(|it| it.row.time.get());
    let length = times.next().zip(times.next_back()).map(|(first, last)| last.since(first));
    names.is_of_one_machine
        && (with_new >= ADAPTED_SESSIONS || (all >= OUTLIVED.0 && length >= Some(OUTLIVED.1)))
}

pub(super) fn removed<'a>(symptom: &'static Symptom, inputs: &Inputs<'a, '_>) -> Vec<Trait<'a>> {
    let of_update = |((old, new), changes): &(Pair, Vec<Change>)| {
        let worked = cells_under(inputs, old).filter(Cell::has_passed);
        let worked: HashSet<_> = worked.filter_map(|cell| cell.request.tool.as_deref()).collect();
        let called: HashSet<_> =
            cells_under(inputs, new).filter_map(|cell| cell.request.tool.as_deref()).collect();
        // If a tool is still called, its failures tell of it. If its new name is, callers have followed.
        let is_missed = |change: &&Change| {
            change.rule == Rule::ToolRemoved
                && worked.contains(&*change.name)
                && !called.contains(&*change.name)
                && !change.renamed_to.as_deref().is_some_and(|name| called.contains(name))
        };
        let removed: Vec<_> =
            changes.iter().filter(is_missed).map(|it| (&it.name).into()).collect();
        let sources = inputs.summary.names.sources.iter();
        let lacks_it: Vec<_> =
            sources.map(|(source, _)| inputs.tool_lists.of_source(source) == Some(new)).collect();
        let is_outlived = has_adapted(inputs, changes, &lacks_it);
        let test =
            move |call: &Call| call.row.is_session().then(|| lacks_it[call.row.source as usize]);
        (!removed.is_empty()).then(|| Trait {
            removed,
            is_outlived,
            is_of_sessions: true,
            is_by_contract: true,
            ..Trait::new(symptom, &CERTAIN, test)
        })
    };
    inputs.tool_lists.updates.iter().filter_map(of_update).collect()
}
