//! Known kinds of trouble, each with its evidence and a fix. They hold whatever the verdict is.

mod arguments;
mod contract;
mod errors;
mod evidence;
mod finding;
mod marks;
mod rules;
mod sessions;
mod size;
mod wire;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::dataset::Session;
use crate::summary::ContractChange;
pub(crate) use finding::Context;
pub use finding::Finding;
pub(crate) use marks::Marked;
pub use rules::{FindingRule, Gravity};

const MAX_OF_A_RULE: usize = 10;
/// A breakage is grave once it hits one in this many. Fewer is a mishap.
const GRAVE_ONE_IN: u64 = 10;

/// In the order of the rules, and the largest of each first.
pub(crate) fn find(context: &Context<'_>, changes: &[ContractChange]) -> Vec<Finding> {
    let marked = Marked::new(context.history);
    let mut findings = sessions::findings(context, &marked);
    findings.extend(wire::findings(context.history, &marked));
    findings.extend(contract::findings(context, changes));
    findings.extend(size::findings(context, &marked));
    findings.extend(arguments::findings(context.history));
    findings.extend(errors::findings(context, &marked));
    findings.sort_by(|a, b| {
        (a.rule, Reverse(a.count), &a.message).cmp(&(b.rule, Reverse(b.count), &b.message))
    });
    let mut seen = BTreeMap::new();
    findings.retain(|finding| {
        *seen.entry(finding.rule).and_modify(|count| *count += 1).or_insert(1) <= MAX_OF_A_RULE
    });
    let history = context.history;
    let sessions = history.data.count_sessions(Session::is_counted);
    let calls = history.cells().filter(|it| it.row.is_counted()).map(|it| it.count).sum();
    for finding in &mut findings {
        finding.is_grave = match finding.rule.gravity() {
            Gravity::Contract => true,
            Gravity::Sessions => GRAVE_ONE_IN * finding.count >= sessions,
            Gravity::Calls => GRAVE_ONE_IN * finding.count >= calls,
            Gravity::Warning | Gravity::Quality => false,
        };
    }
    findings
}
