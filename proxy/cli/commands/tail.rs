//! `mcpblame tail`: calls as they happen.

use std::io::{self, BufRead, IsTerminal, Write};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use clap::{Args, ColorChoice};
use mcpblame_observe::record::{Event, parse_json};
use mcpblame_observe::{Record, Selection};
use mcpblame_store::{Follower, Logs, ended};

use super::Status;
use super::logs::{Filters, Sources};
use crate::render::Format;
use crate::render::line::{Lines, as_json};

const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
/// In a large folder, looking may take this small a part of the time.
const PAUSES_PER_LOOK: u32 = 10;

#[derive(Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    filters: Filters,
    /// Only calls of this tool or prompt. Repeat it for more
    #[arg(long, value_name = "NAME")]
    tool: Vec<String>,
    /// Only failures
    #[arg(long, visible_alias = "failures")]
    failed: bool,
    /// How many earlier lines to begin with [default: 10, or all with --since]
    #[arg(long, short = 'n', value_name = "N")]
    lines: Option<usize>,
    /// Print those, and end. --until does so too
    #[arg(long)]
    no_follow: bool,
    /// `auto` colours a terminal, unless NO_COLOR is set
    #[arg(long, value_name = "WHEN", default_value = "auto")]
    color: ColorChoice,
    /// `json` prints each record whole, on one line
    #[arg(long, default_value = "text")]
    format: Format,
}

impl Arguments {
    fn wants(&self, record: &Record, selection: &Selection) -> bool {
        let is_its_tool =
            self.tool.is_empty() || self.tool.iter().any(|it| record.tool.as_deref() == Some(it));
        let is_shown = match record.event() {
            Some(Event::Call) => is_its_tool && (!self.failed || record.is_failure()),
            // A server that dies at its start has no call to show.
            Some(Event::Session) => record.exit_code.is_some() && self.tool.is_empty(),
            Some(Event::Drift) => !self.failed && self.tool.is_empty(),
            Some(Event::Gap) => true,
            _ => false,
        };
        is_shown
            && (selection.has_injected || !record.is_injected())
            && selection.has_server(record)
            && selection.has_time(record)
    }
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let selection = arguments.filters.selection()?;
    let follows = !arguments.no_follow && selection.until.is_none();
    let logs = if follows {
        arguments.sources.to_follow()?
    } else {
        arguments.sources.open(&selection)?
    };
    if logs.has_buckets() {
        bail!(
            "a bucket cannot be followed. Use `report` or `sql`, or pipe a sidecar's stdout into `tail -`"
        );
    }
    let is_unset = std::env::var_os("NO_COLOR").is_none_or(|it| it.is_empty());
    let is_capable =
        io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|it| it != "dumb");
    let mut lines = Lines::new(match arguments.color {
        ColorChoice::Auto => is_unset && is_capable,
        choice => choice == ColorChoice::Always,
    });
    let mut print = |mut records: Vec<Record>| {
        records.sort_by_key(ended);
        let text = match arguments.format {
            Format::Text => lines.of(&records),
            Format::Json => records.iter().map(as_json).collect(),
        };
        let mut stdout = io::stdout().lock();
        stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush())
    };
    let printed = match logs.has_stdin() {
        true => io::stdin().lock().split(b'\n').try_for_each(|line| {
            let record = parse_json(line?.trim_ascii()).ok().map(|it| it.record);
            print(record.into_iter().filter(|it| arguments.wants(it, &selection)).collect())
        }),
        false => follow(&logs, (arguments, &selection), follows, print),
    };
    match printed {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(Status::Clean),
        printed => printed.map(|()| Status::Clean).context("cannot go on"),
    }
}

fn follow(
    logs: &Logs,
    (arguments, selection): (&Arguments, &Selection),
    follows: bool,
    mut print: impl FnMut(Vec<Record>) -> io::Result<()>,
) -> io::Result<()> {
    let most = arguments.lines.unwrap_or(if selection.since.is_some() { usize::MAX } else { 10 });
    let keep_last = |records: &mut Vec<Record>| {
        records.sort_by_key(ended);
        records.drain(..records.len().saturating_sub(most));
    };
    let mut records = Vec::new();
    let mut follower = Follower::start(logs, selection.since, &mut |record| {
        records.extend(Some(record).filter(|it| arguments.wants(it, selection)));
        if records.len() >= most.saturating_mul(2).max(1024) {
            keep_last(&mut records);
        }
    });
    keep_last(&mut records);
    if follows && records.is_empty() && io::stderr().is_terminal() {
        writeln!(
            io::stderr(),
            "Waiting for calls. `mcpblame wrap` puts the recorder into your clients."
        )?;
    }
    print(records)?;
    if !follows {
        return Ok(());
    }
    loop {
        let (began, mut records) = (Instant::now(), Vec::new());
        follower.poll(&mut |record| {
            records.extend(Some(record).filter(|it| arguments.wants(it, selection)))
        });
        let pause =
            if records.is_empty() { began.elapsed() * PAUSES_PER_LOOK } else { Duration::ZERO };
        print(records)?;
        std::thread::sleep(pause.max(SHORTEST_PAUSE));
    }
}
