//! `mcpblame show`: one call, session, run or trace, in order and in full.

use anyhow::bail;
use clap::Args;
use mcpblame_analyze::lookup::Lookup;
use mcpblame_record::{Selection, Text, Timestamp, show_local_time};

use crate::flags::logs::Sources;
use crate::output::{self, Format, Status};
use crate::settings::values;
use crate::{progress, render};

#[derive(Args)]
pub(crate) struct Arguments {
    /// The id of a call, a session, a run or a trace. The short ones of `tail` and `diagnose` will do
    #[arg(value_parser = values::name)]
    id: String,
    #[command(flatten)]
    sources: Sources,
    /// Begin at the call of this time, and show only the next few. Older files are not read
    #[arg(long, value_name = "TIME", value_parser = values::instant)]
    at: Option<Timestamp>,
    /// `json` prints each record whole, on one line
    #[arg(long, default_value = "text")]
    format: Format,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let selection = Selection { has_injected: true, ..Selection::default() };
    let logs = match arguments.at {
        Some(time) => arguments.sources.open_around(time, selection)?,
        None => arguments.sources.open(&selection)?,
    };
    let mut lookup = Lookup::new(&arguments.id);
    let unread = progress::showing(&logs, || {
        let (start, ending) = lookup.start_and_ending();
        let unread = logs.read_with_ids(start, &[ending], &mut |record| lookup.add(record));
        // Only now is it known which sessions and captures belong to it.
        if let Some(ids) = lookup.related_ids().filter(|_| !logs.has_stdin()) {
            let ids: Vec<_> = ids.iter().map(Text::as_str).collect();
            logs.read_with_ids("", &ids, &mut |record| lookup.add_related(record));
        }
        unread
    });
    output::warn_of_unread(&unread);
    let mut found = match lookup.finish() {
        Ok(found) => found,
        Err(ids) if ids.is_empty() => {
            bail!(
                "no call, session, run or trace has the id `{}`. `{}` lists calls with theirs",
                arguments.id,
                arguments.sources.suggestions().reader("tail")
            )
        }
        Err(ids) => bail!("`{}` stands for several ids: {}", arguments.id, ids.join(", ")),
    };
    if let Some(time) = arguments.at.filter(|time| !found.begin_at(*time)) {
        bail!("`{}` has no record from {time} on", arguments.id);
    }
    show_local_time();
    output::print(&match arguments.format {
        Format::Text => render::show::text(&found),
        Format::Json => found.records.iter().map(render::tail::as_json).collect(),
    })?;
    Ok(Status::Clean)
}
