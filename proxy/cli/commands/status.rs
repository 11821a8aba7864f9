//! `mcpblame status`: how each server is now, for a person or for a client's start-up hook.

use clap::Args;
use mcpblame_launch::references::UserFiles;
use mcpblame_record::micros::DAY;
use mcpblame_record::show_local_time;
use mcpblame_store::now;
use serde_json::json;

use crate::flags::clients::{read_settings, wrap_folder};
use crate::flags::logs::Sources;
use crate::output::{self, Format, Status};
use crate::overview::{Overview, Server};
use crate::render::status as render;
use crate::statuses::Statuses;
use crate::waste;

/// The hook says nothing of a trouble that was last seen longer ago than this.
const FORGOTTEN_MICROS: i64 = 7 * DAY;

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
    /// Rank the servers by the context that their unused tools take, with the setting that saves it
    #[arg(long, conflicts_with = "hook")]
    context: bool,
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
    // Logs that were named may be of another machine.
    let is_of_this_machine = arguments.sources.is_default();
    let settings =
        is_of_this_machine.then(|| read_settings(&[]).ok()).flatten().unwrap_or_default();
    let user =
        if is_of_this_machine { UserFiles::read(&settings, false) } else { UserFiles::default() };
    let overview = Overview::new(&statuses, &settings, &user, &arguments.server, false);
    settings.problems.iter().chain(user.problems()).for_each(output::warn_of);
    if overview.is_empty() {
        return Err(arguments.sources.no_records_of(&arguments.server));
    }
    let suggest = arguments.sources.suggestions();
    let wasted = waste::ranked(&overview, &user);
    let has_other_copy =
        is_of_this_machine && wrap_folder().is_ok_and(|home| home.has_other_copy());
    match (arguments.format, arguments.context) {
        (Format::Text, false) => {
            output::print(&render::text(&overview, &wasted, has_other_copy, now(), &suggest))
        }
        (Format::Json, false) => output::print_json(&overview),
        (Format::Text, true) => output::print(&crate::render::waste::text(&wasted, now())),
        (Format::Json, true) => output::print_json(&json!({"servers": wasted})),
    }?;
    let is_bad = |server: &Server<'_>| server.is_in_trouble() || server.has_unguarded();
    Ok(Status::findings_if(!arguments.context && overview.servers.iter().any(is_bad)))
}

fn hook(arguments: &Arguments) -> anyhow::Result<()> {
    let statuses = Statuses::read(&arguments.sources, arguments.server.clone())?;
    let settings = read_settings(&[]).unwrap_or_default();
    let user = UserFiles::read(&settings, true);
    let overview = Overview::new(&statuses, &settings, &user, &arguments.server, true);
    let is_worth_telling = |server: &&Server<'_>| {
        let status = server.status;
        let is_fresh = !arguments.sources.is_default()
            || status.last_seen().or(status.last_started)
                > Some(now().plus_micros(-FORGOTTEN_MICROS));
        // One that was only imported, and never got as far as a call, is a connector that nobody has signed in to.
        let is_unused = status.is_imported && status.last_call.is_none();
        server.is_in_trouble() && is_fresh && !is_unused && !server.awaits_a_restart()
    };
    let bad: Vec<_> = overview.servers.iter().filter(is_worth_telling).collect();
    let lapses = overview.servers.iter().flat_map(|server| &server.lapsed);
    let unguarded: Vec<_> = lapses.filter(|lapse| lapse.is_unguarded).collect();
    let text = render::for_hook(&bad, &unguarded, now(), &arguments.sources.suggestions());
    match arguments.format {
        _ if text.is_empty() => Ok(()),
        Format::Text => output::print(&text),
        Format::Json => output::print_json(&json!({
            "systemMessage": text,
            "hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": text},
        })),
    }
}
