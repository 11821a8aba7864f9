//! `mcpblame snapshot`: a server's contract, from the server or from the logs.

use std::path::PathBuf;

use anyhow::bail;
use clap::Args;
use mcpblame_analyze::contracts::ContractSearch;
use mcpblame_contract::Snapshot;
use mcpblame_record::display::{pluralize, shell_word};
use mcpblame_record::{Record, Timestamp};
use mcpblame_store::files;
use mcpblame_transport::runtime;

use crate::flags::logs::{self, Sources};
use crate::flags::server::ServerFlags;
use crate::output::{self, Format, Status};
use crate::render;
use crate::settings::values;

const LOGS: &str = "From the logs";

#[derive(Args)]
pub(crate) struct Arguments {
    /// Where to write it [default: stdout]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// How to print the summary, when there is an --output
    #[arg(long, default_value = "text")]
    format: Format,
    #[command(flatten)]
    live: ServerFlags,
    /// Take the tools that were recorded in traffic [default: the log folder]
    #[arg(long, value_name = "LOGS", num_args = 0.., help_heading = LOGS)]
    from_logs: Option<Vec<PathBuf>>,
    /// As they stood then: 2026-03-02, 2026-03-02T12:00Z, or 2d back [default: the latest]
    #[arg(long, value_name = "TIME", requires = "from_logs", value_parser = values::instant, help_heading = LOGS)]
    at: Option<Timestamp>,
    /// Of this server
    #[arg(long, value_name = "NAME", requires = "from_logs", help_heading = LOGS)]
    server: Option<String>,
    /// With this hash, version, build or tenant
    #[arg(long, value_name = "ID", requires = "from_logs", help_heading = LOGS)]
    contract: Option<String>,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let snapshot = match &arguments.from_logs {
        Some(_) if arguments.live.is_given() => bail!("give --from-logs or a server, and not both"),
        Some(paths) => {
            let (logs, mut search) = (
                Sources::new(paths.clone()).open(&Default::default())?,
                ContractSearch::new(arguments.at),
            );
            let fields = ["server", "method", "contract_hash", "server_version", "build", "tenant"];
            logs::read_fields(&logs, &fields, |record| search.add(record, arguments.wants(record)));
            search.finish(output::warn).map_err(anyhow::Error::msg)?
        }
        None => runtime()?.block_on(arguments.live.resolve(None)?.snapshot())?,
    };
    warn_of_invalid_tools(&snapshot);
    let Some(path) = arguments.output.as_ref().filter(|path| path.as_os_str() != "-") else {
        return output::print(&snapshot.to_text()).map(|()| Status::Clean);
    };
    files::write(path, &snapshot.to_text())?;
    let identity = snapshot.identity();
    match arguments.format {
        Format::Json => output::print_json(&identity)?,
        Format::Text => {
            let (name, tools) =
                (render::changes::name(&identity), pluralize(identity.tools as u64, "tool"));
            output::print(&format!("Wrote {}: {name}, {tools}.\n", shell_word(path)))?;
        }
    }
    Ok(Status::Clean)
}

impl Arguments {
    fn wants(&self, record: &Record) -> bool {
        let ids = [&record.contract_hash, &record.server_version, &record.build, &record.tenant];
        self.server.as_deref().is_none_or(|name| record.server.as_deref() == Some(name))
            && self
                .contract
                .as_deref()
                .is_none_or(|wanted| ids.iter().any(|id| id.as_deref() == Some(wanted)))
    }
}

fn warn_of_invalid_tools(snapshot: &Snapshot) {
    let invalid = snapshot.invalid_tools();
    if !invalid.is_empty() {
        output::warn(&format!(
            "strict clients drop all of this server's tools, because of an invalid input schema in: {}",
            invalid.join(", ")
        ));
    }
}
