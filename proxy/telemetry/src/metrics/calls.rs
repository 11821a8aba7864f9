//! One server's calls by build, tool and outcome. Peers choose those names, so their number is capped.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use mcpblame_record::micros::HOUR;
use mcpblame_record::{ErrorClass, Outcome, Record, Text, Timestamp};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::Histogram;

use super::families::{Families, Labels, extended};

const OTHER: Text = Text::new_static("(other)");
/// For each value that the cap allows. It bounds builds times tools times outcomes.
const ROWS_PER_VALUE: usize = 10;
/// At the cap, a build that has been silent this long makes room for a new one.
const RETIRED_MICROS: i64 = HOUR;

/// A version and a build.
type Identity = [Text; 2];

/// The series of one build, tool and outcome.
struct Row {
    labels: Labels,
    calls: Counter,
    durations: Histogram,
}

#[derive(Default)]
struct Build {
    last_call: Option<Timestamp>,
    rows: BTreeMap<(Text, Outcome), Row>,
}

pub(super) struct Calls {
    labels: Labels,
    families: Arc<Families>,
    max_values: usize,
    builds: BTreeMap<Identity, Build>,
    tools: BTreeSet<Text>,
    overflows: Counter,
}

/// Control characters would steer the terminal of someone who reads the page. They go before
/// counting, so that two values that look alike are one series.
fn text(field: Option<&Text>) -> Text {
    match field {
        Some(text) if text.contains(char::is_control) => {
            text.replace(char::is_control, "\u{FFFD}").into()
        }
        _ => field.cloned().unwrap_or_default(),
    }
}

impl Calls {
    pub(super) fn new(labels: Labels, families: Arc<Families>, max_values: usize) -> Self {
        let ((builds, tools), overflows) =
            (Default::default(), families.overflows.get_or_create_owned(&labels));
        Self { labels, families, max_values, builds, tools, overflows }
    }

    pub(super) fn add(&mut self, call: &Record) {
        let Some(outcome) = call.outcome.as_deref().and_then(Outcome::parse) else { return };
        if !call.is_counted() {
            let labels = extended(&self.labels, &[("outcome", outcome.word())]);
            self.families.uncounted.get_or_create(&labels).inc();
            return;
        }
        let class = call.error_class.as_deref().and_then(ErrorClass::parse);
        let mut identity = [call.server_version.as_ref(), call.build.as_ref()].map(text);
        let mut key = (text(call.tool.as_ref().or(call.method.as_ref())), outcome);

        if !self.builds.get(&identity).is_some_and(|it| it.rows.contains_key(&key)) {
            let has_room = self.admit_build(&identity, call.ts);
            // A model can make up any number of tools, and they must not crowd out the real ones.
            let is_made_up = class == Some(ErrorClass::UnknownTool) && !self.tools.contains(&key.0);
            let has_row = !is_made_up && self.admit_tool(&key.0);
            self.overflows.inc_by(u64::from(!has_room || !(has_row || is_made_up)));
            identity = if has_room { identity } else { [OTHER; 2] };
            key.0 = if has_row { key.0 } else { OTHER };
        }
        let ([version, build_id], families) = (&identity, &self.families);
        let build = self.builds.entry(identity.clone()).or_default();
        build.last_call = build.last_call.max(call.ts);
        let row = build.rows.entry(key).or_insert_with_key(|(tool, _)| {
            let of_build =
                extended(&self.labels, &[("server_version", version), ("build", build_id)]);
            let labels = extended(&of_build, &[("tool", tool), ("outcome", outcome.word())]);
            let calls = families.calls.get_or_create_owned(&labels);
            Row { calls, durations: families.durations.get_or_create_owned(&labels), labels }
        });
        row.calls.inc();
        row.durations.observe(call.duration_ms.unwrap_or(0.0) / 1000.0);
        if call.is_failure() {
            families
                .failed_calls
                .get_or_create(&row.labels_of(class.unwrap_or(ErrorClass::Other)))
                .inc();
        }
    }

    fn admit_build(&mut self, identity: &Identity, now: Option<Timestamp>) -> bool {
        if self.builds.len() >= self.max_values || !self.has_room_for_a_row() {
            let cutoff = now.map(|now| now.plus_micros(-RETIRED_MICROS));
            self.builds.retain(|known, build| {
                let stays = known == identity || build.last_call >= cutoff;
                build
                    .rows
                    .values()
                    .filter(|_| !stays)
                    .for_each(|row| row.remove_from(&self.families));
                stays
            });
        }
        self.builds.len() < self.max_values || self.builds.contains_key(identity)
    }

    fn admit_tool(&mut self, tool: &Text) -> bool {
        if self.tools.len() < self.max_values {
            self.tools.insert(tool.clone());
        }
        self.tools.contains(tool) && self.has_room_for_a_row()
    }

    fn has_room_for_a_row(&self) -> bool {
        let rows: usize = self.builds.values().map(|it| it.rows.len()).sum();
        rows < self.max_values.saturating_mul(ROWS_PER_VALUE)
    }
}

impl Row {
    fn labels_of(&self, class: ErrorClass) -> Labels {
        extended(&self.labels, &[("error_class", class.word())])
    }

    fn remove_from(&self, families: &Families) {
        families.calls.remove(&self.labels);
        families.durations.remove(&self.labels);
        for &class in ErrorClass::ALL {
            families.failed_calls.remove(&self.labels_of(class));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn at_the_cap_a_build_that_has_gone_makes_room_and_a_live_one_does_not() {
        let mut calls = Calls::new(Labels::new(), Arc::new(Families::new()), 2);
        for (version, minute) in [("1", 0), ("2", 30), ("3", 31), ("2", 62), ("4", 62), ("5", 125)]
        {
            calls.add(&Record {
                server_version: Some(version.into()),
                outcome: Outcome::Ok.field(),
                ts: Some(Timestamp::from_micros(minute * 60_000_000)),
                ..Record::default()
            });
            if minute == 31 {
                assert_eq!(versions(&calls), ["(other)", "1", "2"]);
            }
        }
        assert_eq!((versions(&calls), calls.overflows.get()), (vec!["5"], 2));
        let retired = extended(&Labels::new(), &[("server_version", "1"), ("outcome", "ok")]);
        assert!(calls.families.calls.get(&retired).is_none());
    }

    fn versions(calls: &Calls) -> Vec<&str> {
        calls.builds.keys().map(|it| it[0].as_str()).collect()
    }
}
