//! Whose fault a failed call is. One table decides it, here and in the SQL views.

use crate::Fault::{Caller, Dependency, Server, Unknown};
use crate::{Fault, Record, text};

/// Servers say what went wrong first. Later text is more likely an echo or a stack trace.
const READ_CHARACTERS: usize = 400;

/// Each holds a list whose items are parted by `|`.
enum Sign {
    Flag(&'static str),
    /// The start of a violation.
    Violation(&'static str),
    Class(&'static str),
    Outcome(&'static str),
    Status(&'static str),
    /// Whole words in lower case, with nothing that a regular expression would take for its own.
    Says(&'static str),
}

/// The first that fits decides.
const RULES: &[(Sign, Fault)] = &[
    (Sign::Flag("proxy_fault"), Unknown),
    (Sign::Class("invalid_output|session_lost"), Server),
    (Sign::Class("invalid_arguments|unknown_tool|protocol_version"), Caller),
    (Sign::Status("400|401|403|405|406|413|415|429"), Caller),
    // The server never answered. Any words are the proxy's, or a balancer's.
    (Sign::Outcome("transport_error|unanswered|cancelled"), Server),
    (
        Sign::Says(
            "502|503|504|bad gateway|unavailable|upstream|econnrefused|econnreset|etimedout|\
             enotfound|eai_again|enetunreach|ehostunreach|epipe|timeout|timed out|rate limit|\
             too many requests|fetch failed|name resolution|could not connect|connection refused|\
             connection reset|connection closed|no connection|connection pool|too many connections|\
             deadlock|401|unauthorized|invalid api key|bad credentials|token has expired",
        ),
        Dependency,
    ),
    (
        Sign::Says(
            "500|internal error|internal server error|traceback|panic|panicked|out of memory|typeerror|\
             attributeerror|keyerror|indexerror|nameerror|importerror|modulenotfounderror|\
             referenceerror|nullpointerexception|nil pointer|cannot read properties|\
             cannot read property|is not a function|is not iterable|has no attribute|nonetype|\
             unhandled|cannot find module|no module named",
        ),
        Server,
    ),
    (Sign::Violation("arguments"), Caller),
    (Sign::Class("auth|rate_limited|timeout"), Dependency),
    (
        Sign::Says(
            "400|404|409|422|not found|does not|no such|enoent|invalid|must|already|syntax|\
             violates|required|expected|unknown|not allowed|denied|missing|cannot be|\
             not available|not enough|ambiguous|too long|exceeds",
        ),
        Caller,
    ),
    // SDKs give this class to any exception, so the words come first.
    (Sign::Class("internal|transport"), Server),
];

fn has_phrase(text: &str, phrase: &str) -> bool {
    let is_letter = |it: char| it.is_ascii_alphanumeric() || it == '_';
    text.match_indices(phrase).any(|(at, _)| {
        !text[..at].ends_with(is_letter) && !text[at + phrase.len()..].starts_with(is_letter)
    })
}

impl Sign {
    fn fits(&self, call: &Record, said: &str) -> bool {
        let is_among =
            |list: &str, word: Option<&str>| list.split('|').any(|item| Some(item) == word);
        match *self {
            Self::Flag(flag) => call.flags.iter().flatten().any(|own| own == flag),
            Self::Violation(start) => {
                call.violations.iter().flatten().any(|own| own.starts_with(start))
            }
            Self::Class(list) => is_among(list, call.error_class.as_deref()),
            Self::Outcome(list) => is_among(list, call.outcome.as_deref()),
            Self::Status(list) => list.split('|').any(|item| item.parse().ok() == call.http_status),
            Self::Says(list) => list.split('|').any(|phrase| has_phrase(said, phrase)),
        }
    }

    fn in_sql(&self) -> String {
        let among =
            |column: &str, list: &str| format!("{column} IN ('{}')", list.replace('|', "', '"));
        match *self {
            Self::Flag(flag) => format!("list_contains(flags, '{flag}')"),
            Self::Violation(start) => {
                format!(
                    "contains(chr(10) || array_to_string(violations, chr(10)), chr(10) || '{start}')"
                )
            }
            Self::Class(list) => among("error_class", list),
            Self::Outcome(list) => among("outcome", list),
            Self::Status(list) => among("http_status::VARCHAR", list),
            Self::Says(list) => format!(
                r"regexp_matches(lower(left(error_message, {READ_CHARACTERS})), '\b({list})\b')"
            ),
        }
    }
}

impl Fault {
    /// `None` for a call that did not fail. A record that has the field keeps it.
    pub fn of(call: &Record) -> Option<Self> {
        let written = || call.fault.as_deref().and_then(Self::parse);
        call.is_failure().then(|| written().unwrap_or_else(|| Self::of_error(call)))
    }

    /// Whether or not its error was sent as one.
    pub fn of_error(call: &Record) -> Self {
        let said = call.error_message.as_deref().unwrap_or_default();
        let end = said.char_indices().nth(READ_CHARACTERS).map_or(said.len(), |it| it.0);
        let said = text::prefix(said, end).to_lowercase();
        RULES.iter().find(|(sign, _)| sign.fits(call, &said)).map_or(Unknown, |rule| rule.1)
    }

    /// The same, as an expression on a failed call that lacks the field.
    pub fn in_sql() -> String {
        let branch = |(sign, fault): &(Sign, Self)| {
            format!("WHEN {} THEN '{}' ", sign.in_sql(), fault.word())
        };
        format!(
            "CASE {}ELSE '{}' END",
            RULES.iter().map(branch).collect::<String>(),
            Unknown.word()
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_is_put_down_to_whoever_can_mend_it() {
        for (fields, fault) in [
            (r#""error_message":"Record <n> not found""#, Caller),
            (r#""error_message":"Request failed","violations":["arguments/id:required"]"#, Caller),
            (r#""error_class":"auth","http_status":401,"outcome":"transport_error""#, Caller),
            (r#""error_class":"internal","error_message":"No such file""#, Caller),
            (r#""error_message":"TypeError: q.trimm is not a function""#, Server),
            (r#""error_class":"internal","error_message":"Oh dear""#, Server),
            (r#""outcome":"transport_error","error_message":"HTTP 502""#, Server),
            (r#""error_message":"connect ECONNREFUSED 10.0.3.7:5432""#, Dependency),
            (r#""error_class":"auth","error_message":"GitHub: 401 Bad credentials""#, Dependency),
            (r#""error_message":"Order 15023 is locked""#, Unknown),
            (r#""outcome":"transport_error","flags":["proxy_fault"]"#, Unknown),
            (r#""error_message":"not found","fault":"server""#, Server),
        ] {
            let line = format!(r#"{{"event":"mcp_call","failed":true,{fields}}}"#);
            let call = crate::parse_json(line.as_bytes()).unwrap().record;
            assert_eq!(Fault::of(&call), Some(fault), "{fields}");
        }
        assert_eq!(Fault::of(&Record::default()), None);
    }
}
