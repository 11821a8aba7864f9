//! Our own messages, on stderr. A stderr that nobody reads must not stop traffic, so they go
//! through a short queue, and are dropped when it is full. tracing-appender has such a queue, but it
//! starts its thread at once, and it reports its own trouble on stdout, which is the protocol's.

use std::fmt;
use std::io::{self, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, SyncSender};
use std::time::Duration;

use mcpblame_record::display::printable;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::util::SubscriberInitExt;

use crate::output::Format;

const QUEUED_LINES: usize = 256;
const FLUSH_TIME: Duration = Duration::from_millis(100);

pub(crate) const LEVELS: &[(&str, LevelFilter)] = &[
    ("off", LevelFilter::OFF),
    ("error", LevelFilter::ERROR),
    ("warn|warning", LevelFilter::WARN),
    ("info", LevelFilter::INFO),
    ("debug", LevelFilter::DEBUG),
    ("trace", LevelFilter::TRACE),
];

enum Job {
    Line(Vec<u8>),
    Flush(SyncSender<()>),
}

/// Started by the first message, so a silent wrapper has no such thread.
static QUEUE: OnceLock<SyncSender<Job>> = OnceLock::new();

pub(crate) fn start(level: LevelFilter, format: Format) {
    // Only our own: the HTTP/2 library's traces hold headers.
    let ours = tracing_subscriber::filter::Targets::new().with_target("mcpblame", level);
    let builder = tracing_subscriber::fmt().with_max_level(level).with_writer(|| Queued);
    let _ = match format {
        Format::Text => builder.event_format(Plain).finish().with(ours).try_init(),
        Format::Json => {
            builder.json().flatten_event(true).with_target(false).finish().with(ours).try_init()
        }
    };
    // A panic's message may quote traffic, and one bug may strike on every call.
    std::panic::set_hook(Box::new(|panic| {
        static HAS_WARNED: AtomicBool = AtomicBool::new(false);
        if !HAS_WARNED.swap(true, Ordering::Relaxed) {
            let place = panic.location().map(ToString::to_string).unwrap_or_default();
            tracing::error!(
                "a bug in mcpblame at {place}. Records that it costs are counted in an mcp_gap"
            );
        }
    }));
}

pub(crate) fn flush() {
    let (done, is_done) = mpsc::sync_channel(1);
    if QUEUE.get().is_some_and(|queue| queue.try_send(Job::Flush(done)).is_ok()) {
        let _ = is_done.recv_timeout(FLUSH_TIME);
    }
}

struct Queued;

impl Write for Queued {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let queue = QUEUE.get_or_init(|| {
            let (queue, jobs) = mpsc::sync_channel(QUEUED_LINES);
            let _ = std::thread::Builder::new().name("logging".into()).spawn(move || {
                for job in jobs {
                    match job {
                        Job::Line(line) => drop(io::stderr().write_all(&line)),
                        Job::Flush(done) => drop(done.send(())),
                    }
                }
            });
            queue
        });
        let _ = queue.try_send(Job::Line(line.to_vec()));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// `mcpblame: warning: …`, which stands out among the lines of the server that shares our stderr.
struct Plain;

impl<S, N> FormatEvent<S, N> for Plain
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut out: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let level = match *event.metadata().level() {
            Level::ERROR => "error: ",
            Level::WARN => "warning: ",
            _ => "",
        };
        let mut fields = String::new();
        context.format_fields(Writer::new(&mut fields), event)?;
        writeln!(out, "mcpblame: {level}{}", printable(&fields))
    }
}
