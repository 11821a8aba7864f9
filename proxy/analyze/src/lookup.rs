//! Finds the records of one call, session, run or trace, by an id that may be short.

use std::collections::BTreeSet;

use mcpblame_record::display::{SHORT_NONCE, short_id};
use mcpblame_record::{Event, Record, Text, Timestamp};

/// They fit on a screen or two.
const FEW_RECORDS: usize = 6;

/// The narrowest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Call,
    Session,
    Trace,
    Run,
}

impl Subject {
    const ALL: [Self; 4] = [Self::Call, Self::Session, Self::Trace, Self::Run];

    pub fn word(self) -> &'static str {
        ["call", "session", "trace", "run"][self as usize]
    }

    fn id_in(self, record: &Record) -> Option<&Text> {
        match self {
            Self::Call if record.event() == Some(Event::Call) => record.id.as_ref(),
            Self::Call => record.call_id.as_ref(),
            Self::Session => record.session_id.as_ref(),
            Self::Trace => record.trace_id.as_ref(),
            Self::Run => record.run_id.as_ref(),
        }
    }
}

pub struct Found {
    pub subject: Subject,
    pub id: Text,
    /// In the order of time.
    pub records: Vec<Record>,
    /// Later ones that are left out.
    pub more: usize,
}

impl Found {
    /// Keeps a few records, from the first that began at that time or later. False if there is none.
    pub fn begin_at(&mut self, time: Timestamp) -> bool {
        self.records.retain(|record| record.end_ts.or(record.ts) >= Some(time));
        self.more = self.records.len().saturating_sub(FEW_RECORDS);
        self.records.truncate(FEW_RECORDS);
        !self.records.is_empty()
    }
}

pub struct Lookup<'a> {
    given: &'a str,
    matches: Vec<(Subject, Record)>,
    /// Those of the matches, and of their sessions and calls.
    ids: BTreeSet<Text>,
    related: Vec<Record>,
}

impl<'a> Lookup<'a> {
    pub fn new(given: &'a str) -> Self {
        Self { given, matches: Vec::new(), ids: BTreeSet::new(), related: Vec::new() }
    }

    pub fn add(&mut self, record: Record) {
        let is_it = |id: &Text| {
            id == self.given
                || (id.ends_with(self.given.rsplit('-').next().unwrap_or_default())
                    && short_id(id) == self.given)
        };
        if let Some(subject) =
            Subject::ALL.into_iter().find(|it| it.id_in(&record).is_some_and(is_it))
        {
            self.ids.extend([&record.id, &record.session_id].into_iter().flatten().cloned());
            self.matches.push((subject, record));
        }
    }

    /// What every id that fits starts and ends with. A short id lacks what comes between.
    pub fn start_and_ending(&self) -> (&'a str, &'a str) {
        self.given.split_at(self.given.find('-').filter(|at| *at == SHORT_NONCE).unwrap_or(0))
    }

    /// The ids that `add_related` looks for. `None` if the matches are whole sessions.
    pub fn related_ids(&self) -> Option<Vec<Text>> {
        let has_others = self.matches.iter().any(|(subject, _)| *subject != Subject::Session);
        has_others.then(|| self.ids.iter().cloned().collect())
    }

    /// Takes what was captured of the calls, and how their sessions ended.
    pub fn add_related(&mut self, record: Record) {
        let has = |id: &Option<Text>| id.as_ref().is_some_and(|it| self.ids.contains(it));
        let is_related = has(&record.call_id)
            || (record.event() == Some(Event::Session) && has(&record.session_id));
        if is_related && !has(&record.id) {
            self.related.push(record);
        }
    }

    /// The error has the ids that fit, if they are several.
    pub fn finish(self) -> Result<Found, Vec<String>> {
        let subject = self.matches.iter().map(|it| it.0).min().ok_or(Vec::new())?;
        let mut records: Vec<_> = self
            .matches
            .into_iter()
            .filter(|(own, _)| *own == subject)
            .map(|(_, record)| record)
            .collect();
        let ids: BTreeSet<_> = records.iter().filter_map(|it| subject.id_in(it).cloned()).collect();
        let Some(id) = ids.first().cloned().filter(|_| ids.len() == 1) else {
            return Err(ids.into_iter().map(String::from).collect());
        };
        records.extend(self.related);
        records.sort_by_key(|record| {
            // Counters are in hexadecimal, so the longer is the later.
            let id = record.id.clone().unwrap_or_default();
            (
                record.end_ts.or(record.ts),
                record.event() == Some(Event::Session),
                record.event() != Some(Event::SessionStart),
                id.len(),
                id,
            )
        });
        Ok(Found { subject, id, records, more: 0 })
    }
}
