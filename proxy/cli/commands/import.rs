//! `mcpblame import`: records from a client's own logs.

use std::path::PathBuf;

use anyhow::{Context, bail};
use clap::{Args, ValueEnum};
use mcpblame_launch::import::{self, Imported, Known};
use mcpblame_observe::Config;
use mcpblame_record::Suggestions;
use mcpblame_record::display::{pluralize, printable};
use mcpblame_store::{Folder, Logs};

use crate::flags::clients::read_settings;
use crate::flags::logs;
use crate::output::{self, Format, Status};
use crate::settings::{KEEPS_TEXT, host_name, log_dirs, values};

#[derive(Clone, Copy, ValueEnum)]
enum Client {
    ClaudeCode,
}

#[derive(Args)]
pub(crate) struct Arguments {
    /// Whose logs to read
    client: Client,
    /// Where they are [default: claude-cli-nodejs in your cache folder]
    #[arg(value_name = "DIR", value_parser = values::path)]
    folder: Option<PathBuf>,
    /// The log folder that gets the records [default: the one that `status` reads]
    #[arg(long, value_name = "DIR", value_parser = values::path)]
    log_dir: Option<PathBuf>,
    /// Whether error text and stderr are stored
    #[arg(long, value_name = "MODE", default_value = "masked", value_parser = values::one_of(KEEPS_TEXT), action = clap::ArgAction::Set)]
    text: bool,
    /// How to print the result
    #[arg(long, default_value = "text")]
    format: Format,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let Client::ClaudeCode = arguments.client;
    let source = arguments.folder.clone().unwrap_or_else(import::default_folder);
    source
        .read_dir()
        .with_context(|| format!("cannot read Claude Code's logs in {}", source.display()))?;
    let folders = arguments.log_dir.clone().map_or_else(log_dirs, |it| vec![it]);
    let path = folders.first().context("there is no home folder: give --log-dir")?.clone();

    let mut known = Known::default();
    let files = read_settings(&[]).unwrap_or_default().files;
    let entries = || {
        files.iter().filter(|it| it.place.client == Some("Claude Code")).flat_map(|it| &it.entries)
    };
    entries().for_each(|entry| known.add_name(&entry.key));
    logs::read_fields(&Logs::from_folders(folders), Known::FIELDS, |record| known.add(record));
    let config = |server: &str, nonce: &str| Config {
        instance: host_name(),
        keep_text: arguments.text,
        secrets: entries().filter(|it| it.key == server).flat_map(|it| it.secrets()).collect(),
        ..Config::new(server, nonce)
    };
    let imported = import::claude_code(&source, &known, config);
    imported.problems.iter().for_each(output::warn_of);
    if imported.files == 0 {
        bail!(
            "{} holds no logs of MCP servers. They are in folders called mcp-logs-SERVER",
            source.display()
        );
    }
    let folder = Folder { path, file_mode: Folder::OWNER_ONLY };
    for (server, records) in &imported.records {
        folder
            .add_log(server, records)
            .with_context(|| format!("cannot write to {}", folder.path.display()))?;
    }
    match arguments.format {
        Format::Text => {
            output::print(&text(&imported, &Suggestions::for_logs(&arguments.log_dir)))?
        }
        Format::Json => output::print_json(&imported)?,
    }
    Ok(Status::findings_if(!imported.problems.is_empty()))
}

fn text(imported: &Imported, suggest: &Suggestions) -> String {
    let Imported { calls, sessions, files, .. } = *imported;
    let head = match &imported.servers[..] {
        [] => format!("There is nothing new in {}.", pluralize(files, "log")),
        servers => format!(
            "Imported {} in {} of {}.",
            pluralize(calls, "call"),
            pluralize(sessions, "session"),
            servers.join(", ")
        ),
    };
    let counts = [
        (imported.known_sessions, "session", "Left out, as on record already"),
        (
            imported.calls_without_transcript,
            "call",
            "With no transcript, and so with no arguments and little error text",
        ),
        (imported.unknown_lines, "line", "Not understood"),
    ];
    let counts = counts
        .into_iter()
        .filter(|it| it.0 > 0)
        .map(|(count, noun, what)| format!("{what}: {}.", pluralize(count, noun)));
    let next = format!("`{}` says how the servers are.", suggest.reader("status"));
    [head].into_iter().chain(counts).chain([next]).map(|it| printable(&it) + "\n").collect()
}
