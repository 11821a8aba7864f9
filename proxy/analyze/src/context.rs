//! What a server costs in a model's context: its tool list, and each tool's replies.

use std::collections::BTreeMap;

use foldhash::HashMap;
use mcpblame_contract::tool_name;
use mcpblame_record::Text;
use serde::Serialize;

use crate::dataset::{CompactTime, Dataset, Listed, Role};

/// Tokenizers differ. This is about right for English and for JSON.
const BYTES_PER_TOKEN: u64 = 4;
/// What clients show the model of a tool.
const SHOWN_KEYS: [&str; 3] = ["name", "description", "inputSchema"];

pub(crate) fn tokens(bytes: u64) -> u64 {
    bytes.div_ceil(BYTES_PER_TOKEN)
}

#[derive(Serialize)]
pub struct BuildContext {
    /// The package, or else the version, or else the build.
    pub build: Option<Text>,
    /// These three are of its last tool list, and null if none is on record.
    pub list_bytes: Option<u64>,
    pub list_tokens: Option<u64>,
    pub never_called: Option<Vec<Text>>,
    /// Those whose replies cost most come first.
    pub tools: Vec<ToolContext>,
}

#[derive(Default, Serialize)]
pub struct ToolContext {
    pub tool: Text,
    pub definition_bytes: Option<u64>,
    pub definition_tokens: Option<u64>,
    pub replies: u64,
    pub reply_bytes: u64,
    pub reply_tokens: u64,
    pub median_reply_bytes: Option<u64>,
    pub max_reply_bytes: Option<u64>,
}

/// The bytes of each tool.
pub(crate) fn definitions(listed: &Listed) -> Option<BTreeMap<Text, u64>> {
    let snapshot = listed.snapshot()?;
    let bytes = |tool: &serde_json::Value| {
        let shown =
            SHOWN_KEYS.iter().filter_map(|key| Some((key.to_string(), tool.get(key)?.clone())));
        serde_json::Value::Object(shown.collect()).to_string().len() as u64
    };
    Some(snapshot.tools().iter().map(|tool| (tool_name(tool).into(), bytes(tool))).collect())
}

#[derive(Default)]
struct Seen<'a> {
    contract: Option<(CompactTime, &'a Text)>,
    replies: BTreeMap<&'a Text, Vec<u32>>,
}

pub(crate) fn of_builds(dataset: &Dataset) -> Vec<BuildContext> {
    let mut last_seen = vec![None; dataset.sources.len()];
    let mut sizes = HashMap::<_, Vec<_>>::default();
    let is_of_tool: Vec<_> =
        dataset.requests.iter().map(|(_, it)| it.tool.is_some() && it.is("tools/call")).collect();
    for row in &dataset.rows {
        last_seen[row.source as usize] = last_seen[row.source as usize].max(Some(row.time));
        if row.role != Role::Session && is_of_tool[row.request as usize] {
            let size = (!row.response_bytes.is_nan()).then_some(row.response_bytes as u32);
            sizes.entry((row.source, row.request)).or_default().extend(size);
        }
    }
    let mut builds = BTreeMap::<_, Seen<'_>>::new();
    for ((_, source), time) in dataset.sources.iter().zip(last_seen) {
        let seen = builds.entry(source.release_name()).or_default();
        seen.contract = seen.contract.max(time.zip(source.contract.as_ref()));
    }
    for ((source, request), sizes) in sizes {
        let seen = builds.entry(dataset.sources[source].release_name()).or_default();
        dataset.requests[request]
            .tool
            .iter()
            .for_each(|tool| seen.replies.entry(tool).or_default().extend(&sizes));
    }
    let context = |(build, mut seen): (Option<&Text>, Seen<'_>)| {
        let listed = seen.contract.and_then(|it| definitions(dataset.contracts.get(it.1)?));
        let never_called = listed
            .as_ref()
            .map(|it| it.keys().filter(|it| !seen.replies.contains_key(it)).cloned().collect());
        let mut tools = BTreeMap::<Text, ToolContext>::new();
        for (tool, &bytes) in listed.iter().flatten() {
            let own = tools.entry(tool.clone()).or_default();
            (own.definition_bytes, own.definition_tokens) = (Some(bytes), Some(tokens(bytes)));
        }
        for (tool, sizes) in seen.replies.iter_mut().filter(|it| !it.1.is_empty()) {
            let middle = (sizes.len() - 1) / 2;
            let median = *sizes.select_nth_unstable(middle).1;
            let own = tools.entry((*tool).clone()).or_default();
            (own.replies, own.reply_bytes) =
                (sizes.len() as u64, sizes.iter().copied().map(u64::from).sum());
            own.reply_tokens = tokens(own.reply_bytes);
            (own.median_reply_bytes, own.max_reply_bytes) =
                (Some(median.into()), sizes.iter().copied().max().map(u64::from));
        }
        let mut tools: Vec<_> =
            tools.into_iter().map(|(tool, it)| ToolContext { tool, ..it }).collect();
        tools.sort_by_key(|it| std::cmp::Reverse((it.reply_bytes, it.definition_bytes)));
        let list_bytes = listed.map(|it| it.values().sum());
        BuildContext {
            build: build.cloned(),
            list_bytes,
            list_tokens: list_bytes.map(tokens),
            never_called,
            tools,
        }
    };
    builds.into_iter().map(context).filter(|it| !it.tools.is_empty()).collect()
}
