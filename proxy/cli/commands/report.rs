//! `mcpblame report`: the split table.

use std::collections::BTreeSet;

use clap::Args;
use mcpblame_analyze::Dimension;
use mcpblame_analyze::report::ServerReport;
use mcpblame_record::display::did_you_mean;

use crate::analysis::Report;
use crate::flags::logs::{Filters, Sources, SummaryFlags};
use crate::output::{self, Format, Status, warn_of_unread};
use crate::render;

pub(super) const DEFAULT_DIMENSION: &str = "server_version";

#[derive(Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    sources: Sources,
    /// The fields to split by: any of a call or a session (see `mcpblame schema`), labels.KEY,
    /// argument, date, hour or minute
    #[arg(long, value_name = "FIELD,...", value_delimiter = ',', default_value = DEFAULT_DIMENSION, value_parser = dimension)]
    by: Vec<Dimension>,
    #[command(flatten)]
    filters: Filters,
    /// For how many tools of each build to show the cost in context, the costliest first. 0 leaves all of that out
    #[arg(long, value_name = "N", default_value = "5")]
    context: usize,
    #[command(flatten)]
    summaries: SummaryFlags,
    /// How to print the result
    #[arg(long, default_value = "text")]
    format: Format,
}

fn dimension(name: &str) -> Result<Dimension, String> {
    name.parse().map_err(|error| {
        let names: Vec<_> = Dimension::names().collect();
        format!("{error}.{} The fields are: {}", did_you_mean(name, &names), names.join(", "))
    })
}

pub(crate) fn run(mut arguments: Arguments) -> anyhow::Result<Status> {
    arguments.filters.server.extend(arguments.sources.take_servers());
    let mut by = arguments.by.clone();
    let mut named = BTreeSet::new();
    by.retain(|dimension| named.insert(dimension.to_string()));
    let selection = arguments.filters.selection()?;
    let logs = arguments.sources.open(&selection)?;
    let report = Report::read(&logs, &by, selection, arguments.summaries);
    warn_of_unread(&report.unread);
    if report.servers.is_empty() {
        return Err(arguments.sources.nothing_in(&logs, &report.contents, &arguments.filters));
    }
    match arguments.format {
        Format::Text => output::print(&render::report::text(
            &report,
            &by,
            arguments.context,
            &arguments.sources.suggestions(),
        ))?,
        Format::Json => output::print_json(&report)?,
    }
    Ok(Status::findings_if(
        !report.unread.is_empty() || report.servers.iter().any(ServerReport::has_findings),
    ))
}
