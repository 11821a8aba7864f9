//! One record as one line, in columns that widen as longer names come.

use anstyle::{AnsiColor, Style};
use mcpblame_analyze::wording::telling_line;
use mcpblame_record::display::{is_control_or_invisible, pluralize, printable, short_id};
use mcpblame_record::registry::split_release;
use mcpblame_record::{Event, Flag, Record, Text};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Of the server, its version, the tool and the outcome.
const MIN_WIDTHS: [usize; 4] = [10, 7, 20, 10];
const MIN_ID_WIDTH: usize = 9;
const MAX_WIDTH: usize = 40;
const MAX_DETAIL_WIDTH: usize = 160;
const PLAIN: Style = Style::new();
const DIM: Style = PLAIN.dimmed();
const RED: Style = AnsiColor::Red.on_default();
const GREEN: Style = AnsiColor::Green.on_default();
const YELLOW: Style = AnsiColor::Yellow.on_default();
const CYAN: Style = AnsiColor::Cyan.on_default();

pub(crate) struct Lines {
    widths: [usize; 4],
    id_width: usize,
    /// Once a line was not of today.
    has_dates: bool,
    is_coloured: bool,
}

impl Lines {
    pub(crate) fn new(is_coloured: bool) -> Self {
        Self { widths: MIN_WIDTHS, id_width: MIN_ID_WIDTH, has_dates: false, is_coloured }
    }

    pub(crate) fn render(&mut self, records: &[Record]) -> String {
        let rows: Vec<_> = records.iter().map(|it| (it, cells(it))).collect();
        let today = mcpblame_store::now().formatted("%F");
        for (record, cells) in &rows {
            self.has_dates |= record.ts.is_some_and(|it| it.formatted("%F") != today);
            self.id_width = self.id_width.max(id_of(record).width());
            self.widths = std::array::from_fn(|at| self.widths[at].max(cells[at].width()));
        }
        rows.iter().map(|(record, cells)| self.line(record, cells)).collect()
    }

    fn line(&self, record: &Record, cells: &[String; 4]) -> String {
        let tone = match record.outcome.as_deref() {
            _ if record.is_failure() => RED,
            Some("ok") => GREEN,
            _ => YELLOW,
        };
        let [server, version, tool, outcome] = std::array::from_fn(|at| {
            cells[at].clone() + &" ".repeat(self.widths[at] - cells[at].width())
        });
        let (pattern, width) = if self.has_dates { ("%F %T%.3f", 23) } else { ("%T%.3f", 12) };
        let time = record.ts.map(|it| it.formatted(pattern));
        let duration = record
            .duration_ms
            .map(|ms| if ms < 1e4 { format!("{ms:.0} ms") } else { format!("{:.0} s", ms / 1e3) });
        let parts = [
            (format!("{:width$}", time.unwrap_or_default()), DIM),
            (format!("{:1$}", id_of(record), self.id_width), DIM),
            (server, CYAN),
            (version, DIM),
            (tool, PLAIN),
            (outcome, tone),
            (format!("{:>7}", duration.unwrap_or_default()), PLAIN),
            (fitted(&detail(record), MAX_DETAIL_WIDTH), if tone == RED { PLAIN } else { DIM }),
        ];
        let paint = |(text, style): (String, Style)| match self.is_coloured && !text.is_empty() {
            true => format!("{style}{text}{style:#}"),
            false => text,
        };
        parts.map(paint).join("  ").trim_end().to_owned() + "\n"
    }
}

/// As `show` takes it.
fn id_of(record: &Record) -> String {
    let id = match record.event() {
        Some(Event::Call) => record.id.as_ref(),
        _ => record.call_id.as_ref().or(record.session_id.as_ref()),
    };
    id.map_or("-".into(), |it| printable(&short_id(it)))
}

fn cells(record: &Record) -> [String; 4] {
    let or_dash = |field: Option<&Text>| field.map_or("-", Text::as_str).to_owned();
    let (subject, outcome) = match record.event() {
        Some(Event::Session) => ("(server)".into(), "exited".into()),
        Some(Event::Drift) => ("(tool list)".into(), or_dash(record.severity.as_ref())),
        Some(Event::Pending) => {
            (or_dash(record.tool.as_ref().or(record.method.as_ref())), "pending".into())
        }
        Some(Event::Gap) => ("(gap)".into(), or_dash(record.reason.as_ref())),
        _ => (
            or_dash(record.tool.as_ref().or(record.method.as_ref())),
            or_dash(record.outcome.as_ref()),
        ),
    };
    // What really ran says more than what the server reports.
    let resolved = record.build.as_deref().and_then(split_release).map(|it| it.1.to_owned());
    let version = resolved
        .unwrap_or_else(|| or_dash(record.server_version.as_ref().or(record.build.as_ref())));
    [or_dash(record.server.as_ref()), version, subject, outcome].map(|it| fitted(&it, MAX_WIDTH))
}

fn detail(record: &Record) -> String {
    let arguments = record
        .args_present
        .as_ref()
        .filter(|names| !names.is_empty() && record.event() != Some(Event::Session));
    let last_words = record.stderr_tail.as_deref().and_then(telling_line);
    let error = record.error_message.as_ref().or(record.error_class.as_ref());
    let parts = [
        arguments.map(|names| format!("({})", names.join(", "))),
        record
            .count
            .map(|count| format!("{} not recorded", pluralize(count.max(0) as u64, "request"))),
        record.has_flag(Flag::EmptyResult).then(|| "empty".into()),
        record
            .error_code
            .map(|code| code.to_string())
            .filter(|code| !error.is_some_and(|it| it.contains(code))),
        error.or(record.message.as_ref()).map(Text::to_string),
        last_words.map(|line| format!("| {line}")),
    ];
    let whole = parts.into_iter().flatten().collect::<Vec<_>>().join(" ");
    whole.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn fitted(text: &str, max: usize) -> String {
    let (text, mut width) = (printable(text), 0);
    if text.width() <= max {
        return text;
    }
    let fits = |c: &char| {
        width += c.width().unwrap_or(0);
        width < max
    };
    text.chars().take_while(fits).chain(['…']).collect()
}

/// JSON escapes only some of the characters that steer a terminal.
pub(crate) fn as_json(record: &Record) -> String {
    let mut line = Vec::new();
    record.write_line(&mut line);
    let escape = |c: char| match is_control_or_invisible(c) && c != '\n' {
        true => c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect(),
        false => c.to_string(),
    };
    String::from_utf8_lossy(&line).chars().map(escape).collect()
}
