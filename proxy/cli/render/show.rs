//! One call, session, run or trace, with nothing cut short.

use mcpblame_analyze::lookup::{Found, Subject};
use mcpblame_analyze::moment;
use mcpblame_record::display::{pluralize, printable, shell_word, short_id};
use mcpblame_record::{Event, Fault, Record, Text};

const LABEL_WIDTH: usize = 12;

fn joined<'a>(
    parts: impl IntoIterator<Item = &'a Option<Text>>,
    separator: &str,
) -> Option<String> {
    let parts: Vec<_> = parts.into_iter().flatten().map(Text::as_str).collect();
    (!parts.is_empty()).then(|| parts.join(separator))
}

fn listed(list: &Option<Vec<Text>>) -> Option<String> {
    list.as_ref().filter(|it| !it.is_empty()).map(|it| it.join(", "))
}

/// Every line of a value is indented, so that none can pass for one of ours.
fn fields(all: impl IntoIterator<Item = (&'static str, Option<String>)>) -> String {
    let mut text = String::new();
    for (label, value) in all {
        for (at, line) in value.iter().flat_map(|it| it.trim_end().lines()).enumerate() {
            let line =
                format!("    {:LABEL_WIDTH$}{}", if at == 0 { label } else { "" }, printable(line));
            text.extend([line.trim_end(), "\n"]);
        }
    }
    text
}

fn peers(record: &Record) -> [(&'static str, Option<String>); 7] {
    let text = |field: &Option<Text>| field.as_deref().map(String::from);
    [
        ("server", joined([&record.server, &record.server_version], " ")),
        ("build", text(&record.build)),
        ("client", joined([&record.client_name, &record.client_version], " ")),
        ("tenant", text(&record.tenant)),
        ("run", text(&record.run_id)),
        ("session", text(&record.session_id)),
        ("imported", record.imported_from.as_ref().map(|it| format!("from the logs of {it}"))),
    ]
}

fn call(record: &Record) -> (String, String) {
    let name = joined([&record.tool], "").or(joined([&record.method], "")).unwrap_or_default();
    let took = record.duration_ms.map(|it| format!(" after {it:.0} ms")).unwrap_or_default();
    let id =
        record.id.as_ref().or(record.call_id.as_ref()).map(|it| format!("  [{}]", short_id(it)));
    let head = format!(
        "{name}: {}{took}{}",
        record.outcome.as_deref().unwrap_or("pending"),
        id.unwrap_or_default()
    );
    let code = record.error_code.map(|it| Text::from(it.to_string()));
    let status = record.http_status.filter(|it| *it >= 300).map(|it| format!("HTTP {it}").into());
    let values = record
        .arg_values
        .iter()
        .flat_map(|it| it.iter())
        .map(|(name, value)| format!("{name}={value}"));
    let result = [
        record.result_items.map(|it| pluralize(it.max(0) as u64, "item")),
        record.response_bytes.map(|it| format!("{it} bytes")),
    ];
    let details = fields([
        ("arguments", listed(&record.arg_types).or(listed(&record.args_present))),
        ("values", values.reduce(|a, b| format!("{a}, {b}"))),
        ("error", joined([&record.error_class, &code, &status], ", ")),
        ("fault", joined([&Fault::of(record).and_then(Fault::field)], "")),
        ("message", joined([&record.error_message], "")),
        ("violations", listed(&record.violations)),
        (
            "result",
            result
                .into_iter()
                .flatten()
                .reduce(|a, b| format!("{a}, {b}"))
                .filter(|_| record.is_work() && !record.is_failure()),
        ),
        ("flags", listed(&record.flags)),
        ("trace", joined([&record.trace_id], "")),
    ]);
    (head, details)
}

fn entry(record: &Record) -> Option<(String, String)> {
    let text = |field: &Option<Text>| field.as_deref().map(String::from);
    let word = |field: &Option<Text>| text(field).unwrap_or_default();
    Some(match record.event()? {
        Event::Call | Event::Pending => call(record),
        Event::SessionStart => ("session starts".into(), String::new()),
        Event::Session => {
            let calls = record
                .calls
                .map(|calls| format!("{} of {calls} failed", record.failed_calls.unwrap_or(0)));
            let details = [
                ("calls", calls),
                ("exit code", record.exit_code.map(|it| it.to_string())),
                ("stderr", text(&record.stderr_tail)),
            ];
            (format!("session ends: {}", word(&record.end_reason)), fields(details))
        }
        Event::Exchange => (
            "captured".into(),
            fields([("request", text(&record.request)), ("response", text(&record.response))]),
        ),
        Event::Notice => (
            format!("notice: {}", word(&record.kind)),
            fields([("message", text(&record.message))]),
        ),
        Event::Drift => (
            format!("the tool list changed: {}", word(&record.severity)),
            fields([("message", text(&record.message))]),
        ),
        _ => return None,
    })
}

pub(crate) fn text(found: &Found) -> String {
    let traffic = || {
        found.records.iter().filter(|record| {
            matches!(record.event(), Some(Event::Call | Event::Session | Event::SessionStart))
        })
    };
    let began = found
        .records
        .first()
        .and_then(|it| it.ts)
        .map(|it| format!(", from {}", moment(it, false)));
    let mut text =
        printable(&format!("{} {}{}", found.subject.word(), found.id, began.unwrap_or_default()))
            + "\n";
    let is_of_one = found.subject <= Subject::Session;
    let fullest = traffic().rfind(|it| it.event() == Some(Event::Call)).or(traffic().next_back());
    text.extend(fullest.filter(|_| is_of_one).map(|it| fields(peers(it))));
    text.push('\n');
    let day = |record: &Record| record.end_ts.or(record.ts).map(|it| it.formatted("%F"));
    let spans_days = found.records.first().map(day) != found.records.last().map(day);
    for record in &found.records {
        let Some((head, details)) = entry(record) else { continue };
        let time = record
            .end_ts
            .or(record.ts)
            .map(|time| time.formatted(if spans_days { "%F %T%.3f" } else { "%T%.3f" }));
        let server = joined([&record.server, &record.server_version], " ").filter(|_| !is_of_one);
        let line: Vec<_> = [time, server, Some(head)].into_iter().flatten().collect();
        text.extend([printable(&line.join("  ")), "\n".into(), details]);
    }
    if found.more > 0 {
        let more = pluralize(found.more as u64, "later record");
        text += &format!("\n{more} of it, and all before, are shown without --at.\n");
    }
    let has = |is_so: fn(&Record) -> bool| found.records.iter().any(is_so);
    let failed = found.records.iter().find(|record| {
        record.is_failure() && record.tool.is_some() && record.transport.as_deref() == Some("stdio")
    });
    if let Some(server) =
        failed.and_then(|it| it.server.as_deref()).filter(|_| !has(|it| it.request.is_some()))
    {
        let server = shell_word(server);
        text += &format!(
            "\nValues are not stored. `mcpblame wrap --server {server} --capture errors` keeps those of failing calls.\n"
        );
    }
    text
}
