//! Calls of which `watch` or a day's summary has kept only the number, to know how much traffic is usual.

use std::collections::BTreeMap;
use std::ops::Range;

use mcpblame_record::Text;
use mcpblame_record::micros::{MINUTE, SECOND};
use serde::{Deserialize, Serialize};

/// In microseconds. Counts are made coarser once there are too many.
const FINE_STEP: i64 = 30 * SECOND;
pub(crate) const COARSE_STEP: i64 = 5 * MINUTE;
const MAX_FINE_STEPS: usize = 1500;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct LeftOut {
    /// The time of the last call that is in no other count. A summary leaves no such call out.
    pub(crate) until: Option<i64>,
    pub(crate) is_coarse: bool,
    /// For the start of each step, the calls of each client.
    pub(crate) steps: BTreeMap<i64, Vec<(Option<Text>, u32)>>,
}

impl LeftOut {
    pub(crate) fn step(&self) -> i64 {
        if self.is_coarse { COARSE_STEP } else { FINE_STEP }
    }

    pub(crate) fn add(&mut self, micros: i64, client: Option<&Text>) {
        self.until = self.until.max(Some(micros));
        self.add_calls(micros, client, 1);
    }

    pub(crate) fn add_calls(&mut self, micros: i64, client: Option<&Text>, calls: u32) {
        self.count(micros, client, calls);
        if self.steps.len() > MAX_FINE_STEPS {
            self.make_coarse();
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        if other.is_coarse {
            self.make_coarse();
        }
        other
            .counts()
            .for_each(|(start, client, calls)| self.add_calls(start, client.as_ref(), calls));
    }

    fn make_coarse(&mut self) {
        if !std::mem::replace(&mut self.is_coarse, true) {
            for (micros, clients) in std::mem::take(&mut self.steps) {
                clients
                    .iter()
                    .for_each(|(client, calls)| self.count(micros, client.as_ref(), *calls));
            }
        }
    }

    fn count(&mut self, micros: i64, client: Option<&Text>, calls: u32) {
        let clients = self.steps.entry(micros - micros.rem_euclid(self.step())).or_default();
        match clients.iter_mut().find(|(known, _)| known.as_ref() == client) {
            Some((_, known)) => *known += calls,
            None => clients.push((client.cloned(), calls)),
        }
    }

    pub(crate) fn keep(&mut self, times: Range<i64>) {
        self.steps.retain(|start, _| times.contains(start));
        self.until = self.until.filter(|until| *until >= times.start).min(Some(times.end));
    }

    pub(crate) fn counts(&self) -> impl Iterator<Item = (i64, &Option<Text>, u32)> {
        let steps = self.steps.iter();
        steps.flat_map(|(start, own)| own.iter().map(|(client, calls)| (*start, client, *calls)))
    }
}
