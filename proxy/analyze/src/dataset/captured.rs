//! Gives calls the argument values that `--capture` kept of them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use mcpblame_contract::declared_value;
use mcpblame_record::json::Json;
use mcpblame_record::{Record, Text, text, text_key};

use super::{CompactTime, Dataset, Request};

const MAX_CALLS: usize = 200_000;
/// An argument with longer or more values than these is free text, and splits nothing.
const MAX_VALUE_BYTES: usize = 40;
const MAX_VALUES: usize = 20;

/// By the key of the session's id, the time and the tool.
#[derive(Clone, Default)]
pub(super) struct Captured(HashMap<(u64, CompactTime, Text), Vec<(Text, Text)>>);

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

impl Dataset {
    pub(super) fn fill_in_captured_values(&mut self) {
        let captured = std::mem::take(&mut self.captured).0;
        if captured.is_empty() {
            return;
        }
        let mut seen = BTreeMap::<_, BTreeSet<_>>::new();
        for ((_, _, tool), values) in &captured {
            for (name, value) in values {
                let known = seen.entry((tool, name)).or_default();
                known.extend((known.len() <= MAX_VALUES).then_some(value));
            }
        }
        let keys: HashMap<u32, u64> =
            self.session_numbers.iter().map(|(key, number)| (*number, *key)).collect();
        for row in &mut self.rows {
            let request = &self.requests[row.request];
            let Some((tool, &session)) = request
                .tool
                .as_ref()
                .filter(|_| request.values.is_none())
                .zip(keys.get(&row.session))
            else {
                continue;
            };
            if let Some(values) = captured.get(&(session, row.time, tool.clone())) {
                let values =
                    values.iter().filter(|it| seen[&(tool, &it.0)].len() <= MAX_VALUES).cloned();
                let values = Some(Arc::new(values.collect()));
                row.request = self.requests.id(Request { values, ..request.clone() });
            }
        }
    }
}
