//! `mcpblame sql`: DuckDB views over the logs.

use clap::Args;
use mcpblame_analyze::dataset::Contents;
use serde_json::json;

use crate::flags::logs::{Filters, Sources};
use crate::output::{self, Format, Status, warn_of_unread};

#[derive(Args)]
#[command(after_help = "For one query: (mcpblame sql; echo 'FROM calls WHERE failed;') | duckdb")]
pub(crate) struct Arguments {
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    filters: Filters,
    /// How to print the result
    #[arg(long, default_value = "text")]
    format: Format,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let selection = arguments.filters.selection()?;
    let logs = arguments.sources.open(&selection)?;
    let (sql, unread, has_records) = mcpblame_store::views(&logs, &selection);
    warn_of_unread(&unread);
    if !has_records {
        return Err(arguments.sources.nothing_in(&logs, &Contents::default(), &arguments.filters));
    }
    match arguments.format {
        Format::Text => output::print(&sql)?,
        Format::Json => output::print_json(&json!({"sql": sql, "unread": unread}))?,
    }
    Ok(Status::findings_if(!unread.is_empty()))
}
