//! What a server costs in a model's context: its tool list, and each tool's replies.

use std::collections::BTreeMap;

use mcpblame_contract::tool_name;
use mcpblame_record::Text;
use serde::Serialize;

use crate::dataset::{CompactTime, Dataset, Listed, Role};
use crate::distribution::Distribution;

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
    replies: BTreeMap<&'a Text, Distribution>,
}

pub(crate) fn of_builds(dataset: &Dataset) -> Vec<BuildContext> {
    let mut builds = BTreeMap::<_, Seen<'_>>::new();
    for (key, sum) in &dataset.sums.cells {
        let source = &dataset.sources[dataset.sums.groups[key.group as usize].source];
        let (seen, request) =
            (builds.entry(source.release_name()).or_default(), &dataset.requests[key.request]);
        seen.contract = seen.contract.max(sum.last.zip(source.contract.as_ref()));
        let is_call = key.role != Role::Session && request.is("tools/call");
        if let Some(tool) = request.tool.as_ref().filter(|_| is_call) {
            seen.replies.entry(tool).or_default().merge(&sum.response_bytes);
        }
    }
    let context = |(build, mut seen): (Option<&Text>, Seen<'_>)| {
        let listed = seen.contract.and_then(|it| definitions(dataset.contracts.get(it.1)?));
        let never_called = listed.as_ref().map(|tools| {
            tools.keys().filter(|it| !seen.replies.contains_key(it)).cloned().collect()
        });
        let mut tools = BTreeMap::<Text, ToolContext>::new();
        for (tool, &bytes) in listed.iter().flatten() {
            let own = tools.entry(tool.clone()).or_default();
            (own.definition_bytes, own.definition_tokens) = (Some(bytes), Some(tokens(bytes)));
        }
        for (tool, sizes) in seen.replies.iter_mut().filter(|(_, sizes)| sizes.count > 0) {
            let own = tools.entry((*tool).clone()).or_default();
            (own.replies, own.reply_bytes) = (sizes.count, sizes.sum as u64);
            own.reply_tokens = tokens(own.reply_bytes);
            own.median_reply_bytes = sizes.at_rank((sizes.count - 1) / 2).map(|it| it as u64);
            own.max_reply_bytes = sizes.max().map(|it| it as u64);
        }
        let mut tools: Vec<_> =
            tools.into_iter().map(|(tool, it)| ToolContext { tool, ..it }).collect();
        tools.sort_by_key(|tool| std::cmp::Reverse((tool.reply_bytes, tool.definition_bytes)));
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
