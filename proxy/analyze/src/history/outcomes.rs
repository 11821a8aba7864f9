//! Says of each row how it went: well, with which error, or with no reply.

use foldhash::HashMap;
use mcpblame_record::{ErrorClass, Flag, Outcome, Text};

use super::{Starts, drops};
use crate::dataset::{Dataset, Ending, Role, Row};
use crate::options::Options;
use crate::priors::{HANG_FACTOR, MIN_HANG_MS};
use crate::signature::normalize;
use crate::summary::typical::Typical;
use crate::summary::{CallOutcome, Dictionary, Signature};

pub(crate) const NO_TEXT: &str = "no text";

/// The outcome of each row and of each counted cell. Adds the errors' signatures to `names`.
pub(super) fn of_rows_and_cells(
    data: &Dataset,
    starts: &Starts,
    options: &Options,
    names: &mut Dictionary<'_>,
) -> (Vec<CallOutcome>, Vec<CallOutcome>) {
    let (drops, mut stored) = (drops::of_sessions(data), data.counted.labels.iter());
    // An error has no signature yet.
    let mut outcome = |row: &Row| {
        if let Some(label) = row.is_summarised.then(|| stored.next()).flatten() {
            return label.outcome;
        }
        let (ending, tool) =
            (&data.endings[row.ending], names.tool_of_request[row.request as usize]);
        let is_error = match (starts.failed[row.session as usize], row.role) {
            _ if ending.has(Flag::ProxyFault) => return CallOutcome::Neutral,
            (Some(failed_start), Role::Session | Role::Start) => return failed_start,
            (Some(_), _) => return CallOutcome::Neutral,
            (_, Role::Session) if is_bad_exit(data, row) => return CallOutcome::Neutral,
            (_, Role::Session) if row.failed => true,
            (_, Role::Session | Role::Start) => {
                return drops[row.session as usize].map_or(CallOutcome::Good, CallOutcome::Dropped);
            }
            _ if is_hang(data, row, names.typical[tool as usize]) => return CallOutcome::Hang,
            (_, Role::Uncounted) if ending.outcome == Some(Outcome::Ok) => false,
            (_, Role::Uncounted) => return CallOutcome::Neutral,
            _ => row.failed || is_faulty_success(ending),
        };
        if is_error { CallOutcome::Error(0) } else { CallOutcome::Good }
    };
    let (mut signatures, mut by_text) = (HashMap::default(), HashMap::default());
    let mut signed = |row: &Row, outcome: CallOutcome| {
        if outcome.signature().is_none() {
            return outcome;
        }
        let (ending, tool) =
            (&data.endings[row.ending], names.tool_of_request[row.request as usize]);
        let is_stdio = data.sources[row.source].is_stdio;
        CallOutcome::Error(*signatures.entry((row.ending, tool, is_stdio)).or_insert_with(|| {
            let tool = data.requests[row.request].tool.as_deref();
            let own = signature(ending, tool, is_stdio, options);
            // A server may send one error as a result for its tools, and with a code for the rest.
            let key = (own.text.clone(), [own.is_failure, own.is_crash, own.is_expected]);
            *by_text.entry(key).or_insert_with(|| names.signatures.id(own))
        }))
    };
    let of_rows = data.rows.iter().map(|row| signed(row, outcome(row))).collect();
    (of_rows, data.counted.cells.iter().map(|cell| signed(&cell.row, cell.outcome)).collect())
}

fn signature(ending: &Ending, tool: Option<&str>, is_stdio: bool, options: &Options) -> Signature {
    let code = ending.code.map(|code| code.to_string());
    let said = [ending.message.as_deref(), ending.words[1].as_deref(), code.as_deref()];
    let text = ending.message.as_ref().map(|text| normalize(text, tool));
    Signature {
        text: text.filter(|text| !text.is_empty()).unwrap_or_else(|| describe(ending)).into(),
        class: ending.class,
        fault: ending.fault,
        is_failure: ending.failed,
        is_crash: is_stdio && ending.outcome == Some(Outcome::Unanswered),
        is_expected: options.expected.iter().any(|expected| expected.covers(tool, said)),
    }
}

/// All that is known of an error with no text.
fn describe(ending: &Ending) -> String {
    let kind = match ending.failed {
        true => NO_TEXT,
        false if ending.has(Flag::SuspectedError) => "an error in its text and no `isError`",
        false => "a result that breaks the output schema",
    };
    let details = [
        Some(kind.to_owned()),
        ending.words[1].as_ref().map(|class| format!("class {class}")),
        ending.code.map(|code| format!("code {code}")),
        ending.http_status.filter(|status| *status >= 400).map(|status| format!("HTTP {status}")),
        ending.violations.first().map(Text::to_string),
    ];
    format!("({})", details.into_iter().flatten().collect::<Vec<_>>().join(", "))
}

fn is_bad_exit(data: &Dataset, row: &Row) -> bool {
    data.sessions[row.session as usize].life.is_some_and(|life| data.lives[life].is_bad_exit())
}

fn is_faulty_success(ending: &Ending) -> bool {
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
            false => row.duration_ms >= (HANG_FACTOR * typical.duration_ms).max(MIN_HANG_MS),
        }
}
