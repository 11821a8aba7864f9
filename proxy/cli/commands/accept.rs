//! `mcpblame accept`: what a server does now counts as usual.
//!
//! It writes a record into the logs, so that every reader of them goes by it, `watch` too.

use std::collections::BTreeSet;

use anyhow::{Context, anyhow, ensure};
use clap::Args;
use mcpblame_observe::Masked;
use mcpblame_record::Record;
use mcpblame_record::display::printable;
use mcpblame_store::{Folder, now, random_hex, ship_once, shown_url};

use crate::flags::clients::read_settings;
use crate::flags::logs::Sources;
use crate::output::{self, Status};
use crate::statuses::Statuses;

#[derive(Args)]
pub(crate) struct Arguments {
    /// Its name in the logs
    #[arg(value_name = "SERVER")]
    server: String,
    #[command(flatten)]
    sources: Sources,
    /// Take back all that was accepted of it
    #[arg(long)]
    undo: bool,
}

pub(crate) fn run(Arguments { server, sources, undo }: &Arguments) -> anyhow::Result<Status> {
    let place = sources.paths()?.swap_remove(0);
    let url = place.to_str().filter(|it| it.contains("://"));
    let statuses = Statuses::read(sources, Vec::new())?;
    let status = statuses.the_one(server, &read_settings(&[]).unwrap_or_default())?;
    ensure!(
        url.is_some() || place.is_dir() || sources.is_default(),
        "accept adds a record to the logs, so it needs their folder or their bucket, and not a file"
    );
    ensure!(!undo || status.accepted_at.is_some(), "nothing of {server} has been accepted");

    let own = statuses.0.iter().filter(|it| it.server == status.server);
    let record = |side| {
        let place = Record {
            ts: Some(now()),
            id: Some(random_hex(8).into()),
            server: status.server.clone(),
            side: Some(side),
            launched: status.runs.name.clone(),
            ..Record::default()
        };
        Masked::acceptance(place, *undo)
    };
    let records: Vec<_> =
        BTreeSet::from_iter(own.map(|it| it.side.clone())).into_iter().map(record).collect();
    let scratch = tempfile::tempdir()?;
    let path = if url.is_some() { scratch.path().into() } else { place.clone() };
    let folder = Folder { path, file_mode: Folder::OWNER_ONLY };
    folder
        .add_log(server, &records)
        .with_context(|| format!("cannot write to {}", folder.path.display()))?;
    if let Some(url) = url {
        ship_once(folder, url.into())
            .map_err(|cause| anyhow!("cannot write to {}: {cause}", shown_url(url)))?;
    }
    let (name, accept) = (printable(server), sources.suggestions().accept(server));
    output::print(&match undo {
        true => format!("{name} is held against its whole past again.\n"),
        false => format!(
            "What {name} does now counts as usual. You will be told of anything new, or worse. `{accept} --undo` takes it back.\n"
        ),
    })?;
    Ok(Status::Clean)
}
