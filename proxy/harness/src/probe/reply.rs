//! What is kept of one answer, and how well an error in it would serve a model.

use mcpblame_analyze::{FindingRule, wording};
use mcpblame_contract::shape::is_id;
use mcpblame_observe::mask::SECRET;
use mcpblame_observe::suspected_error;
use mcpblame_record::Outcome;
use mcpblame_record::json::Json;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::shape::{self, ENVELOPE, Shape};
use super::{Call, Canary};
use crate::client::Answer;

/// Invalid request, method not found, invalid params, headers that differ from the body.
const CALLERS_FAULT: [i64; 4] = [-32600, -32601, -32602, -32020];
pub(super) const ACCEPTED: &str = "canary-accepted";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Reply {
    pub(super) call: String,
    pub(super) canary: Option<Canary>,
    pub(super) outcome: String,
    pub(super) error_code: Option<i64>,
    pub(crate) error_text: Option<String>,
    /// The ids of the rules that its error breaks.
    pub(super) faults: Vec<String>,
    pub(super) shape: Shape,
}

impl Reply {
    /// `answer` is an error if none came. `mask` takes the secrets out of an error's text.
    pub(super) fn new(
        call: &Call,
        canary: Option<Canary>,
        answer: Result<Answer, String>,
        mask: impl Fn(&str) -> String,
    ) -> Self {
        let (outcome, error_code, text, mut result) = match answer {
            Err(cause) => (Outcome::Unanswered, None, Some(cause), Value::Null),
            Ok(Answer::Error { code, message }) => {
                (Outcome::ProtocolError, Some(code), Some(message), Value::Null)
            }
            Ok(Answer::Result(it)) if it["isError"] == true => {
                (Outcome::ToolError, None, Some(text_of(&it)), Value::Null)
            }
            Ok(Answer::Result(it)) if is_unfinished(&it) => {
                (Outcome::Continued, None, None, Value::Null)
            }
            Ok(Answer::Result(it)) => (Outcome::Ok, None, None, it),
        };
        let mut faults: Vec<_> = match &text {
            Some(text) if outcome != Outcome::Unanswered => {
                faults_of(text, error_code, call, canary.as_ref())
            }
            _ if reads_as_failed(&result) => vec![FindingRule::ErrorAsSuccess.id()],
            _ => Vec::new(),
        };
        if outcome == Outcome::Ok
            && faults.is_empty()
            && canary.as_ref().is_some_and(|it| it.is_forbidden)
        {
            faults.push(ACCEPTED);
        }
        result
            .as_object_mut()
            .into_iter()
            .for_each(|object| object.retain(|key, _| !ENVELOPE.contains(&key.as_str())));
        Self {
            call: call.name.clone(),
            outcome: outcome.word().into(),
            error_code,
            error_text: text.map(|it| mask(&it)),
            faults: faults.into_iter().map(String::from).collect(),
            shape: if outcome == Outcome::Ok && canary.is_none() {
                shape::infer(&result, call)
            } else {
                Shape::new()
            },
            canary,
        }
    }

    /// For a call that no plan has.
    pub(crate) fn of(answer: Result<Answer, String>) -> Self {
        Self::new(&Call::default(), None, answer, str::to_owned)
    }

    /// Also if it only reads like an error.
    pub(crate) fn has_failed(&self) -> bool {
        self.error_text.is_some()
            || self.faults.iter().any(|it| it == FindingRule::ErrorAsSuccess.id())
    }

    pub(super) fn title(&self) -> String {
        self.canary
            .as_ref()
            .map_or(self.call.clone(), |it| format!("{} {}", self.call, it.phrase()))
    }

    pub(crate) fn is_answered(&self) -> bool {
        self.outcome != Outcome::Unanswered.word()
    }

    /// The first of these paths that a result does not have. It is most likely a slip.
    pub(super) fn first_missing<'a>(&self, patterns: &'a [String]) -> Option<&'a String> {
        let is_there = |pattern: &String| {
            self.shape.keys().any(|path| shape::is_under(path, std::slice::from_ref(pattern)))
        };
        patterns.iter().find(|it| !self.shape.is_empty() && !is_there(it))
    }

    /// Its error's words, without the ids and times that differ from one call to the next.
    pub(super) fn wording(&self) -> Vec<&str> {
        let text = self.error_text.as_deref().unwrap_or_default();
        let words = text.split(|c: char| c.is_whitespace() || "\"'`,;=()[]{}".contains(c));
        let varies = |word: &&str| {
            word.len() > 3 && (is_id(word.trim_end_matches(['.', ':'])) || word.contains(SECRET))
        };
        words.filter(|it| !it.is_empty() && !varies(it)).collect()
    }
}

fn is_unfinished(result: &Value) -> bool {
    result["resultType"].as_str().is_some_and(|it| it != "complete") || result["task"].is_object()
}

pub(crate) fn text_of(result: &Value) -> String {
    let parts =
        result["content"].as_array().into_iter().flatten().filter_map(|it| it["text"].as_str());
    parts.collect::<Vec<_>>().join("\n")
}

fn reads_as_failed(result: &Value) -> bool {
    let parts = [&result["content"][0]["text"], &result["structuredContent"]];
    let texts = parts.map(|it| (!it.is_null()).then(|| it.to_string()));
    let [text, structured] =
        texts.each_ref().map(|text| text.as_ref().map(|it| Json::whole(it.as_bytes())));
    suspected_error(text, structured).is_some()
}

fn faults_of(
    text: &str,
    code: Option<i64>,
    call: &Call,
    canary: Option<&Canary>,
) -> Vec<&'static str> {
    let given = call.arguments.as_object().into_iter().flat_map(|it| it.keys());
    let names = given.chain(canary.map(|it| &it.field)).map(String::as_str);
    let rules = [
        (FindingRule::DeadEnd, !wording::names_a_fix(text, names)),
        (FindingRule::LeakedInternals, wording::leak(text).is_some()),
        (FindingRule::Instructions, wording::instruction(text).is_some()),
        (FindingRule::WrongChannel, code.is_some_and(|it| !CALLERS_FAULT.contains(&it))),
    ];
    rules.into_iter().filter(|it| it.1).map(|it| it.0.id()).collect()
}
