//! A laptop's trouble as Markdown that can be pasted into the server's issue tracker.

use mcpblame_analyze::diagnose::{Cause, Diagnosis, Reproduction, Setup};
use mcpblame_record::Text;
use mcpblame_record::display::pluralize;

use crate::render::fenced::{self, code, without_paths};

const MAX_DEPENDENCIES: usize = 15;
const MAX_CHANGES: usize = 10;

fn block(text: &str) -> String {
    fenced::block(&text.lines().map(without_paths).collect::<Vec<_>>().join("\n"))
}

/// `None` if it has no rows.
fn table(
    head: [&str; 3],
    rows: impl Iterator<Item = (String, [Option<String>; 2])>,
) -> Option<String> {
    let cell = |text: &Option<String>| text.as_deref().map_or("-".into(), code);
    let rows = rows.filter(|(_, cells)| cells.iter().any(Option::is_some));
    let rows = rows.map(|(title, [good, bad])| {
        [title, cell(&good), cell(&bad)].map(|it| it.replace('|', "\\|"))
    });
    let rows: String = rows.map(|cells| format!("\n| {} |", cells.join(" | "))).collect();
    (!rows.is_empty()).then(|| format!("| {} |\n| --- | --- | --- |{rows}", head.join(" | ")))
}

fn title(cause: &Cause, case: &Reproduction) -> String {
    let subject = case.tool.as_deref().map_or("The server".into(), code);
    let [good, bad] = [case.good.as_ref(), Some(&case.bad)].map(|it| it?.release.as_deref());
    let moved = cause.dependencies.first().filter(|_| good == bad);
    let when = match (
        bad,
        moved.and_then(|change| Some(format!("{}@{}", change.name, change.to.as_ref()?))),
    ) {
        (_, Some(package)) => format!(" with {}", code(&package)),
        (Some(bad), None) => format!(" on {}", code(bad)),
        (None, None) => String::new(),
    };
    format!("## {subject} is {}{when}", cause.symptom.doing)
}

fn counts(cause: &Cause, is_proved: bool) -> String {
    let noun = if cause.symptom.is_of_starts() { "start" } else { cause.unit.noun() };
    let others = (cause.rest_total > 0)
        .then(|| format!(" Otherwise {} of {} did.", cause.rest_failed, cause.rest_total));
    let since = cause.onset.map(|time| format!(" It began on {}.", time.date()));
    let doubt = if is_proved { "" } else { " That is too few to be sure." };
    let (own, all) = (cause.rate.failed, pluralize(cause.rate.total, noun));
    format!(
        "{own} of {all} {}.{}{}{doubt}",
        cause.symptom.did,
        others.unwrap_or_default(),
        since.unwrap_or_default()
    )
}

fn steps(cause: &Cause, case: &Reproduction, command: Option<&str>) -> String {
    let release = case.bad.release.as_deref().map_or("the server".into(), code);
    let how = command.map(|command| format!(" My command is {}.", code(command)));
    let arguments = case.arguments.iter().map(|(name, kind)| match kind {
        Some(kind) => code(&format!("{name}: {kind}")),
        None => code(name),
    });
    let arguments = arguments.reduce(|a, b| format!("{a}, {b}")).unwrap_or("no arguments".into());
    let second = match (&case.tool, case.exit_code) {
        (Some(tool), _) => {
            format!("Call {} with {arguments}. The values were not recorded.", code(tool))
        }
        (None, Some(status)) => format!("Connect to it. It exits with status {status}."),
        (None, None) => "Connect to it, and list its tools.".into(),
    };
    let fields = cause.fields.iter().map(|it| code(it)).reduce(|a, b| format!("{a}, {b}"));
    let third = fields.map(|fields| format!("\n3. Look at {fields} in the result."));
    format!(
        "1. Start {release}.{}\n2. {second}{}",
        how.unwrap_or_default(),
        third.unwrap_or_default()
    )
}

fn section(title: &str, body: Option<String>) -> Option<String> {
    Some(format!("### {title}\n\n{}", body?))
}

/// `None` unless it is a laptop's server with a cause or a lead. `command` is fit to be published.
pub(crate) fn render(server: &Diagnosis, command: Option<&str>) -> Option<String> {
    let (case, cause) =
        (server.reproduction.as_ref()?, server.causes.first().or(server.suspects.first())?);
    let both = |title: &str, pick: fn(&Setup) -> Option<String>| {
        (title.to_owned(), [case.good.as_ref().and_then(pick), pick(&case.bad)])
    };
    let setup = [
        both("Release", |it| it.release.as_ref().map(Text::to_string)),
        both("Runtime", |it| it.runtime.as_ref().map(Text::to_string)),
        both("Client", |it| it.client.clone()),
        both("Protocol", |it| it.protocol.as_ref().map(Text::to_string)),
    ];
    let system = command
        .map(|_| format!("The system is {} on {}.", std::env::consts::OS, std::env::consts::ARCH));
    let moved = cause.dependencies.iter().take(MAX_DEPENDENCIES);
    let moved = moved.map(|change| (code(&change.name), [change.from.clone(), change.to.clone()]));
    let untold = cause.dependencies.len().saturating_sub(MAX_DEPENDENCIES) as u64;
    let changes = server
        .contract_changes
        .iter()
        .filter(|change| cause.tools.iter().any(|tool| *tool == change.change.name));
    let changes = changes
        .take(MAX_CHANGES)
        .map(|change| format!("{}: {}\n", change.change.name, change.change.message));
    let parts = [
        Some(title(cause, case)),
        Some(counts(cause, !server.causes.is_empty())),
        table(["", "Works", "Does not"], setup.into_iter()),
        system,
        section("Steps", Some(steps(cause, case, command))),
        section(
            "What it answers",
            cause.example.as_deref().filter(|_| case.stderr.is_none()).map(block),
        ),
        section("What is different", case.detail.as_deref().map(block)),
        section("Its stderr", case.stderr.as_deref().map(block)),
        section("Changes to the tool", changes.reduce(|a, b| a + &b).as_deref().map(block)),
        section("Dependencies that moved", table(["Package", "Works", "Does not"], moved)),
        (untold > 0).then(|| format!("{} moved too.", pluralize(untold, "other package"))),
        Some(
            "Recorded with mcpblame. Words in angle brackets stand for what it has masked.".into(),
        ),
    ];
    Some(parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n") + "\n")
}
