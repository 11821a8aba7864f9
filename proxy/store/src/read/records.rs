//! For readers that take one record at a time.

use foldhash::HashMap;
use mcpblame_record::{ColumnSink, Columns, Group, Reach, Record, Text, Timestamp};

use super::Logs;
use super::unread::Unread;

/// So many different records are remembered.
const MAX_KNOWN: usize = 20_000;
const SESSION_ID: &str = "session_id";

/// Takes whole records, and no columns.
struct Whole<'a> {
    since: Option<Timestamp>,
    each: &'a mut dyn FnMut(Record),
}

impl ColumnSink for Whole<'_> {
    fn add(&mut self, record: Record) {
        (self.each)(record);
    }

    fn reach(&self) -> Reach {
        Reach { first: self.since, ..Reach::default() }
    }
}

/// Builds a record only for values that it has not met.
struct Partial<'a> {
    fields: &'a [&'static str],
    known: HashMap<u64, Box<Record>>,
    /// The last, with its key.
    session: Option<(u64, Option<Text>)>,
    each: &'a mut dyn FnMut(&Record),
}

impl ColumnSink for Partial<'_> {
    fn add(&mut self, record: Record) {
        (self.each)(&record);
    }

    fn groups(&self) -> Option<Vec<Group>> {
        let (session, others) = self.fields.iter().partition(|field| **field == SESSION_ID);
        Some(vec![others, session])
    }

    fn add_columns(&mut self, columns: &Columns<'_>) {
        if self.known.len() > MAX_KNOWN {
            self.known.clear();
        }
        for &row in columns.rows {
            let [own, session] = [0, 1].map(|group| columns.keys[group][row]);
            let record = self.known.entry(own).or_insert_with(|| (columns.read)(0, row).into());
            self.session.take_if(|(known, _)| *known != session);
            let (_, id) =
                self.session.get_or_insert_with(|| (session, (columns.read)(1, row).session_id));
            (record.ts, record.session_id) = (columns.times[row], id.clone());
            (self.each)(record);
        }
    }
}

impl Logs {
    /// Gives each record once.
    pub fn read(&self, each: &mut dyn FnMut(Record)) -> Unread {
        self.read_since(None, each)
    }

    /// The same, but it may leave out records from before that time.
    pub fn read_since(&self, since: Option<Timestamp>, each: &mut dyn FnMut(Record)) -> Unread {
        self.scan(&mut Whole { since, each })
    }

    /// The same and far quicker, but calls and sessions may have only their time and these fields.
    pub fn read_fields(&self, fields: &[&'static str], each: &mut dyn FnMut(&Record)) -> Unread {
        self.scan(&mut Partial { fields, known: HashMap::default(), session: None, each })
    }
}
