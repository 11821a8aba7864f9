//! `mcpblame tail`: calls as they happen.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use anstream::AutoStream;
use anyhow::bail;
use clap::{Args, ColorChoice};
use mcpblame_analyze::MIN_HANG_MS;
use mcpblame_record::{Event, Outcome, Record, Selection, show_local_time};
use mcpblame_store::{Follower, Logs, ended};

use crate::flags::logs::{Filters, Sources};
use crate::output::{self, Format, Status};
use crate::render::tail::{Lines, as_json};

const MIN_PAUSE: Duration = Duration::from_millis(100);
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
    /// Only failures, and calls that hang
    #[arg(long)]
    failed: bool,
    /// Also handshakes, lists and pings that went well. JSON always has them
    #[arg(long)]
    all: bool,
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
            Some(Event::Call) => {
                let shows_routine = self.all || self.format == Format::Json;
                let is_wanted_anyway = !self.failed && (record.is_work() || shows_routine);
                is_its_tool && (is_wanted_anyway || record.is_failure() || has_hung(record))
            }
            Some(Event::Pending) => is_its_tool,
            // A server that dies at its start has no call to show.
            Some(Event::Session) => {
                (record.exit_code.is_some() || record.stderr_tail.is_some()) && self.tool.is_empty()
            }
            Some(Event::Drift) => !self.failed && self.tool.is_empty(),
            Some(Event::Gap) => true,
            _ => false,
        };
        is_shown
            && (selection.has_injected || !record.is_injected())
            && selection.matches(record)
            && selection.has_time(record)
    }
}

fn has_hung(call: &Record) -> bool {
    let gave_up =
        [Outcome::Unanswered, Outcome::Cancelled].iter().any(|it| call.outcome == it.field());
    gave_up
        && !call.is_probe()
        && call.duration_ms >= Some(MIN_HANG_MS.into())
        && (call.is_work() || call.method.as_deref() == Some("initialize"))
}

pub(crate) fn run(mut arguments: Arguments) -> anyhow::Result<Status> {
    arguments.filters.server.extend(arguments.sources.take_servers());
    let arguments = &arguments;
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
    show_local_time();
    let mut lines = Lines::new(match arguments.color {
        ColorChoice::Auto => AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never,
        choice => choice == ColorChoice::Always,
    });
    let mut print = |mut records: Vec<Record>| {
        records.sort_by_key(ended);
        let text = match arguments.format {
            Format::Text => lines.render(&records),
            Format::Json => records.iter().map(as_json).collect(),
        };
        // Following has no other end than that of its reader.
        let mut stdout = io::stdout().lock();
        match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
            Ok(()) => {}
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                std::process::exit(Status::Clean as i32)
            }
            Err(error) => {
                output::complain(&format!("cannot go on: {error}"));
                std::process::exit(Status::CouldNotRun as i32)
            }
        }
    };
    if logs.has_stdin() {
        let mut print = |record| {
            print(Vec::from_iter(Some(record).filter(|it| arguments.wants(it, &selection))))
        };
        output::warn_of_unread(&logs.with_injected(true).read(&mut print));
    } else {
        follow(&logs, (arguments, &selection), follows, print);
    }
    Ok(Status::Clean)
}

fn follow(
    logs: &Logs,
    (arguments, selection): (&Arguments, &Selection),
    follows: bool,
    mut print: impl FnMut(Vec<Record>),
) {
    let max = arguments.lines.unwrap_or(if selection.since.is_some() { usize::MAX } else { 10 });
    let keep_last = |records: &mut Vec<Record>| {
        records.sort_by_key(ended);
        records.drain(..records.len().saturating_sub(max));
    };
    let mut records = Vec::new();
    let (mut follower, unread) = Follower::start(logs, selection.since, &mut |record| {
        records.extend(Some(record).filter(|it| arguments.wants(it, selection)));
        if records.len() >= max.saturating_mul(2).max(1024) {
            keep_last(&mut records);
        }
    });
    keep_last(&mut records);
    output::warn_of_unread(&unread);
    if follows && records.is_empty() && io::stderr().is_terminal() {
        let _ = writeln!(
            io::stderr(),
            "Waiting for calls. `mcpblame wrap` puts the recorder into your clients."
        );
    }
    print(records);
    if !follows {
        return;
    }
    loop {
        let (began, mut records) = (Instant::now(), Vec::new());
        let unread = follower.poll(&mut |record| {
            records.extend(Some(record).filter(|it| arguments.wants(it, selection)))
        });
        unread.problems.iter().for_each(output::warn_of);
        let pause =
            if records.is_empty() { began.elapsed() * PAUSES_PER_LOOK } else { Duration::ZERO };
        print(records);
        std::thread::sleep(pause.max(MIN_PAUSE));
    }
}
