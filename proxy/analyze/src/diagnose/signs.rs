//! Says of each batch of rows how it went: well, with which error, or with no reply.

use foldhash::HashMap;
use mcpblame_record::{ErrorClass, Flag, Outcome, Text};

use super::Options;
use super::batches::{Batches, Summary};
use super::history::Tools;
use super::typical::Typical;
use crate::dataset::{Dataset, Ending, Interner, Role, Row};
use crate::signature::normalize;

pub(super) const NO_TEXT: &str = "no text";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sign {
    Good,
    /// The number of its signature.
    Error(u32),
    Hang,
    /// A session that never became usable.
    NoStart,
    /// It shows nothing either way, as when a client cancels at once, or the fault was the proxy's.
    Neutral,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Signature {
    pub(super) text: Text,
    code: Option<i64>,
    pub(super) class: Option<ErrorClass>,
    /// It came as a success, and reads like an error or breaks the output schema.
    pub(super) is_shape: bool,
    /// A stdio server died with the call in flight.
    pub(super) is_crash: bool,
    /// The user has declared it to be no trouble.
    pub(super) is_expected: bool,
}

impl Signature {
    fn new(ending: &Ending, tool: Option<&str>, is_stdio: bool, options: &Options) -> Self {
        let class = ending.words[1].as_deref();
        let is_expected = options.expected.iter().any(|expected| {
            let code = ending.code.map(|it| it.to_string());
            expected.covers(tool, [ending.message.as_deref(), class, code.as_deref()])
        });
        let text =
            ending.message.as_ref().map(|it| normalize(it, tool)).filter(|it| !it.is_empty());
        Self {
            text: text.unwrap_or_else(|| describe(ending)).into(),
            code: ending.code,
            class: ending.class,
            is_shape: !ending.failed,
            is_crash: is_stdio && ending.outcome == Some(Outcome::Unanswered),
            is_expected,
        }
    }
}

/// All that is known of an error with no text.
fn describe(ending: &Ending) -> String {
    let kind = match ending.failed {
        true => NO_TEXT,
        false if ending.has(Flag::SuspectedError) => "a success that reads like an error",
        false => "a result that breaks its schema",
    };
    let details = [
        Some(kind.to_owned()),
        ending.words[1].as_ref().map(|class| format!("class {class}")),
        ending.code.map(|code| format!("code {code}")),
        ending.http_status.filter(|it| *it >= 400).map(|status| format!("HTTP {status}")),
        ending.violations.first().map(Text::to_string),
    ];
    format!("({})", details.into_iter().flatten().collect::<Vec<_>>().join(", "))
}

pub(super) struct Signs {
    pub(super) of_batches: Vec<Sign>,
    pub(super) signatures: Interner<Signature>,
    /// For each signature, the place of its first row, and how many it has.
    pub(super) occurrences: Vec<(u32, u64)>,
    /// For each tool or method, whether any row of it went badly.
    pub(super) has_bad: Vec<bool>,
    /// By the numbers of the ending and the request.
    known: HashMap<(u32, u32), u32>,
}

impl Signs {
    pub(super) fn new(
        data: &Dataset,
        batches: &Batches,
        tools: &Tools,
        typical: &[Typical],
        failed_starts: &[bool],
        options: &Options,
    ) -> Self {
        let (of_batches, signatures, occurrences, known) = Default::default();
        let has_bad = vec![false; typical.len()];
        let mut signs = Self { of_batches, signatures, occurrences, has_bad, known };
        for batch @ Summary { row, .. } in &batches.all {
            let (ending, tool) = (&data.endings[row.ending], tools.of_row(row) as usize);
            let sign = match row.role {
                _ if ending.has(Flag::ProxyFault) => Sign::Neutral,
                Role::Session | Role::Start if failed_starts[row.session as usize] => Sign::NoStart,
                _ if failed_starts[row.session as usize] => Sign::Neutral,
                _ if is_bad_exit(data, row) => Sign::Neutral,
                Role::Session if row.failed => signs.error(data, batch, options),
                Role::Session | Role::Start => Sign::Good,
                _ if is_hang(data, row, typical[tool]) => Sign::Hang,
                Role::Uncounted if ending.outcome == Some(Outcome::Ok) => Sign::Good,
                Role::Uncounted => Sign::Neutral,
                _ if row.failed || has_bad_shape(ending) => signs.error(data, batch, options),
                _ => Sign::Good,
            };
            signs.has_bad[tool] |= matches!(sign, Sign::Error(_) | Sign::Hang);
            signs.of_batches.push(sign);
        }
        signs
    }

    fn error(&mut self, data: &Dataset, batch: &Summary, options: &Options) -> Sign {
        let row = &batch.row;
        let number = *self.known.entry((row.ending, row.request)).or_insert_with(|| {
            let tool = data.requests[row.request].tool.as_deref();
            self.signatures.id(Signature::new(
                &data.endings[row.ending],
                tool,
                data.sources[row.source].is_stdio,
                options,
            ))
        });
        if number as usize == self.occurrences.len() {
            self.occurrences.push((batch.place, 0));
        }
        self.occurrences[number as usize].1 += u64::from(batch.count);
        Sign::Error(number)
    }

    pub(super) fn signature_of(&self, row: &Row) -> Option<&Signature> {
        Some(&self.signatures[*self.known.get(&(row.ending, row.request))?])
    }

    pub(super) fn is_expected(&self, row: &Row) -> bool {
        self.signature_of(row).is_some_and(|it| it.is_expected)
    }
}

/// Two bits, with all that a row's sign takes from its session.
#[inline]
pub(super) fn traits_of_session(data: &Dataset, failed_starts: &[bool], row: &Row) -> u8 {
    u8::from(failed_starts[row.session as usize]) << 1 | u8::from(is_bad_exit(data, row))
}

#[inline]
fn is_bad_exit(data: &Dataset, row: &Row) -> bool {
    row.role == Role::Session
        && data.sessions[row.session as usize].life.is_some_and(|it| data.lives[it].is_bad_exit())
}

fn has_bad_shape(ending: &Ending) -> bool {
    ending.has(Flag::SuspectedError)
        || ending.violations.iter().any(|it| it.starts_with("structuredContent"))
}

/// The client gave up, however soon, on a call that should long have had its reply.
fn is_hang(data: &Dataset, row: &Row, typical: Typical) -> bool {
    let (ending, request) = (&data.endings[row.ending], &data.requests[row.request]);
    ending.got_no_reply()
        && request.is_work
        && !request.is_from_server
        && match ending.failed {
            true => ending.class == Some(ErrorClass::Timeout),
            false => typical.is_overdue(row.duration_ms),
        }
}
