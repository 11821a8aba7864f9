//! What is remembered of a request while it waits for its reply.

use std::ops::Range;

use mcpblame_record::json::{Json, JsonType};
use mcpblame_record::{Flag, Flags, Moment, Text, text};
use smol_str::SmolStrBuilder;

use crate::Limits;
use crate::digest::digest;
use crate::message::{Id, Message, Params};
use crate::trace::{Parent, Trace};

const PROTOCOL_VERSION: &str = "io.modelcontextprotocol/protocolVersion";
const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
const CLIENT_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
const MAX_CAPABILITIES: usize = 64;
/// Whether some revision or extension has methods like this one.
pub(crate) fn is_known_method(method: &str) -> bool {
    let family = method.strip_prefix("notifications/").unwrap_or(method);
    let (family, action) = family.split_once('/').unwrap_or((family, ""));
    match family {
        "initialize" | "initialized" | "ping" | "cancelled" | "progress" | "message" => {
            action.is_empty()
        }
        "tools" => matches!(action, "call" | "list" | "list_changed"),
        "prompts" => matches!(action, "get" | "list" | "list_changed"),
        "server" | "resources" | "completion" | "logging" | "sampling" | "roots"
        | "elicitation" | "tasks" | "subscriptions" | "events" | "skills" => true,
        _ => false,
    }
}

/// A peer's own word on what it is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Implementation {
    pub(crate) name: Option<Text>,
    pub(crate) version: Option<Text>,
}

impl Implementation {
    pub(crate) fn read(info: Json<'_>) -> Self {
        let [name, version] = info.pick(["name", "version"]).map(read_name);
        Self { name, version }
    }
}

/// An empty name is no name.
pub(crate) fn read_name(json: Option<Json<'_>>) -> Option<Text> {
    Some(text::name(&json?.as_text()?)).filter(|name| !name.trim().is_empty())
}

pub(crate) fn capability_names(capabilities: Json<'_>) -> Vec<Text> {
    let mut names = Vec::new();
    for (name, value) in capabilities.members().filter(|(_, value)| !value.is_null()) {
        names.push(text::name(&name));
        if name == "extensions" {
            names
                .extend(value.members().map(|(name, _)| text::name(&format!("extensions.{name}"))));
        }
        names.truncate(MAX_CAPABILITIES);
    }
    names.sort();
    names.dedup();
    names
}

/// What a call asks for. A task's result takes this over from the call that started it.
#[derive(Clone, Default)]
pub(crate) struct Work {
    pub(crate) tool: Option<Text>,
    pub(crate) argument_names: Option<Vec<Text>>,
    pub(crate) argument_types: Option<Vec<Text>>,
    /// The whole request, to find its values in an error. `None` if it was too much to keep.
    pub(crate) raw: Option<Box<[u8]>>,
    /// Within `raw`.
    pub(crate) arguments: Option<Range<usize>>,
}

impl Work {
    pub(crate) fn held(&self) -> usize {
        self.raw.as_ref().map_or(0, |raw| raw.len())
    }

    pub(crate) fn params(&self) -> Option<Json<'_>> {
        Json::whole(self.raw.as_ref()?).get("params")
    }

    pub(crate) fn arguments(&self) -> Option<Json<'_>> {
        Some(Json::whole(self.raw.as_ref()?.get(self.arguments.clone()?)?))
    }

    /// The same for two calls that differ only in id, `_meta`, key order or spacing.
    pub(crate) fn fingerprint(&self) -> Option<u64> {
        let parts = self.params()?.pick(["name", "uri", "arguments"]);
        Some(digest(parts.map(|part| part.map(|part| canonical_digest(part, 16)))))
    }

    fn read_arguments(&mut self, arguments: Option<Json<'_>>, limits: &Limits, flags: &mut Flags) {
        let mut types = Vec::<(Text, &str)>::new();
        for (name, value) in arguments.into_iter().flat_map(Json::members) {
            let member = (text::name(&name), value.type_name());
            match types.binary_search_by(|it| it.0.cmp(&member.0)) {
                Ok(at) => types[at] = member,
                Err(at) => types.insert(at, member),
            }
            flags.add_if(Flag::TooManyArguments, types.len() > limits.argument_names);
            types.truncate(limits.argument_names);
            flags.add_if(
                Flag::TooDeep,
                value.raw().len() > limits.depth && value.depth() > limits.depth,
            );
        }
        flags.add_if(Flag::Malformed, arguments.is_some_and(|it| it.kind() != JsonType::Object));
        let typed = |(name, kind): &(Text, &str)| {
            let mut text = SmolStrBuilder::new();
            [name, ":", kind].into_iter().for_each(|part| text.push_str(part));
            text.finish()
        };
        self.argument_types = Some(types.iter().map(typed).collect());
        self.argument_names = Some(types.into_iter().map(|it| it.0).collect());
    }
}

pub(crate) fn canonical_digest(json: Json<'_>, depth: usize) -> u64 {
    match json.kind() {
        JsonType::Object if depth > 0 => json
            .members()
            .map(|(key, value)| digest((key, canonical_digest(value, depth - 1))))
            .fold(0, u64::wrapping_add),
        JsonType::Array if depth > 0 => {
            json.elements().fold(1, |sum, value| digest((sum, canonical_digest(value, depth - 1))))
        }
        JsonType::String => digest((true, json.as_str())),
        _ => digest(json.raw()),
    }
}

pub(crate) struct Request {
    pub(crate) id: Id,
    pub(crate) method: Text,
    pub(crate) started: Moment,
    pub(crate) work: Work,
    pub(crate) size: usize,
    pub(crate) flags: Flags,
    pub(crate) trace: Option<Box<Trace>>,
    pub(crate) client: Option<Implementation>,
    pub(crate) protocol_version: Option<Text>,
    /// It has the envelope of 2026-07-28 and later.
    pub(crate) is_modern: bool,
    /// The page that a list request asks for, if it is not the first.
    pub(crate) cursor: Option<u64>,
    /// The task that it is about.
    pub(crate) task: Option<u64>,
    pub(crate) progress_token: Option<u64>,
}

impl Request {
    /// `bytes_available` is how many bytes of it may be kept.
    pub(crate) fn read(
        (id, method, params): (&Id, &str, Params<'_>),
        message: &Message<'_>,
        started: Moment,
        limits: &Limits,
        bytes_available: usize,
    ) -> Self {
        let [name, arguments, meta, task, client, offered, cursor] = params;
        let [version, modern_client, traceparent, progress_token] =
            pick(meta, [PROTOCOL_VERSION, CLIENT_INFO, "traceparent", "progressToken"]);
        let is_handshake = method == "initialize";

        let mut flags = message.flags;
        flags.add_if(Flag::UnknownMethod, !is_known_method(method));
        flags.add_if(Flag::Oversize, message.raw.len() > bytes_available);
        let mut work = Work::default();
        if matches!(method, "tools/call" | "prompts/get") {
            work.tool = read_name(name);
            work.read_arguments(arguments, limits, &mut flags);
        }
        if !flags.has(Flag::Oversize) && !flags.has(Flag::TooDeep) {
            let start_of = |part: &[u8]| part.as_ptr().addr() - message.raw.as_ptr().addr();
            work.arguments =
                arguments.map(Json::raw).map(|raw| start_of(raw)..start_of(raw) + raw.len());
            work.raw = Some(message.raw.into());
        }
        Self {
            id: id.clone(),
            method: text::name(method),
            started,
            work,
            size: message.size,
            flags,
            trace: Trace::new(
                traceparent.and_then(Json::as_str).and_then(|it| Parent::parse(&it)),
                None,
            ),
            client: modern_client.or(client.filter(|_| is_handshake)).map(Implementation::read),
            protocol_version: read_name(version.or(offered.filter(|_| is_handshake))),
            is_modern: version.is_some(),
            cursor: cursor.map(|cursor| digest(cursor.as_text())),
            task: task.and_then(Json::as_text).filter(|_| method.contains("tasks")).map(digest),
            progress_token: progress_token.and_then(Json::as_text).map(digest),
        }
    }

    pub(crate) fn is_handshake(&self) -> bool {
        self.method == "initialize"
    }

    pub(crate) fn is_probe(&self) -> bool {
        self.method == "server/discover"
    }

    /// It stays open for as long as the client listens.
    pub(crate) fn is_subscription(&self) -> bool {
        self.method == "subscriptions/listen" || self.method == "events/stream"
    }

    pub(crate) fn client_capabilities(&self) -> Option<Vec<Text>> {
        let params = self.work.params()?;
        let capabilities = if self.is_handshake() {
            params.get("capabilities")
        } else {
            params.get("_meta")?.get(CLIENT_CAPABILITIES)
        };
        capabilities.map(capability_names)
    }
}

pub(crate) fn pick<'a, const N: usize>(
    object: Option<Json<'a>>,
    names: [&str; N],
) -> [Option<Json<'a>>; N] {
    object.map_or([None; N], |object| object.pick(names))
}
