//! `mcpblame audit`: the configured servers, ordered by how easily each can change under you.

use std::path::PathBuf;

use anyhow::bail;
use clap::Args;
use mcpblame_launch::audit::{AuditedServer, audit};
use mcpblame_launch::references::UserFiles;
use serde_json::json;

use crate::flags::clients::{ClientFlags, read_routes, wrap_folder};
use crate::flags::logs::Sources;
use crate::output::{self, Format, Status};
use crate::overview::Overview;
use crate::render;
use crate::settings::values;
use crate::statuses::Statuses;

#[derive(Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    clients: ClientFlags,
    /// The logs that say when each last started and changed [default: the log folder]
    #[arg(long, visible_alias = "log-dir", value_name = "LOGS", value_parser = values::path)]
    logs: Vec<PathBuf>,
    /// How to print the result
    #[arg(long, default_value = "text")]
    format: Format,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let settings = arguments.clients.read()?;
    let keys = &arguments.clients.keys(&settings)?;
    let statuses = Statuses::read(&Sources::new(arguments.logs.clone()), Vec::new())?;
    let routes = wrap_folder().ok().map(|home| read_routes(&home)).transpose()?;
    let servers = audit(&settings.files, keys, routes.as_ref(), &statuses);
    if settings.files.is_empty() {
        bail!("no settings file could be read");
    } else if servers.is_empty() {
        bail!("there are no MCP servers in the settings that could be read");
    }
    let user = UserFiles::read(&settings, false);
    let mut lapsed = Overview::new(&statuses, &settings, &user, keys, false).into_lapses();
    lapsed.retain(|lapse| keys.is_empty() || keys.contains(&lapse.server));
    user.problems().for_each(output::warn_of);
    let problems: Vec<_> = settings.problems.iter().chain(user.problems()).collect();
    match arguments.format {
        Format::Text => {
            mcpblame_record::show_local_time();
            let gap = if lapsed.is_empty() { "" } else { "\n" };
            let lapsed = render::lapses::text(&lapsed, mcpblame_store::now());
            output::print(&(lapsed + gap + &render::audit::text(&servers)))?;
        }
        Format::Json => output::print_json(
            &json!({"lapsed": lapsed, "servers": servers, "problems": problems}),
        )?,
    }
    let can_be_pinned = servers.iter().any(AuditedServer::can_be_pinned);
    Ok(Status::findings_if(
        can_be_pinned || !problems.is_empty() || lapsed.iter().any(|it| it.is_unguarded),
    ))
}
