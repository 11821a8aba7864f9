//! The one record type, and the values that every other crate shares. No clock, and no I/O but for reading the machine's time zone.
//!
//! `fields` declares each field once, and every format is derived from that.

mod columns;
pub mod display;
mod fault;
mod fields;
mod from_json;
pub mod json;
mod json_schema;
mod local_time;
pub mod micros;
pub mod pinning;
mod plain_json;
pub mod registry;
mod selection;
mod session;
mod suggestions;
mod summaries;
pub mod text;
mod time;
mod to_json;
pub mod units;
mod value;
mod words;

pub use columns::{ColumnSink, Columns, Group, Reach, text_key};
pub use fields::{FIELDS, Field, Record};
pub use from_json::{Parsed, parse_json};
pub use json_schema::json_schema;
pub use local_time::show_local_time;
pub use plain_json::{Member, PlainLines, pick_fields};
pub use selection::Selection;
pub use session::{CallsSeen, SessionSummary};
pub use suggestions::Suggestions;
pub use summaries::{Stretch, SummaryParts, SummarySink};
pub use text::Text;
pub use time::{Moment, Timestamp};
pub use value::{FieldType, Labels, Value, ValueRef};
pub use words::*;

/// The `schema` of every record that this release writes.
pub const SCHEMA_VERSION: i64 = 1;

/// The requests that do an agent's work. Only they make up a rate's denominator when they succeed.
pub fn is_work(method: &str) -> bool {
    matches!(method, "tools/call" | "prompts/get" | "resources/read")
}

impl Record {
    pub fn event(&self) -> Option<Event> {
        Event::parse(self.event.as_deref()?)
    }

    pub fn has_flag(&self, flag: Flag) -> bool {
        self.flags.iter().flatten().any(|word| word == flag.word())
    }

    pub fn is_injected(&self) -> bool {
        self.has_flag(Flag::Injected)
    }

    /// The `flags` of a record that is made from this one.
    pub fn inherited_flags(&self) -> Option<Vec<Text>> {
        self.is_injected().then(|| Flag::Injected.field().into_iter().collect())
    }

    /// Whether a call was an era probe or met a routine refusal, such as the 401 before a sign-in.
    pub fn is_probe(&self) -> bool {
        self.has_flag(Flag::Negotiation) || self.method.as_deref() == Some("server/discover")
    }

    /// Whether it says what a hash in other records stands for.
    pub fn is_definition(&self) -> bool {
        matches!(self.event(), Some(Event::Contract | Event::Shape | Event::Dependencies))
    }

    /// Whether `accept` wrote it. It holds from its time on.
    pub fn is_acceptance(&self) -> bool {
        self.event() == Some(Event::Notice)
            && [NoticeKind::Accepted.field(), NoticeKind::AcceptanceUndone.field()]
                .contains(&self.kind)
    }

    /// Whether a call is to a tool, a prompt or a resource. One that names no method is.
    pub fn is_work(&self) -> bool {
        self.method.as_deref().is_none_or(is_work)
    }

    /// Also for a row of someone else's log that has an outcome and no `failed`.
    pub fn is_failure(&self) -> bool {
        let failing = [
            "error",
            "failed",
            "failure",
            "protocol_error",
            "tool_error",
            "transport_error",
            "unanswered",
        ];
        self.failed
            .unwrap_or_else(|| self.outcome.as_deref().is_some_and(|it| failing.contains(&it)))
    }

    /// Whether a call belongs in a rate's denominator. A row that does not say is judged as the
    /// observer would have judged it.
    pub fn is_counted(&self) -> bool {
        self.counted.unwrap_or_else(|| {
            let unfinished = ["cancelled", "continued", "unobserved"];
            self.is_failure()
                || (self.is_work()
                    && !self.outcome.as_deref().is_some_and(|it| unfinished.contains(&it)))
        })
    }
}
