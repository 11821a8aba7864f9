//! JSON-RPC envelopes. A message counts whenever its id and its method, result or error show.

use std::borrow::Cow;

use mcpblame_record::json::{Json, JsonType};
use mcpblame_record::{Flag, Flags, Text, text};
use memchr::memmem;

use crate::digest::digest;
use crate::framing::Frame;

/// The members of `params` that a record needs.
pub(crate) const PARAMS: [&str; 7] =
    ["name", "arguments", "_meta", "taskId", "clientInfo", "protocolVersion", "cursor"];

pub(crate) type Params<'a> = [Option<Json<'a>>; PARAMS.len()];

/// The members of a result that a record needs.
pub(crate) const RESULT: [&str; 7] =
    ["isError", "_meta", "resultType", "content", "structuredContent", "task", "taskId"];

pub(crate) type Parts<'a> = [Option<Json<'a>>; RESULT.len()];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Peer {
    Client,
    Server,
}

impl Peer {
    pub(crate) fn other(self) -> Self {
        if self == Self::Client { Self::Server } else { Self::Client }
    }

    pub(crate) fn word(self) -> &'static str {
        if self == Self::Client { "client" } else { "server" }
    }
}

/// Kept as written: a float would merge 9007199254740993 with its neighbour.
#[derive(Clone, Debug)]
pub(crate) struct Id {
    pub(crate) text: Text,
    /// Tells `7` from `"7"` and `7.0`.
    pub(crate) exact: u64,
    /// The same for all three, as it is to the SDKs' clients.
    pub(crate) loose: u64,
}

impl Id {
    pub(crate) fn read(json: Json<'_>) -> Self {
        let written = json.as_text().unwrap_or_else(|| String::from_utf8_lossy(json.raw()));
        let whole_number = || {
            let number: f64 = written.contains(['.', 'e', 'E']).then(|| written.parse().ok())??;
            (number.fract() == 0.0 && number.abs() < 2f64.powi(53)).then_some(number as i64)
        };
        let plain = (json.kind() == JsonType::Number).then(whole_number).flatten();
        Self {
            text: text::name(&written),
            exact: digest((json.kind() == JsonType::String, &*written)),
            loose: plain.map_or_else(|| digest(&*written), |whole| digest(&*whole.to_string())),
        }
    }
}

pub(crate) enum Body<'a> {
    Request { id: Id, method: Cow<'a, str>, params: Params<'a> },
    Notification { method: Cow<'a, str>, params: Option<Json<'a>> },
    Result { id: Id, result: Json<'a>, parts: Parts<'a> },
    Error { id: Option<Id>, error: Json<'a> },
}

pub(crate) struct Message<'a> {
    pub(crate) body: Body<'a>,
    pub(crate) raw: &'a [u8],
    pub(crate) size: usize,
    pub(crate) flags: Flags,
}

/// Gives each message in the frame, and returns whether it held nothing else.
pub(crate) fn read<'a>(frame: Frame<'a>, mut each: impl FnMut(Message<'a>)) -> bool {
    let mut flags = Flags::default();
    let without_bom = frame.bytes.strip_prefix(b"\xEF\xBB\xBF");
    flags.add_if(Flag::Bom, without_bom.is_some());
    flags.add_if(Flag::Oversize, frame.oversize);
    let mut rest = without_bom.unwrap_or(frame.bytes).trim_ascii();
    let mut all_messages = true;
    let mut deliver = |json: Json<'a>, flags: Flags| {
        let (message, after) = read_object(json, flags);
        all_messages &= message.is_some();
        if let Some(mut message) = message {
            if frame.oversize && !flags.has(Flag::Batch) {
                message.size = frame.size;
            }
            each(message);
        }
        after
    };
    while !rest.is_empty() {
        rest = match Json::whole(rest).kind() {
            JsonType::Array => {
                let Some((batch, after)) = Json::split(rest) else { return false };
                if batch.elements().next().is_none_or(|first| first.kind() != JsonType::Object) {
                    return false;
                }
                for element in batch.elements() {
                    deliver(element, flags.with(Flag::Batch));
                }
                after
            }
            JsonType::Object => deliver(Json::whole(rest), flags),
            _ => return false,
        }
        .trim_ascii_start();
    }
    all_messages
}

/// The message that `json` starts with, and the bytes after it.
fn read_object<'a>(json: Json<'a>, mut flags: Flags) -> (Option<Message<'a>>, &'a [u8]) {
    let [mut version, mut id, mut method, mut error] = [None; 4];
    let (mut params, mut result) = (None, None);
    let (mut members, mut looks_logged) = (json.members(), false);
    while let Some(key) = members.next_key() {
        let mut present = || members.value().filter(|value| !value.is_null());
        match &*key {
            b"jsonrpc" => version = present(),
            b"id" => id = present(),
            b"method" => method = present(),
            b"params" => params = members.value_picking(PARAMS).filter(|it| !it.0.is_null()),
            b"result" => result = members.value_picking(RESULT),
            b"error" => error = present().filter(|error| error.as_bool() != Some(false)),
            other => {
                looks_logged |=
                    matches!(other, b"level" | b"levelname" | b"severity" | b"msg" | b"logger");
                present();
            }
        }
    }
    let after = members.after();
    let raw = &json.raw()[..json.raw().len() - after.map_or(0, <[u8]>::len)];
    let after = after.unwrap_or_default();
    flags.add_if(Flag::Truncated, members.after().is_none());
    flags.add_if(Flag::Malformed, version.is_none_or(|version| version.raw() != br#""2.0""#));
    flags.add_if(
        Flag::InvalidUtf8,
        !flags.has(Flag::Oversize) && simdutf8::basic::from_utf8(raw).is_err(),
    );

    let body = match (id.map(Id::read), method.and_then(Json::as_str), result, error) {
        // A line of a JSON log may well have an `id` and an `error`.
        _ if looks_logged && version.is_none() => return (None, after),
        (id @ Some(_), _, _, Some(error)) => Body::Error { id, error },
        (Some(id), _, Some((result, parts)), _) => Body::Result { id, result, parts },
        (Some(id), Some(method), ..) => {
            Body::Request { id, method, params: params.map_or([None; _], |it| it.1) }
        }
        // Without an id, only the version tells these from a line of a JSON log.
        _ if version.is_none() && params.is_none() && error.is_none_or(has_no_code) => {
            return (None, after);
        }
        (None, Some(method), ..) => Body::Notification { method, params: params.map(|it| it.0) },
        (None, None, _, Some(error)) => Body::Error { id: None, error },
        _ => return (None, after),
    };
    (Some(Message { body, raw, size: raw.len(), flags }), after)
}

/// A reply that follows other text on its line, as after a `print` with no line feed.
pub(crate) fn reply_within(line: &[u8]) -> Option<Message<'_>> {
    let start = memmem::find(line, b"{\"").filter(|&start| start > 0)?;
    let (message, _) = read_object(Json::whole(&line[start..]), Flags::default());
    let is_sound = |message: &Message<'_>| {
        !message.flags.has(Flag::Malformed) && !message.flags.has(Flag::Truncated)
    };
    let reply = message
        .filter(is_sound)
        .filter(|parsed| matches!(parsed.body, Body::Result { .. } | Body::Error { .. }))?;
    Some(Message { flags: reply.flags.with(Flag::Malformed), ..reply })
}

fn has_no_code(error: Json<'_>) -> bool {
    error.get("code").and_then(Json::as_i64).is_none()
}
