//! What each build costs in a model's context, as text.

use mcpblame_analyze::context::{BuildContext, ToolContext};
use mcpblame_record::display::{pluralize, printable};

use crate::render::table::{Column, table};

pub(super) fn text(builds: &[BuildContext], max_rows: usize) -> String {
    builds
        .iter()
        .filter(|_| max_rows > 0)
        .map(|build| list(build) + &replies(&build.tools, max_rows))
        .collect()
}

fn list(build: &BuildContext) -> String {
    let name = printable(build.build.as_deref().unwrap_or("an unknown build"));
    let Some((bytes, tokens)) = build.list_bytes.zip(build.list_tokens) else {
        return format!("\n  Context on {name}: its tool list is not on record.\n");
    };
    let tools = pluralize(
        build.tools.iter().filter(|it| it.definition_bytes.is_some()).count() as u64,
        "tool",
    );
    format!(
        "\n  Context on {name}: a list of {tools} takes {bytes} bytes, about {tokens} tokens.\n"
    )
}

fn replies(tools: &[ToolContext], max_rows: usize) -> String {
    let shown = &tools[..tools.len().min(max_rows)];
    let numbers = |title, pick: fn(&ToolContext) -> Option<u64>| {
        Column::numbers(
            title,
            shown.iter().map(|tool| pick(tool).map(|it| it.to_string()).unwrap_or_default()),
        )
    };
    let columns = vec![
        Column::text("tool", shown.iter().map(|it| it.tool.to_string())),
        numbers("tokens in list", |it| it.definition_tokens),
        numbers("replies", |it| Some(it.replies)),
        numbers("median bytes", |it| it.median_reply_bytes),
        numbers("most bytes", |it| it.max_reply_bytes),
        numbers("all bytes", |it| Some(it.reply_bytes)),
        numbers("about tokens", |it| Some(it.reply_tokens)),
    ];
    let more = (tools.len() > max_rows)
        .then(|| format!("  --context {} shows all of its tools.\n", tools.len()));
    table(columns) + &more.unwrap_or_default()
}
