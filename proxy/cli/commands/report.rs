//! `mcpblame report`: the split table.

use std::collections::BTreeSet;

use anyhow::bail;
use clap::Args;
use mcpblame_analyze::Dimension;
use mcpblame_analyze::report::{Builder, ServerReport};
use mcpblame_observe::record::Event;
use mcpblame_observe::{Selection, Text, Timestamp};
use mcpblame_store::{Logs, Unread};
use serde::Serialize;

use super::Status;
use super::logs::{Filters, Sources, tell_of_unread};
use crate::render::{self, Format};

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
    /// What the logs hold, whatever was selected.
    #[serde(skip)]
    all_servers: BTreeSet<Text>,
    #[serde(skip)]
    span: Option<(Timestamp, Timestamp)>,
}

impl Report {
    pub(crate) fn of(logs: &Logs, by: &[Dimension], selection: Selection) -> Self {
        let mut builder = Builder::new(by.to_vec(), selection);
        let (mut all_servers, mut span) = (BTreeSet::new(), None::<(Timestamp, Timestamp)>);
        let unread = logs.read(&mut |record| {
            builder.add(&record);
            if matches!(record.event(), Some(Event::Call | Event::Session | Event::SessionStart)) {
                all_servers.extend(record.server);
                span = record
                    .ts
                    .map(|ts| span.map_or((ts, ts), |(first, last)| (first.min(ts), last.max(ts))))
                    .or(span);
            }
        });
        let presence = logs.presence();
        Self {
            servers: builder.finish(|session| presence.was_killed(session)),
            unread,
            all_servers,
            span,
        }
    }
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let mut by = arguments.by.clone();
    let mut named = BTreeSet::new();
    by.retain(|dimension| named.insert(dimension.to_string()));
    let selection = arguments.filters.selection()?;
    let is_filtered =
        !selection.servers.is_empty() || selection.since.or(selection.until).is_some();
    let report = Report::of(&arguments.sources.open()?, &by, selection);
    tell_of_unread(&report.unread);
    if report.servers.is_empty() && is_filtered && !report.all_servers.is_empty() {
        let servers = report
            .all_servers
            .iter()
            .map(|it| render::printable(it))
            .collect::<Vec<_>>()
            .join(", ");
        let span = report
            .span
            .map(|(first, last)| format!(", from {first} to {last}"))
            .unwrap_or_default();
        bail!("nothing matches. The logs hold: {servers}{span}");
    }
    if report.servers.is_empty() {
        return Err(arguments.sources.no_records());
    }
    match arguments.format {
        Format::Text => render::print(&render::report::text(&report, &by))?,
        Format::Json => render::print_json(&report)?,
    }
    Ok(Status::findings_if(
        !report.unread.is_empty() || report.servers.iter().any(ServerReport::has_findings),
    ))
}
