//! `mcpblame report`: the split table.

use std::collections::BTreeSet;

use clap::Args;
use mcpblame_analyze::Dimension;
use mcpblame_analyze::report::{Builder, ServerReport};
use mcpblame_observe::record::Event;
use mcpblame_observe::{Record, Selection};
use mcpblame_store::{Logs, Unread};
use serde::Serialize;

use super::Status;
use super::logs::{Contents, Filters, Sources, tell_of_unread};
use crate::render::{self, Format, progress};

#[derive(Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    sources: Sources,
    /// The fields to split by: any of a call or a session (see `mcpblame schema`), labels.KEY,
    /// argument, date, hour or minute
    #[arg(long, value_name = "FIELD,...", value_delimiter = ',', default_value = "server_version", value_parser = dimension)]
    by: Vec<Dimension>,
    #[command(flatten)]
    filters: Filters,
    /// How to print the result
    #[arg(long, default_value = "text")]
    format: Format,
}

fn dimension(name: &str) -> Result<Dimension, String> {
    name.parse().map_err(|error| {
        let names: Vec<_> = Dimension::names().collect();
        format!("{error}.{} The fields are: {}", render::nearest(name, &names), names.join(", "))
    })
}

#[derive(Serialize)]
pub(crate) struct Report {
    pub(crate) servers: Vec<ServerReport>,
    pub(crate) unread: Unread,
    #[serde(skip)]
    contents: Contents,
}

impl Report {
    pub(crate) fn of(logs: &Logs, by: &[Dimension], selection: Selection) -> Self {
        let (mut builder, mut contents) =
            (Builder::new(by.to_vec(), selection), Contents::default());
        let mut add = |record: Record| {
            builder.add(&record);
            if matches!(record.event(), Some(Event::Call | Event::Session | Event::SessionStart)) {
                contents.servers.extend(record.server);
                if let Some(ts) = record.ts {
                    let (first, last) = contents.span.unwrap_or((ts, ts));
                    contents.span = Some((first.min(ts), last.max(ts)));
                }
            }
        };
        let unread = progress::showing(logs, || logs.read(&mut add));
        let presence = logs.presence();
        Self { servers: builder.finish(|session| presence.was_killed(session)), unread, contents }
    }
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let mut by = arguments.by.clone();
    let mut named = BTreeSet::new();
    by.retain(|dimension| named.insert(dimension.to_string()));
    let selection = arguments.filters.selection()?;
    let logs = arguments.sources.open(&selection)?;
    let report = Report::of(&logs, &by, selection);
    tell_of_unread(&report.unread);
    if report.servers.is_empty() {
        return Err(arguments.sources.nothing_in(&logs, &report.contents, &arguments.filters));
    }
    match arguments.format {
        Format::Text => render::print(&render::report::text(&report, &by))?,
        Format::Json => render::print_json(&report)?,
    }
    Ok(Status::findings_if(
        !report.unread.is_empty() || report.servers.iter().any(ServerReport::has_findings),
    ))
}
