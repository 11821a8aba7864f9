//! The records that a reader was asked for.

use crate::{Event, Record, Text, Timestamp};

#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Each of these five lists is empty for all.
    pub servers: Vec<String>,
    pub tenants: Vec<String>,
    pub runs: Vec<String>,
    pub traces: Vec<String>,
    pub sessions: Vec<String>,
    pub since: Option<Timestamp>,
    /// The first instant that is left out.
    pub until: Option<Timestamp>,
    /// Whether drills' records are read too.
    pub has_injected: bool,
}

impl Selection {
    /// These tell of a server as a whole, so no filter by id leaves them out.
    pub const SERVER_EVENTS: [Event; 5] =
        [Event::Contract, Event::Drift, Event::Gap, Event::Shape, Event::Dependencies];

    /// Each field that is filtered by id, with the ids that are wanted.
    pub fn id_filters(&self) -> impl Iterator<Item = (&'static str, &[String])> {
        let fields = ["tenant", "run_id", "trace_id", "session_id"];
        let wanted = [&self.tenants, &self.runs, &self.traces, &self.sessions];
        fields
            .into_iter()
            .zip(wanted)
            .filter(|(_, ids)| !ids.is_empty())
            .map(|(field, ids)| (field, &ids[..]))
    }

    /// Whether it passes every filter but the period.
    pub fn matches(&self, record: &Record) -> bool {
        let has_ids = allows(&self.tenants, &record.tenant)
            && allows(&self.runs, &record.run_id)
            && allows(&self.traces, &record.trace_id)
            && allows(&self.sessions, &record.session_id);
        self.has_server(&record.server)
            && (has_ids || record.event().is_some_and(|it| Self::SERVER_EVENTS.contains(&it)))
    }

    pub fn has_server(&self, server: &Option<Text>) -> bool {
        allows(&self.servers, server)
    }

    pub fn has_time(&self, record: &Record) -> bool {
        self.holds(record.ts)
    }

    /// A row without a time is in no period, but is kept when none is asked for.
    pub fn holds(&self, time: Option<Timestamp>) -> bool {
        self.since.is_none_or(|since| time.is_some_and(|time| time >= since))
            && self.until.is_none_or(|until| time.is_some_and(|time| time < until))
    }
}

fn allows(wanted: &[String], value: &Option<Text>) -> bool {
    wanted.is_empty() || wanted.iter().any(|it| value.as_deref() == Some(it))
}
