//! `mcpblame diagnose`: which split explains the failures, and what changed.

use std::path::PathBuf;

use anyhow::Context;
use clap::{Args, ValueEnum};
use mcpblame_analyze::diagnose::{Diagnoser, Diagnosis};
use mcpblame_observe::Selection;
use mcpblame_store::{Logs, Unread};
use serde::Serialize;

use super::Status;
use super::logs::{Contents, Filters, Sources, tell_of_unread};
use crate::render::diagnosis::{self, html, markdown, text};
use crate::render::{self, progress};
use crate::settings::values;

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    #[value(alias = "md")]
    Markdown,
    Html,
}

#[derive(Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    filters: Filters,
    /// How to print the result [default: by the ending of --output, or else text]
    #[arg(long)]
    format: Option<Format>,
    /// Write the result to this file, as in `-o incident.html`
    #[arg(short, long, value_name = "FILE", value_parser = values::path)]
    output: Option<PathBuf>,
    /// In text, show every finding in full, and not only what fits one screen
    #[arg(long)]
    all: bool,
    /// List the kinds of finding, and do nothing else
    #[arg(long)]
    rules: bool,
}

#[derive(Serialize)]
pub(crate) struct Diagnoses {
    pub(crate) servers: Vec<Diagnosis>,
    pub(crate) unread: Unread,
    #[serde(skip)]
    contents: Contents,
}

impl Diagnoses {
    pub(crate) fn of(logs: &Logs, selection: Selection) -> Self {
        progress::showing(logs, || {
            let mut diagnoser = Diagnoser::new(selection);
            let unread = logs.scan(&mut diagnoser);
            let (servers, span) = diagnoser.contents();
            let contents = Contents { servers: servers.into_iter().collect(), span };
            Self { servers: diagnoser.finish(), unread, contents }
        })
    }
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    if arguments.rules {
        return render::print(&diagnosis::rules()).map(|()| Status::Clean);
    }
    let selection = arguments.filters.selection()?;
    let logs = arguments.sources.open(&selection)?;
    let diagnoses = Diagnoses::of(&logs, selection);
    tell_of_unread(&diagnoses.unread);
    if diagnoses.servers.is_empty() {
        return Err(arguments.sources.nothing_in(&logs, &diagnoses.contents, &arguments.filters));
    }
    let output = arguments.output.as_deref().filter(|path| path.as_os_str() != "-");
    let by_ending = || match output?.extension()?.to_str()? {
        "htm" => Some(Format::Html),
        ending => Format::from_str(ending, true).ok(),
    };
    let result = match arguments.format.or_else(by_ending).unwrap_or(Format::Text) {
        Format::Text => text::of(&diagnoses, arguments.all),
        Format::Json => serde_json::to_string_pretty(&diagnoses)? + "\n",
        Format::Markdown => markdown::of(&diagnoses),
        Format::Html => html::of(&diagnoses),
    };
    match output {
        Some(path) => std::fs::write(path, result)
            .with_context(|| format!("cannot write {}", path.display()))?,
        None => render::print(&result)?,
    }
    let is_clean = diagnoses.unread.is_empty() && diagnoses.servers.iter().all(Diagnosis::is_clean);
    Ok(Status::findings_if(!is_clean))
}
