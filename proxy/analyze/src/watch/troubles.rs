//! What in a diagnosis can open an incident, widen it, or keep it open.

use std::time::Duration;

use mcpblame_record::Timestamp;
use serde::{Deserialize, Serialize};

use crate::counts::Unit;
use crate::coverage::STALE_AFTER;
use crate::details::Verdict;
use crate::diagnose::{Cause, Diagnosis};
use crate::priors::{GATE, WATCH_COMPLETE, WATCH_OTHER, WATCH_TRAFFIC};
use crate::traits::Symptom;

/// Failures are critical from this share of the calls that they can hit, or of all the server's.
const CRITICAL_SHARES: (f64, f64) = (0.5, 0.1);
const MOST_OF_A_WEEK: Duration = Duration::from_secs(5 * 86_400);
/// In place of a symptom.
const BLIND: &str = "blind";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    #[default]
    Warning,
    Critical,
}

impl Severity {
    pub fn word(self) -> &'static str {
        ["warning", "critical"][self as usize]
    }
}

/// Troubles with the same mark are no news to each other.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Mark {
    pub(super) symptom: String,
    pub(super) error: Option<String>,
    tenant: Option<String>,
}

pub(super) struct Trouble {
    pub(super) mark: Mark,
    pub(super) summary: String,
    pub(super) severity: Severity,
    /// Of all the server's calls.
    pub(super) share: f64,
    pub(super) onset: Option<Timestamp>,
    pub(super) last_hit: Option<Timestamp>,
    /// There is evidence enough to wake someone.
    pub(super) is_sure: bool,
    pub(super) goes_on: bool,
    /// It has been there since the logs begin.
    pub(super) is_standing: bool,
}

impl Trouble {
    /// One that no cause stands behind.
    fn plain(symptom: &str, summary: String, severity: Severity, time: Timestamp) -> Self {
        Self {
            mark: Mark { symptom: symptom.into(), error: None, tenant: None },
            summary,
            severity,
            share: 0.0,
            onset: None,
            last_hit: Some(time),
            is_sure: true,
            goes_on: true,
            is_standing: false,
        }
    }

    pub(super) fn unreadable(why: &str, now: Timestamp) -> Self {
        Self::plain(BLIND, format!("No server can be judged: {why}."), Severity::Critical, now)
    }

    pub(super) fn is_blindness(&self) -> bool {
        self.mark.symptom == BLIND
    }

    fn of_cause(diagnosis: &Diagnosis, cause: &Cause, last_call: Timestamp) -> Self {
        let (impact, is_of_calls) = (&cause.impact, cause.unit != Unit::Intervals);
        // Which of two builds is the newer is forgotten with the week in which it came.
        let age = cause.onset.map_or(diagnosis.length, |onset| last_call.since(onset));
        let is_old = cause.verdict == Verdict::Fleet && age > MOST_OF_A_WEEK;
        // Hours that are quiet each day are no drop.
        let is_standing = cause.is_standing || is_old || (!is_of_calls && cause.onset.is_none());
        let bar = match () {
            _ if impact.complete && (is_of_calls || !is_standing) => WATCH_COMPLETE,
            _ if is_standing => f64::INFINITY,
            _ if !is_of_calls => WATCH_TRAFFIC,
            _ if cause.stops_a_release => GATE,
            _ => WATCH_OTHER,
        };
        let are_many = cause.rate.failed as f64 >= CRITICAL_SHARES.0 * cause.rate.total as f64
            || impact.share >= CRITICAL_SHARES.1;
        let is_grave = impact.complete || (cause.symptom.mildness == 0 && are_many);
        let is_long_over = !cause.ongoing && cause.last_hit < Some(last_call.minus(STALE_AFTER));
        let tenant = cause.value.as_ref().filter(|_| cause.verdict == Verdict::Tenant);
        Self {
            mark: Mark {
                symptom: cause.symptom.name.into(),
                error: cause.error.as_ref().map(|error| error.to_string()),
                tenant: tenant.map(|tenant| tenant.to_string()),
            },
            summary: diagnosis.summary.clone(),
            severity: if is_grave && !is_long_over {
                Severity::Critical
            } else {
                Severity::Warning
            },
            share: impact.share,
            onset: cause.onset,
            last_hit: cause.last_hit,
            is_sure: cause.strength >= bar,
            goes_on: cause.ongoing,
            is_standing,
        }
    }

    pub(super) fn all_of(diagnosis: &Diagnosis, last_call: Timestamp) -> Vec<Self> {
        let causes = diagnosis.causes.iter().chain(&diagnosis.suspects);
        let mut all: Vec<_> =
            causes.map(|cause| Self::of_cause(diagnosis, cause, last_call)).collect();
        all.extend(diagnosis.failed_completely_at.map(|time| {
            Self::plain(Symptom::ERROR.name, diagnosis.summary.clone(), Severity::Critical, time)
        }));
        let missing = diagnosis.coverage.missing.iter().filter(|it| it.could_hide_trouble);
        let missing: Vec<_> = missing.map(|it| &*it.message).collect();
        all.extend(diagnosis.coverage.is_blinded.then(|| {
            let summary =
                format!("Too many of its calls go unseen to judge it. {}", missing.join(" "));
            Self::plain(BLIND, summary, Severity::Warning, last_call)
        }));
        all
    }
}
