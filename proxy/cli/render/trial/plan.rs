//! What a trial is about to do, for the user to agree to.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use mcpblame_contract::Snapshot;
use mcpblame_harness::trial::{Places, Workload};
use mcpblame_record::display::{at_most, pluralize, printable};

use crate::render::home_as_tilde;

const MAX_PLACES: usize = 6;
const WARNING: &str = "Each run gets a scratch home and those copies. This is no sandbox: both releases run with your rights,\nthey can write beside their own code, and their calls to a remote service are real.";

pub(crate) struct Intent<'a> {
    pub(crate) server: &'a str,
    /// The old release and the candidate, each with its command.
    pub(crate) sides: [(&'a str, String); 2],
    pub(crate) workload: &'a Workload,
    /// The old release's tools, if the logs have them.
    pub(crate) listed: Option<&'a Snapshot>,
    pub(crate) places: &'a Places,
    pub(crate) limit: u64,
}

fn paths(all: &BTreeSet<PathBuf>) -> String {
    at_most(MAX_PLACES, all.iter().map(|path| home_as_tilde(path))).join(", ")
}

pub(crate) fn plan(intent: &Intent<'_>) -> String {
    let Intent { workload, listed, places, limit, .. } = *intent;
    let mut counts = BTreeMap::<&str, u64>::new();
    workload.calls().for_each(|call| *counts.entry(&call.tool).or_default() += 1);
    let tools = |is_meant: &dyn Fn(&str) -> bool| {
        let own = counts.iter().filter(|(tool, _)| is_meant(tool));
        own.map(|(tool, count)| format!("{tool} ({count})")).collect::<Vec<_>>().join(", ")
    };
    let is_called = |tool: &str| {
        listed.map_or(workload.allowed.contains(tool), |it| workload.may_call(tool, &[it]))
    };
    let (called, others) = (tools(&is_called), tools(&|tool| !is_called(tool)));
    let replay = match workload.sessions.len() as u64 {
        0 => "nothing, as no values are on record. Only the tool lists are compared".into(),
        _ if called.is_empty() => String::new(),
        sessions => format!("{called}, from {}", pluralize(sessions, "session")),
    };
    let size = match places.bytes > limit {
        true => format!("over {}", indicatif::HumanBytes(limit)),
        false => indicatif::HumanBytes(places.bytes).to_string(),
    };
    let copies = if places.copied.is_empty() {
        "none".into()
    } else {
        format!("{} ({size})", paths(&places.copied))
    };
    let rows = [
        ("Old", intent.sides[0].1.clone()),
        ("Candidate", intent.sides[1].1.clone()),
        ("Replays", replay),
        (if listed.is_some() { "Never calls" } else { "If read-only" }, others),
        ("Copies", copies),
        ("Too large", paths(&places.left_out)),
    ];
    let rows = rows.iter().filter(|(_, value)| !value.is_empty());
    let rows: String =
        rows.map(|(label, value)| format!("  {label:13}{}\n", printable(value))).collect();
    format!("The plan for {}:\n{rows}{WARNING}\n", printable(intent.server))
}
