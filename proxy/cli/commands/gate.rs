//! `mcpblame gate`: whether a canary is worse than the builds beside it.

use std::time::{Duration, Instant};

use anyhow::{anyhow, bail};
use clap::Args;
use mcpblame_analyze::coverage::Reading;
use mcpblame_analyze::dataset::DatasetBuilder;
use mcpblame_analyze::gate::{Answer, Gate, gate};
use mcpblame_record::display::printable;
use mcpblame_record::{Selection, show_local_time};
use mcpblame_store::{Rescan, Unread};

use crate::flags::judging::Judging;
use crate::flags::logs::{Filters, Sources};
use crate::output::{self, Format, Status};
use crate::reading;
use crate::settings::values;

const MIN_PAUSE: Duration = Duration::from_millis(500);
/// Large logs are judged again only so often that this takes this small a part of the time.
const PAUSES_PER_LOOK: u32 = 4;

#[derive(Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    sources: Sources,
    /// The canary's version, build or instance, or a label as KEY=VALUE
    #[arg(long, value_name = "NAME", value_parser = values::name)]
    candidate: String,
    /// While it cannot say, keep reading for this long
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    wait: Option<Duration>,
    #[command(flatten)]
    judging: Judging,
    #[command(flatten)]
    filters: Filters,
    /// How to print the result
    #[arg(long, default_value = "text")]
    format: Format,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let (selection, wait) = (arguments.filters.selection()?, arguments.wait.unwrap_or_default());
    if arguments.wait.is_some() && arguments.sources.to_follow()?.has_stdin() {
        bail!("--wait reads the logs again and again, and so cannot take stdin");
    }
    if matches!(arguments.format, Format::Text) {
        show_local_time();
    }
    let (began, mut rescan) = (Instant::now(), Rescan::new(DatasetBuilder::new(selection.clone())));
    let (gate, unread) = loop {
        let (look_began, outcome) = (Instant::now(), look(arguments, &selection, &mut rescan));
        let left = wait.saturating_sub(began.elapsed());
        // While we wait, a canary may still be to make its first call, or a bucket to come back.
        if left.is_zero() || outcome.as_ref().is_ok_and(|it| it.0.verdict <= Answer::NoWorse) {
            break outcome?;
        }
        std::thread::sleep(MIN_PAUSE.max(PAUSES_PER_LOOK * look_began.elapsed()).min(left));
    };
    output::warn_of_unread(&unread);
    match arguments.format {
        Format::Json => output::print_json(&gate)?,
        Format::Text => {
            let line = format!(
                "{}: {}",
                gate.server.as_deref().unwrap_or("(no server named)"),
                gate.reason
            );
            let missing = gate.coverage.missing.iter().map(|it| &it.message);
            let lines = [&line].into_iter().chain(missing.filter(|it| !line.ends_with(*it)));
            output::print(&lines.map(|it| printable(it) + "\n").collect::<String>())?;
        }
    }
    Ok(match gate.verdict {
        Answer::NoWorse => Status::Clean,
        Answer::Worse => Status::Findings,
        Answer::TooEarly | Answer::Unknown => Status::CannotSay,
    })
}

fn look(
    arguments: &Arguments,
    selection: &Selection,
    rescan: &mut Rescan<DatasetBuilder>,
) -> anyhow::Result<(Gate, Unread)> {
    let Arguments { sources, candidate, judging, filters, .. } = arguments;
    let logs = sources.open(selection)?;
    let (unread, contents) = (rescan.scan(&logs), rescan.sink.contents());
    let datasets = rescan.sink.clone().finish();
    if datasets.is_empty() {
        return Err(sources.nothing_in(&logs, &contents, filters));
    }
    let reading = Reading {
        due_until: reading::due_until(&logs, selection),
        ..reading::of_scan(&unread, &contents)
    };
    let gate = gate(datasets, candidate, None, judging.margin(), &judging.options(reading));
    Ok((gate.map_err(|it| anyhow!(printable(&it)))?, unread))
}
