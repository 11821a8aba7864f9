//! The argument values in the exchanges that `--capture` kept.

use foldhash::HashMap;
use mcpblame_contract::declared_value;
use mcpblame_record::json::Json;
use mcpblame_record::{Record, Text, text, text_key};

use super::CompactTime;

const MAX_CALLS: usize = 200_000;
/// An argument with longer or more values than these is free text, and splits nothing.
const MAX_VALUE_BYTES: usize = 40;

/// By the key of the session's id, the time and the tool.
#[derive(Clone, Default)]
pub(super) struct Captured(pub(super) HashMap<(u64, CompactTime, Text), Vec<(Text, Text)>>);

impl Captured {
    pub(super) fn add(&mut self, exchange: &Record) {
        let params =
            exchange.request.as_ref().and_then(|it| Json::whole(it.as_bytes()).get("params"));
        let [tool, arguments] = params.map_or([None; 2], |it| it.pick(["name", "arguments"]));
        let Some(tool) = tool.and_then(Json::as_str).filter(|_| self.0.len() < MAX_CALLS) else {
            return;
        };
        let values = arguments.into_iter().flat_map(Json::members).filter_map(|(name, value)| {
            let short = || value.as_str().filter(|it| it.len() <= MAX_VALUE_BYTES).map(Text::from);
            Some((text::name(&name), declared_value(value, &[]).or_else(short)?))
        });
        let key = (
            text_key(exchange.session_id.as_deref()),
            CompactTime::new(exchange.ts),
            text::name(&tool),
        );
        self.0.insert(key, values.collect());
    }
}
