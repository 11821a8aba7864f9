//! Causes on several servers that begin together, and have more than their time in common.

use std::collections::BTreeSet;

use mcpblame_record::micros::MINUTE;
use mcpblame_record::{Text, Timestamp};
use serde::Serialize;

use super::causes::Cause;
use super::diagnosis::Diagnosis;
use crate::details::Verdict;
use crate::wording::asks_for_sign_in;
use crate::words::{listed, moment, quoted, stretch};

/// Clocks differ, and a shared fault takes a moment to reach each server.
const SLACK_MICROS: i64 = MINUTE;

#[derive(Serialize)]
pub struct Incident {
    pub servers: Vec<Text>,
    pub onset: Timestamp,
    pub ongoing: bool,
    pub summary: String,
    pub next_step: String,
    /// The indexes of its servers among the diagnoses, each with that of its cause.
    #[serde(skip)]
    pub members: Vec<(usize, usize)>,
}

fn is_of_one_caller(a: &Cause, b: &Cause) -> bool {
    matches!(a.verdict, Verdict::Tenant | Verdict::Client)
        && (&a.dimension, &a.value) == (&b.dimension, &b.value)
}

/// A cause began somewhere between its last good call and its first bad one. On a quiet server that is
/// a long time, so it counts only where the two have the same error.
fn are_together(a: &Cause, b: &Cause) -> bool {
    let is_by = |earlier: Option<Timestamp>, later: Option<Timestamp>| {
        earlier
            .zip(later)
            .is_some_and(|(earlier, later)| earlier <= later.plus_micros(SLACK_MICROS))
    };
    let are_alike = a.error == b.error && a.symptom.name == b.symptom.name;
    let earliest =
        |it: &Cause| it.last_good.filter(|_| are_alike && a.error.is_some()).or(it.onset);
    a.verdict == b.verdict
        && (are_alike || is_of_one_caller(a, b))
        && [(a, b), (b, a)]
            .iter()
            .all(|(a, b)| is_by(earliest(a), b.onset) && is_by(a.onset, b.last_hit))
}

/// The earliest first.
pub fn incidents(servers: &[Diagnosis]) -> Vec<Incident> {
    let cause = |&(server, number): &(usize, usize)| &servers[server].causes[number];
    let all = servers
        .iter()
        .enumerate()
        .flat_map(|(server, it)| (0..it.causes.len()).map(move |it| (server, it)));
    let mut left: Vec<_> = all.filter(|member| cause(member).onset.is_some()).collect();
    left.sort_by_key(|member| cause(member).onset);
    let mut incidents = Vec::new();
    while !left.is_empty() {
        let (first, mut members) = (cause(&left[0]), vec![left.remove(0)]);
        members.extend(left.extract_if(.., |member| are_together(first, cause(member))));
        let names: BTreeSet<_> =
            members.iter().filter_map(|(server, _)| servers[*server].server.clone()).collect();
        if names.len() > 1 {
            let causes: Vec<_> = members.iter().map(cause).collect();
            incidents.push(incident(Vec::from_iter(names), &causes, members));
        }
    }
    incidents
}

fn incident(servers: Vec<Text>, causes: &[&Cause], members: Vec<(usize, usize)>) -> Incident {
    let (first, ongoing) = (causes[0], causes.iter().any(|cause| cause.ongoing));
    let onset = first.onset.unwrap_or_default();
    let when = match causes.iter().filter_map(|cause| cause.last_hit).max().filter(|_| !ongoing) {
        Some(end) => format!("from {}", stretch(moment(onset, false), &moment(end, false))),
        None => format!("since {}", moment(onset, false)),
    };
    let example =
        first.example.as_ref().filter(|_| causes.iter().all(|cause| cause.error == first.error));
    let error = example.map_or(".".into(), |text| format!(", with the error {}", quoted(text)));
    let caller =
        first.value.as_ref().filter(|_| causes.iter().all(|cause| is_of_one_caller(first, cause)));
    let who = caller.map(|value| format!(", for {} {value}", first.dimension.replace('_', " ")));
    let next_step = match first.verdict {
        Verdict::Cutover | Verdict::Fleet => {
            "Look at what updated them all at once, such as a shared dependency."
        }
        _ if example.is_some_and(|text| asks_for_sign_in(text)) => {
            "Sign in again, or renew the token that they share."
        }
        Verdict::Tenant | Verdict::Client => {
            "Look at what changed for that caller then: its credential, its network or its release."
        }
        _ => "Look at what they all depend on, such as a database or a network.",
    };
    let summary = format!(
        "{} got worse together, {when}{}{error}",
        listed(&servers, "and"),
        who.unwrap_or_default()
    );
    Incident { servers, onset, ongoing, summary, next_step: next_step.into(), members }
}
