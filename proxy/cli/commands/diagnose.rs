//! `mcpblame diagnose`: what is worse than usual, since when, and what changed then.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use clap::{Args, ValueEnum};
use mcpblame_analyze::diagnose::Diagnosis;
use mcpblame_analyze::{Expected, Options, ServerState};
use mcpblame_record::{Selection, Suggestions, show_local_time};

use crate::analysis::Diagnoses;
use crate::flags::clients::read_settings;
use crate::flags::logs::{Filters, Sources, SummaryFlags};
use crate::output::{self, Status, warn_of_unread};
use crate::render::diagnosis::{self, bug_report, html, markdown, text};
use crate::settings::values;

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    #[value(alias = "md")]
    Markdown,
    Html,
}

#[derive(Clone, Copy, ValueEnum)]
enum FailOn {
    /// Any failure, finding, gap or unread line
    Any,
    /// A server that is failing, or that regressed in the period
    Failing,
    /// A server on which something got worse in the period
    Regressed,
}

#[derive(Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    filters: Filters,
    /// With --since, how much earlier to read as well, to learn what is usual. 0 for none
    #[arg(long, value_name = "TIME", default_value = "7d", value_parser = values::duration)]
    baseline: Duration,
    /// An error that is no trouble: a part of its text, its class or its code. Repeat it for more
    #[arg(long, value_name = "[TOOL=]TEXT", allow_hyphen_values = true)]
    expect: Vec<Expected>,
    /// What makes the exit code 1
    #[arg(long, value_name = "WHAT", default_value = "any")]
    fail_on: FailOn,
    #[command(flatten)]
    summaries: SummaryFlags,
    /// How to print the result [default: by the ending of --output, or else text]
    #[arg(long)]
    format: Option<Format>,
    /// Write the result to this file, as in `-o incident.html`
    #[arg(short, long, value_name = "FILE", value_parser = values::path)]
    output: Option<PathBuf>,
    /// In text, show every finding in full and the time line, and not only what fits one screen
    #[arg(long)]
    all: bool,
    /// List the kinds of finding, and do nothing else
    #[arg(long)]
    rules: bool,
}

pub(crate) fn run(mut arguments: Arguments) -> anyhow::Result<Status> {
    arguments.filters.server.extend(arguments.sources.take_servers());
    if arguments.rules {
        return output::print(&diagnosis::rules()).map(|()| Status::Clean);
    }
    let output = arguments.output.as_deref().filter(|path| path.as_os_str() != "-");
    let by_ending = || match output?.extension()?.to_str()? {
        "htm" => Some(Format::Html),
        ending => Format::from_str(ending, true).ok(),
    };
    let format = arguments.format.or_else(by_ending).unwrap_or(Format::Text);
    if matches!(format, Format::Text) {
        show_local_time();
    }
    // Each large day's summary stays open.
    mcpblame_transport::allow_many_descriptors();
    let selection = arguments.filters.selection()?;
    let baseline = selection.since.map(|since| since.minus(arguments.baseline));
    let logs = arguments.sources.open(&Selection { since: baseline, ..selection.clone() })?;
    let options = Options {
        expected: arguments.expect.clone(),
        leaves_out_charts: !matches!(format, Format::Html),
        // A page or a report is passed on, and the paths of this machine are not.
        suggest: match format {
            Format::Text | Format::Json => arguments.sources.suggestions(),
            Format::Markdown | Format::Html => Suggestions::default(),
        },
        ..Options::default()
    };
    let diagnoses = Diagnoses::read(&logs, (selection, baseline), &options, arguments.summaries);
    warn_of_unread(&diagnoses.unread);
    if diagnoses.servers.is_empty() {
        return Err(arguments.sources.nothing_in(&logs, &diagnoses.contents, &arguments.filters));
    }
    let result = match format {
        Format::Text => text::render(&diagnoses, arguments.all, &options.suggest),
        Format::Json => serde_json::to_string_pretty(&diagnoses)? + "\n",
        Format::Markdown => for_the_maintainer(&diagnoses, &arguments)
            .unwrap_or_else(|| markdown::render(&diagnoses)),
        Format::Html => html::render(&diagnoses),
    };
    match output {
        Some(path) => std::fs::write(path, result)
            .with_context(|| format!("cannot write {}", path.display()))?,
        None => output::print(&result)?,
    }
    let is_at_least = |state| diagnoses.servers.iter().any(|it| it.worst_state() <= state);
    Ok(Status::findings_if(match arguments.fail_on {
        FailOn::Any => {
            !(diagnoses.unread.is_empty() && diagnoses.servers.iter().all(Diagnosis::is_clean))
        }
        FailOn::Failing => is_at_least(ServerState::Failing),
        FailOn::Regressed => is_at_least(ServerState::Regressed),
    }))
}

/// `None` unless one server of a laptop is named, and something is wrong with it.
fn for_the_maintainer(diagnoses: &Diagnoses, arguments: &Arguments) -> Option<String> {
    let ([name], server) = (&arguments.filters.server[..], diagnoses.servers.first()?) else {
        return None;
    };
    let settings = arguments
        .sources
        .is_default()
        .then(|| read_settings(&[]).ok())
        .flatten()
        .unwrap_or_default();
    let own = settings.entries().filter(|(file, entry)| {
        let [recorded, runs] = entry.recorded_names(file.project_of(entry));
        (recorded == *name || runs == *name)
            && (!server.runs.shares_its_key || server.runs.is(&runs))
    });
    let entry = own.max_by_key(|(file, entry)| settings.is_here(file, entry));
    let command = entry.map(|(_, entry)| entry.shown_in_public()).filter(|it| !it.is_empty());
    bug_report::render(server, command.as_deref())
}
