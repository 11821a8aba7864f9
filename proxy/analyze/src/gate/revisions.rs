//! Which pods belong to the revision that Flagger asks about.
//!
//! It gives every canary the same label, and names the revision only by a checksum that no pod knows.
//! It first asks about a revision once the new pods are ready, and before it sends them traffic.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use mcpblame_record::{Text, Timestamp};
use serde::{Deserialize, Serialize};

use crate::dataset::{CompactTime, Source, Span};
use crate::history::History;

/// A pod whose last call is at most this old is running.
const RUNNING: Duration = Duration::from_secs(10);
/// A pod that still answers this long after its revision was replaced has become the new one's.
const DRAINING: Duration = Duration::from_secs(300);
/// Anyone who can reach the port can name a canary.
const MAX_CANARIES: usize = 1000;
const MAX_EARLIER_PODS: usize = 200;

/// Its build or else its version, and its instance.
type Pod = [Option<Text>; 2];

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    checksum: String,
    /// When it was first asked about, in microseconds.
    since: i64,
    pods: BTreeSet<Pod>,
    /// Those of the revisions before it, the latest first.
    earlier_pods: Vec<Pod>,
    /// Those that had the label when it was first judged.
    found_pods: Option<BTreeSet<Pod>>,
}

/// The latest of each canary.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Revisions(BTreeMap<String, Revision>);

impl Revisions {
    pub fn asked_about(&mut self, canary: &str, checksum: &str, now: Timestamp) -> &mut Revision {
        if self.0.len() >= MAX_CANARIES && !self.0.contains_key(canary) {
            let oldest = self.0.values().map(|revision| revision.since).min();
            self.0.retain(|_, revision| Some(revision.since) != oldest);
        }
        let revision = self.0.entry(canary.into()).or_default();
        // Without a checksum nothing can be remembered, so only pods that run now count.
        if checksum.is_empty() {
            *revision = Revision { since: now.minus(DRAINING).micros(), ..Revision::default() };
        } else if revision.checksum != checksum {
            let Revision { pods, earlier_pods, .. } = std::mem::take(revision);
            let earlier_pods =
                pods.into_iter().chain(earlier_pods).take(MAX_EARLIER_PODS).collect();
            let (checksum, since) = (checksum.into(), now.micros());
            *revision = Revision { checksum, since, earlier_pods, ..Revision::default() };
        }
        revision
    }
}

fn pod(source: &Source) -> Pod {
    [source.build.clone().or(source.version.clone()), source.instance.clone()]
}

impl Revision {
    pub(super) fn note_pods<'s>(&mut self, labelled: impl Iterator<Item = &'s Source>) {
        self.found_pods.get_or_insert_with(|| labelled.map(pod).collect());
    }

    /// Takes the pods of other revisions off the candidate's side.
    pub(super) fn narrow(&mut self, history: &History<'_>, sides: &mut [Option<bool>]) {
        let (data, sightings) = (history.data, history.summary.sightings());
        let latest = Span::covering(sightings.iter().copied()).last().unwrap_or_default();
        for (number, source) in data.sources.iter().filter(|it| sides[it.0 as usize] == Some(true))
        {
            let Some(last) = sightings[number as usize].last() else { continue };
            let has_stopped = data.has_stopped(&source.instance, CompactTime::new(Some(last)));
            if self.is_own(&pod(source), last, (!has_stopped).then_some(latest)) {
                self.pods.insert(pod(source));
            }
        }
        for (number, source) in data.sources.iter() {
            sides[number as usize].take_if(|is_own| *is_own && !self.pods.contains(&pod(source)));
        }
    }

    /// `latest` is the server's last call, unless the pod has been stopped.
    fn is_own(&self, pod: &Pod, last_call: Timestamp, latest: Option<Timestamp>) -> bool {
        let since = Timestamp::from_micros(self.since);
        if self.earlier_pods.contains(pod) {
            return last_call > since.plus(DRAINING);
        }
        // `watch` may have missed the first tick, or have a clock that is ahead of the pods'.
        let was_there = self.found_pods.as_ref().is_some_and(|found| found.contains(pod));
        let now = latest.map(|latest| if was_there { since } else { latest });
        let is_new_build = self.earlier_pods.iter().all(|earlier| earlier[0] != pod[0]);
        last_call >= since
            || (is_new_build && now.is_some_and(|now| now.since(last_call) <= RUNNING))
    }
}
