//! `mcpblame status`: how each server is now, for a person or for a client's start-up hook.

use std::collections::BTreeSet;

use clap::Args;
use mcpblame_analyze::State;
use mcpblame_analyze::status::Status as ServerStatus;
use mcpblame_launch::clients::{self, SettingsFile};
use mcpblame_launch::wrap::{PinState, pin_state};
use mcpblame_record::show_local_time;
use mcpblame_store::now;
use serde_json::json;

use crate::flags::clients::{read_routes, wrap_folder};
use crate::flags::logs::Sources;
use crate::output::{self, Format, Status};
use crate::render::status::{self as render, Overview, Server};
use crate::statuses::{Statuses, good_release};

/// The hook says nothing of a trouble that was last seen longer ago than this.
const FORGOTTEN_MICROS: i64 = 7 * 24 * 3_600_000_000;

#[derive(Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    sources: Sources,
    /// Only this server. Repeat it for more
    #[arg(long, value_name = "NAME")]
    server: Vec<String>,
    /// For a client's start-up hook: print nothing while all is well, quote no server, and exit 0
    #[arg(long)]
    hook: bool,
    /// How to print the result. With --hook, `json` is what Claude Code, Codex and Gemini CLI take
    #[arg(long, default_value = "text")]
    format: Format,
}

pub(crate) fn run(mut arguments: Arguments) -> anyhow::Result<Status> {
    arguments.server.extend(arguments.sources.take_servers());
    show_local_time();
    if arguments.hook {
        // A hook that fails can keep its client from starting.
        hook(&arguments).unwrap_or_else(|error| output::warn(&format!("{error:#}")));
        return Ok(Status::Clean);
    }
    let statuses = Statuses::read(&arguments.sources, arguments.server.clone())?;
    let files = settings(&arguments);
    let [not_recorded, not_started] = unrecorded(&files, &statuses, &arguments.server);
    let overview = Overview {
        servers: statuses.0.iter().map(|it| with_pin(it, &files)).collect(),
        not_recorded,
        not_started,
    };
    if overview.servers.is_empty()
        && overview.not_recorded.is_empty()
        && overview.not_started.is_empty()
    {
        return Err(arguments.sources.no_records_of(&arguments.server));
    }
    match arguments.format {
        Format::Text => output::print(&render::text(&overview, now()))?,
        Format::Json => output::print_json(&overview)?,
    }
    Ok(Status::findings_if(statuses.0.iter().any(|it| it.state <= State::Failing)))
}

fn hook(arguments: &Arguments) -> anyhow::Result<()> {
    let statuses = Statuses::read(&arguments.sources, arguments.server.clone())?;
    let is_fresh = |it: &ServerStatus| {
        !arguments.sources.is_default()
            || it.last_seen() > Some(now().plus_micros(-FORGOTTEN_MICROS))
    };
    let bad: Vec<_> =
        statuses.0.iter().filter(|it| it.state <= State::Failing && is_fresh(it)).collect();
    let files = if bad.is_empty() { Vec::new() } else { settings(arguments) };
    let mut servers: Vec<_> = bad.into_iter().map(|it| with_pin(it, &files)).collect();
    // One that has been pinned is about to start as it worked. One that was only imported, and never
    // got as far as a call, is a connector that nobody has signed in to.
    servers.retain(|it| {
        it.pin != Some(PinState::Pinned)
            && !(it.status.is_imported && it.status.last_call.is_none())
    });
    let text = render::for_hook(&servers, now());
    match arguments.format {
        _ if servers.is_empty() => Ok(()),
        Format::Text => output::print(&text),
        Format::Json => output::print_json(&json!({
            "systemMessage": text,
            "hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": text},
        })),
    }
}

/// Logs that were named may be of another machine.
fn settings(arguments: &Arguments) -> Vec<SettingsFile> {
    let read = arguments.sources.is_default().then(|| clients::read(&[]).ok()).flatten();
    let (files, problems) = read.unwrap_or_default();
    problems.iter().for_each(output::warn_of);
    files
}

fn with_pin<'a>(status: &'a ServerStatus, files: &[SettingsFile]) -> Server<'a> {
    let release = good_release(status).filter(|_| status.state <= State::Failing);
    Server { status, pin: release.and_then(|it| pin_state(files, &it)) }
}

/// The keys of the entries that are not wrapped, and of the wrapped ones that have no records.
fn unrecorded(
    files: &[SettingsFile],
    statuses: &Statuses,
    only: &[String],
) -> [BTreeSet<String>; 2] {
    let routes = wrap_folder().and_then(|home| read_routes(&home)).ok();
    let (mut unwrapped, mut unstarted) = (BTreeSet::new(), BTreeSet::new());
    for file in files {
        for entry in file.entries.iter().filter(|it| it.is_among(only) && !it.is_disabled()) {
            let routed = entry.url().and_then(|url| routes.as_ref()?.upstream_of(url));
            let names = entry.recorded_names(file.project_of(entry));
            // Imported or old records do not make an entry recorded from now on.
            if routed.is_none() && entry.wrapped_at().is_none() {
                unwrapped.insert(entry.key.clone());
            } else if names.iter().all(|it| statuses.get(it).is_none()) {
                unstarted.insert(entry.key.clone());
            }
        }
    }
    [unwrapped, unstarted]
}
