//! Holds the candidate's tool list against the user's calls. That calls no tool, and needs no value.

use mcpblame_contract::diff::{Change, Rule, Severity, diff};
use mcpblame_contract::{Snapshot, rejects};
use mcpblame_launch::wrap::Verdict;

use super::findings::{Example, Finding, Outcome};
use super::workload::{Call, Workload, definition};

/// Call it once the replies have been compared, since those show what a change really does.
pub(super) fn compare(workload: &Workload, old: &Snapshot, new: &Snapshot, outcome: &mut Outcome) {
    if let ([], [_, ..]) = (&old.invalid_tools()[..], &new.invalid_tools()[..]) {
        let message =
            "Its tool list has an invalid schema, so the official clients refuse all of it";
        return outcome.add(Finding::worse(Rule::InputSchemaInvalid.id(), message.into()));
    }
    for change in diff(old, new).into_iter().filter(|it| it.kind == "tool") {
        let usual = || workload.usual.iter().filter(|((tool, _), _)| *tool == change.name);
        let hit = usual().filter(|((_, types), _)| change.hits(types) == Some(true));
        let refused: Vec<_> =
            workload.calls().filter(|call| is_refused(call, &change, [old, new])).collect();
        let calls = hit.map(|(_, count)| count).sum::<u64>().max(refused.len() as u64);
        let Some(verdict) = verdict_of(&change, outcome).filter(|_| calls > 0) else {
            outcome.other_changes += 1;
            continue;
        };
        let smallest = refused.into_iter().min_by_key(|call| call.arguments.to_string().len());
        let example = smallest.filter(|_| !outcome.compared.contains_key(&change.name));
        outcome.add(Finding {
            verdict,
            rule: change.rule.id().into(),
            total: usual().map(|(_, count)| count).sum::<u64>().max(calls),
            calls,
            is_replayed: false,
            example: example.map(|call| Example {
                arguments: call.arguments.clone(),
                old: Vec::new(),
                new: Vec::new(),
            }),
            tool: Some(change.name),
            message: change.message,
        });
    }
}

/// Where the records cannot tell, as for a value that is no longer allowed, a call's own values can.
fn is_refused(call: &Call, change: &Change, lists: [&Snapshot; 2]) -> bool {
    let [by_old, by_new] = lists.map(|list| {
        let tool = definition(list, &call.tool).filter(|_| call.tool == change.name);
        tool.map(|tool| rejects(&tool["inputSchema"], &call.arguments))
    });
    (by_old, by_new) == (Some(false), Some(true))
        && change.witness.is_some()
        && change.hits(&call.argument_types()) != Some(false)
}

fn verdict_of(change: &Change, outcome: &Outcome) -> Option<Verdict> {
    let is_replayed = outcome.compared.contains_key(&change.name);
    let is_own = |it: &&Finding| it.is_replayed && it.tool.as_ref() == Some(&change.name);
    let replayed = outcome.findings.iter().filter(is_own).map(|it| it.verdict).max();
    match (change.severity, change.rule) {
        (_, rule) if rule.id().starts_with("output-") => {
            (change.severity == Severity::Breaking && !is_replayed).then_some(Verdict::Changed)
        }
        // Many servers do not enforce their schemas.
        (Severity::Breaking, _) if is_replayed => replayed.max(Some(Verdict::Changed)),
        (Severity::Breaking, _) => Some(Verdict::Worse),
        (_, Rule::ParameterIgnored | Rule::DefaultChanged) => {
            (!is_replayed || replayed > Some(Verdict::Same)).then_some(Verdict::Changed)
        }
        _ => None,
    }
}
