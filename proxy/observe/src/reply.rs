//! What a result or an error says, before it is judged against its request.

use std::borrow::Cow;

use mcpblame_record::json::{Json, JsonType};
use mcpblame_record::{Flag, Flags, Outcome};

use crate::classify;
use crate::digest::digest;
use crate::message::{Message, Parts, RESULT};
use crate::request::{Implementation, pick};
use crate::suspected_error::{SHORT_BYTES, may_be_error, suspected_error};

const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
const REQUEST_CANCELLED: i64 = -32800;
/// The client is to complete a step in a browser, and then call again.
const URL_ELICITATION_REQUIRED: i64 = -32042;
/// Only so much error text is decoded. It is more than masking looks at.
const TEXT_BYTES: usize = 32 << 10;
/// Room for the words with which an error opens.
const OPENING_BYTES: usize = 128;

#[derive(Clone)]
pub(crate) struct Reply<'a> {
    pub(crate) outcome: Outcome,
    pub(crate) code: Option<i64>,
    pub(crate) text: Option<Cow<'a, str>>,
    pub(crate) result: Option<Json<'a>>,
    pub(crate) content: Option<Json<'a>>,
    pub(crate) structured_content: Option<Json<'a>>,
    /// The server's identity, which results carry from 2026-07-28 on.
    pub(crate) stamp: Option<Implementation>,
    /// The task that this reply hands out.
    pub(crate) task: Option<u64>,
    /// It says that a task has failed, and a later reply may say how.
    pub(crate) is_provisional: bool,
    pub(crate) flags: Flags,
    pub(crate) raw: &'a [u8],
    pub(crate) size: usize,
}

impl<'a> Reply<'a> {
    fn new(outcome: Outcome, message: &Message<'a>) -> Self {
        let Message { flags, raw, size, .. } = *message;
        let (code, text, result, stamp, task) = (None, None, None, None, None);
        Self {
            outcome,
            code,
            text,
            result,
            content: None,
            structured_content: None,
            stamp,
            task,
            is_provisional: false,
            flags,
            raw,
            size,
        }
    }

    pub(crate) fn from_error(error: Json<'a>, message: &Message<'a>) -> Self {
        let mut reply = Self::new(Outcome::ProtocolError, message);
        reply.take_error(error);
        reply
    }

    pub(crate) fn from_result(result: Json<'a>, parts: Parts<'a>, message: &Message<'a>) -> Self {
        let mut reply = Self::new(Outcome::Ok, message);
        reply.take_result(result, parts);
        // Whatever would have made it an error may be in the part that is missing.
        if reply.outcome == Outcome::Ok && message.flags.has(Flag::Truncated) {
            reply.outcome = Outcome::Unobserved;
        }
        reply
    }

    fn take_error(&mut self, error: Json<'a>) {
        let [code, message, data] = error.pick(["code", "message", "data"]);
        self.code = code.and_then(Json::as_i64);
        self.text = join([message, data, Some(error)].into_iter().flatten());
        self.outcome = match self.code {
            Some(REQUEST_CANCELLED) => Outcome::Cancelled,
            Some(URL_ELICITATION_REQUIRED) => Outcome::Continued,
            _ => Outcome::ProtocolError,
        };
    }

    fn take_result(&mut self, result: Json<'a>, parts: Parts<'a>) {
        let [is_error, meta, kind, content, structured, task, task_id] = parts;
        let stamp = meta.and_then(|meta| meta.get(SERVER_INFO));
        (self.result, self.content, self.structured_content) = (Some(result), content, structured);
        self.stamp = self.stamp.take().or(stamp.map(Implementation::read));
        let kind = kind.and_then(Json::as_str);
        let task_id = match kind.as_deref() {
            Some("task") => task_id,
            _ => task.and_then(|task| task.get("taskId")),
        };
        self.task = task_id.and_then(Json::as_text).map(digest);

        let texts = || content.into_iter().flat_map(Json::elements).filter_map(|it| it.get("text"));
        if is_error
            .is_some_and(|value| matches!(value.raw(), b"true" | b"True" | b"1" | br#""true""#))
        {
            self.outcome = Outcome::ToolError;
            self.text = join(texts().chain(content));
            self.code = self.text.as_deref().and_then(classify::code_in_text);
        } else if self.task.is_some() || matches!(kind.as_deref(), Some("task" | "input_required"))
        {
            self.outcome = Outcome::Continued;
        } else {
            let first = content.and_then(start_of_first_text);
            self.text = suspected_error(first, structured).map(Cow::from);
            self.flags.add_if(Flag::SuspectedError, self.text.is_some());
        }
    }

    /// Turns the reply to a poll into the task's own outcome. False while that is not known.
    pub(crate) fn take_final_task_state(&mut self) -> bool {
        let [status, message, result, error] =
            pick(self.result, ["status", "statusMessage", "result", "error"]);
        let status = status.and_then(Json::as_str);
        match (status.as_deref(), result, error) {
            (Some("cancelled"), ..) => self.outcome = Outcome::Cancelled,
            (Some("completed" | "failed"), _, Some(error)) => self.take_error(error),
            (Some("completed" | "failed"), Some(result), _) => {
                self.take_result(result, result.pick(RESULT))
            }
            // In 2025-11-25 the outcome is what `tasks/result` returns. But after this status, some
            // clients never ask.
            (Some("failed"), ..) => self.is_provisional = true,
            _ => return false,
        }
        if status.as_deref() == Some("failed") && self.outcome == Outcome::Ok {
            (self.outcome, self.text) = (Outcome::ToolError, join(message.into_iter()));
        }
        true
    }
}

/// Only so much of it is judged, so a long one is not read to its end.
fn start_of_first_text(content: Json<'_>) -> Option<Json<'_>> {
    let text_of = |item| Json::members(item).rest_from("text");
    let first = Json::whole(content.raw().strip_prefix(b"[")?);
    let rest = text_of(first).or_else(|| content.elements().skip(1).find_map(text_of))?;
    let start = |bytes: usize| Some(Json::split(&rest[..rest.len().min(bytes)])?.0);
    start(OPENING_BYTES).filter(|it| may_be_error(*it)).and_then(|_| start(2 * SHORT_BYTES))
}

/// The strings among `parts`, one to a line.
fn join<'a>(parts: impl Iterator<Item = Json<'a>>) -> Option<Cow<'a, str>> {
    let mut joined: Option<Cow<'a, str>> = None;
    for part in parts.filter(|part| part.kind() == JsonType::String) {
        let start = Json::whole(&part.raw()[..part.raw().len().min(TEXT_BYTES)]);
        let Some(text) = start.as_str().filter(|text| !text.is_empty()) else { continue };
        match &mut joined {
            None => joined = Some(text),
            Some(joined) if joined.len() < TEXT_BYTES => joined.to_mut().extend(["\n", &text]),
            Some(_) => break,
        }
    }
    joined
}
