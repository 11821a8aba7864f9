//! How each server is now: a table for a person, and a few lines for a hook.

use std::collections::BTreeSet;

use mcpblame_analyze::status::{Status, Trouble};
use mcpblame_analyze::upgrades::{Change, Changed};
use mcpblame_analyze::{State, Unit};
use mcpblame_launch::wrap::{PinState, TrialResult, Verdict};
use mcpblame_record::display::{pluralize, printable, shell_word, short_id};
use mcpblame_record::{Text, Timestamp, text};

use super::table::{Column, table};
use super::{lapses, server_name};
use crate::lapses::Lapse;
use crate::overview::{Overview, Server};
use crate::settling;
use crate::statuses::version_in;
use crate::waste::Waste;

const MAX_TROUBLES: usize = 3;
const MAX_NAMED_TOOLS: usize = 3;
const MAX_HOOK_SERVERS: usize = 5;
const MAX_RELEASE_BYTES: usize = 32;
const MAX_LAPSES: usize = 5;
const NOTABLE_TOKENS: u64 = 5000;
pub(crate) const OTHER_COPY: &str = "The clients launch a copy of another mcpblame than this one. `mcpblame wrap --yes` updates it.";

/// Who will read it. A model gets nothing that a server or its package has worded.
#[derive(Clone, Copy, PartialEq)]
enum Reader {
    Person,
    Model,
}

impl Reader {
    fn release(self, build: &str) -> Option<String> {
        let version = version_in(build);
        let is_numbers = version.chars().all(|it| it.is_ascii_digit() || it == '.');
        (self == Self::Person || is_numbers).then(|| text::cut(version, MAX_RELEASE_BYTES))
    }

    fn releases(self, old: &str, new: &str) -> Option<String> {
        Some(format!("from {} to {}", self.release(old)?, self.release(new)?))
            .filter(|_| old != new)
    }

    fn tools(self, tools: &[Text]) -> String {
        match (self, tools) {
            (_, []) => String::new(),
            (Self::Person, _) if tools.len() <= MAX_NAMED_TOOLS => tools.join(", "),
            _ => pluralize(tools.len() as u64, "tool"),
        }
    }
}

fn name(status: &Status) -> &str {
    status.server.as_deref().unwrap_or("(no name)")
}

fn full_name(status: &Status) -> String {
    server_name(Some(name(status)), &status.runs)
}

fn headline(status: &Status, now: Timestamp, reader: Reader) -> String {
    let name = if reader == Reader::Person { full_name(status) } else { name(status).into() };
    match status.troubles.iter().find_map(|trouble| since(trouble, now, reader)) {
        Some(since) => format!("{name} {since}."),
        None if status.state == State::Regressed => format!("{name} is worse than usual."),
        None => format!("{name} is failing."),
    }
}

/// "is worse since 09:12, when it went from 1.0.0 to 1.1.0"
fn since(trouble: &Trouble, now: Timestamp, reader: Reader) -> Option<String> {
    let cause = match (&trouble.upgrade, &trouble.dependency) {
        (Some([old, new]), _) => match reader.releases(old, new) {
            Some(releases) => format!(", when it went {releases}"),
            None => ", when another build of it began to run".into(),
        },
        (None, Some(moved)) => {
            let versions = moved
                .from
                .as_ref()
                .zip(moved.to.as_ref())
                .and_then(|it| reader.releases(it.0, it.1));
            match versions.filter(|_| reader == Reader::Person || trouble.is_known_dependency) {
                Some(versions) => format!(", when its dependency {} went {versions}", moved.name),
                None => ", when the packages that it depends on changed".into(),
            }
        }
        (None, None) => String::new(),
    };
    Some(format!("is worse since {}{cause}", trouble.onset?.as_seen_from(now)))
}

fn effect(trouble: &Trouble, reader: Reader) -> String {
    let tools = reader.tools(&trouble.tools);
    if trouble.is_removal {
        return format!("It no longer offers {tools}, which had been in use.");
    }
    let noun = if trouble.symptom.is_of_starts() { "start" } else { trouble.unit.noun() };
    let some =
        Some(trouble.rest_failed).filter(|it| *it > 0).map_or("none".into(), |it| it.to_string());
    let old =
        trouble.upgrade.as_ref().filter(|[old, new]| old != new && trouble.has_one_other_release);
    let elsewhere = match old.and_then(|[old, _]| reader.release(old)) {
        Some(old) => format!("on {old}"),
        None => if trouble.is_change { "before" } else { "elsewhere" }.into(),
    };
    let usual = (trouble.rest_total > 0)
        .then(|| format!("; {elsewhere}, {some} of {} did", trouble.rest_total));
    let (all, did) = (pluralize(trouble.total, noun), trouble.symptom.did);
    let of = if tools.is_empty() { "" } else { " of " };
    let how = match trouble.detail.as_ref().filter(|_| reader == Reader::Person) {
        Some(detail) => format!(" ({detail})"),
        None => if trouble.has_other_failures { " with one error" } else { "" }.into(),
    };
    format!("{} of {all}{of}{tools} {did}{how}{}.", trouble.failed, usual.unwrap_or_default())
}

/// A lead is for a person alone. A model would act on it.
fn lead(status: &Status, now: Timestamp) -> Vec<String> {
    let (name, word) = (full_name(status), shell_word(name(status).as_ref()));
    let headline = match status.leads.first().map(|lead| since(lead, now, Reader::Person)) {
        Some(Some(since)) => format!("It may be that {name} {since}. That is not proved."),
        Some(None) => format!("It may be that {name} is worse than usual. That is not proved."),
        None => format!("{name} has had trouble, and there is too little to tell how it is now."),
    };
    let effects = status.leads.iter().take(MAX_TROUBLES).map(|lead| effect(lead, Reader::Person));
    let releases = status
        .leads
        .iter()
        .find_map(|lead| lead.upgrade.as_ref())
        .filter(|[old, new]| old != new && new.contains('@'));
    let trial = releases.map(|[_, new]| {
        format!("`mcpblame try {word} {}` settles it, and ", shell_word(version_in(new).as_ref()))
    });
    let rest = effects
        .chain([format!("{}`mcpblame diagnose {word}` says more.", trial.unwrap_or_default())]);
    [headline].into_iter().chain(rest.map(|line| format!("  {line}"))).collect()
}

fn next_step(server: &Server<'_>, reader: Reader) -> String {
    let (status, name) = (server.status, shell_word(name(server.status).as_ref()));
    let good =
        status.last_good.as_ref().and_then(|it| it.build.as_ref().or(it.server_version.as_ref()));
    let good = good.filter(|_| status.troubles.iter().all(|it| it.dependency.is_none()));
    let good = good.and_then(|it| reader.release(it)).unwrap_or("what worked".into());
    let is_reported = status.last_good.as_ref().is_some_and(|it| it.build.is_none());
    let good = if is_reported {
        format!("{good}, if the package has the version that it reported")
    } else {
        good
    };
    match server.pin {
        Some(PinState::Pinned) if server.awaits_a_restart() => {
            format!("It is pinned to {good} now. Restart the client.")
        }
        Some(PinState::Pinned) => {
            format!("The pin to {good} has not helped. `mcpblame diagnose {name}` says more.")
        }
        Some(PinState::Possible) => {
            format!(
                "`mcpblame pin {name}` goes back to {good}, and `mcpblame diagnose {name}` says more."
            )
        }
        // Only a period that reaches to now shows a silence at its end.
        None if status.troubles.iter().any(|it| it.unit == Unit::Intervals) => {
            format!("`mcpblame diagnose {name} --since 2d` says more.")
        }
        None => format!("`mcpblame diagnose {name}` says more."),
    }
}

fn account(server: &Server<'_>, now: Timestamp, reader: Reader) -> Vec<String> {
    let effects = server.status.troubles.iter().take(MAX_TROUBLES).map(|it| effect(it, reader));
    let (status, recent) = (server.status, &server.status.recent);
    let is_running =
        |it: &&TrialResult| status.build.as_deref().map(version_in) == Some(&it.candidate);
    let trial = server.tried.iter().find(is_running).filter(|it| it.verdict > Verdict::Same);
    let trial = trial.map(|result| match reader {
        Reader::Person => settling::in_words(result),
        Reader::Model => "A trial of this release on the user's own calls has shown it.".into(),
    });
    let at_last = (status.troubles.is_empty() && trial.is_none()).then(|| match recent.has_calls {
        true => format!("{} of its last {} went badly.", recent.bad, pluralize(recent.all, "call")),
        false => "Its last start failed.".into(),
    });
    let imported = if status.is_imported {
        " `mcpblame import claude-code` reads what has happened since."
    } else {
        ""
    };
    let seen =
        status.last_seen().map(|it| format!("Last seen {}.{imported}", it.as_seen_from(now)));
    let rest = effects
        .chain(status.bad_endings.clone().or(at_last))
        .chain(trial)
        .chain(seen)
        .chain([next_step(server, reader)])
        .map(|it| format!("  {it}"));
    [headline(server.status, now, reader)].into_iter().chain(rest).collect()
}

fn change(change: &Change, now: Timestamp) -> String {
    let what = match change.kind {
        Changed::Build | Changed::Version => {
            Reader::Person.releases(&change.from, &change.to).unwrap_or_default()
        }
        Changed::Dependencies => "its dependencies".into(),
        Changed::Tools => "its tools".into(),
    };
    format!("{}, {what}", change.ts.as_seen_from(now))
}

fn state(status: &Status) -> &'static str {
    match status.state {
        State::Unknown if status.has_suspect => "unclear",
        State::Unknown if status.coverage.losses().any(|it| it.could_hide_trouble) => "unknown",
        State::Unknown if status.last_call.is_none() => "unused",
        State::Unknown if status.last_good.is_some() => "ok so far",
        State::Unknown => "unclear",
        state => state.word(),
    }
}

fn release(status: &Status) -> String {
    status.release.as_ref().and_then(|it| Reader::Person.release(it)).unwrap_or("-".into())
}

fn rows(overview: &Overview<'_>, now: Timestamp) -> String {
    let all = || overview.servers.iter().map(|it| it.status);
    let or_dash = |cell: Option<String>| cell.unwrap_or("-".into());
    let rows = table(vec![
        Column::text(
            "server",
            all().map(|it| full_name(it) + if it.side == "server" { " (server side)" } else { "" }),
        ),
        Column::text("release", all().map(release)),
        Column::text("state", all().map(|it| state(it).into())),
        Column::text(
            "last change",
            all().map(|it| or_dash(it.last_changed.as_ref().map(|it| change(it, now)))),
        ),
        Column::text(
            "last call",
            all().map(|it| or_dash(it.last_call.map(|it| it.as_seen_from(now)))),
        ),
        Column::numbers(
            "context",
            all().map(|it| or_dash(it.context_tokens.map(|it| pluralize(it, "token")))),
        ),
    ]);
    rows.lines().map(|it| it.trim_start().to_owned() + "\n").collect()
}

/// What the user has decided, and may have forgotten.
fn decisions(server: &Server<'_>, now: Timestamp) -> impl Iterator<Item = String> {
    let (name, word) = (full_name(server.status), shell_word(name(server.status).as_ref()));
    let pinned = server.pinned.as_ref().map(|pinned| {
        let release = pinned.release.as_deref().and_then(|it| Reader::Person.release(it));
        let to = release.map(|it| format!(" to {it}")).unwrap_or_default();
        let since =
            pinned.since.map(|it| format!(" since {}", it.as_seen_from(now))).unwrap_or_default();
        format!("{name} is pinned{to}{since}. `mcpblame try {word}` looks for a newer release, and tests it.")
    });
    let running = server.status.build.as_deref().map(version_in);
    let tried =
        server.tried.iter().filter(|it| !server.is_in_trouble() || Some(&*it.old) == running);
    let is_held = server.entries.iter().any(|(_, entry)| entry.exact_release().is_some());
    let tried = tried.map(|result| {
        let is_fit = result.verdict == Verdict::Same && is_held && Some(&*result.old) == running;
        let taking = format!(" `mcpblame pin {word} {}` takes it.", result.candidate);
        format!("{name}: {}{}", settling::in_words(result), if is_fit { &taking } else { "" })
    });
    let tried: Vec<_> = tried.collect();
    let accepted = server.status.accepted_at.map(|time| {
        let time = time.as_seen_from(now);
        format!("What {name} did until {time} counts as usual. `mcpblame accept {word} --undo` takes it back.")
    });
    pinned.into_iter().chain(tried).chain(accepted)
}

fn of_the_settings(overview: &Overview<'_>, wasted: &[Waste]) -> impl Iterator<Item = String> {
    let listed = |keys: &BTreeSet<String>| keys.iter().cloned().reduce(|a, b| format!("{a}, {b}"));
    let tokens = wasted
        .iter()
        .filter(|it| it.sessions >= Waste::TELLING_SESSIONS)
        .map(|it| it.tokens)
        .sum::<u64>();
    [
        listed(&overview.not_started)
            .map(|it| format!("Wrapped, and not started since: {it}. Restart the client.")),
        listed(&overview.not_recorded).map(|it| {
            format!("Configured, and not recorded: {it}. `mcpblame wrap` adds them, or says why it cannot.")
        }),
        listed(&overview.removed).map(|it| format!("No longer in your settings, or switched off: {it}.")),
        (tokens >= NOTABLE_TOKENS).then(|| {
            format!("About {tokens} tokens go to tools that were never called. `mcpblame status --context` says how to save them.")
        }),
    ]
    .into_iter()
    .flatten()
}

pub(crate) fn text(
    overview: &Overview<'_>,
    wasted: &[Waste],
    has_other_copy: bool,
    now: Timestamp,
) -> String {
    let all = || overview.servers.iter().map(|it| it.status);
    let lapsed = overview.servers.iter().flat_map(|it| &it.lapsed);
    let (unguarded, stale): (Vec<_>, Vec<_>) = lapsed.partition(|it| it.is_unguarded);
    let told = |lapse: &&Lapse| lapses::for_a_person(lapse, now);
    let mut blocks = vec![Vec::from_iter(unguarded.iter().map(told))];
    for server in overview.servers.iter().filter(|it| it.is_in_trouble()) {
        let id = server.status.troubles.first().and_then(|it| it.session_id.as_ref());
        let example = id.map(|it| {
            format!(
                "  `mcpblame show {}` opens a session that it hit.",
                shell_word(short_id(it).as_ref())
            )
        });
        let accept = format!(
            "  If that is as it should be, `mcpblame accept {}` makes it the usual.",
            shell_word(name(server.status).as_ref())
        );
        let accept = server.status.troubles.iter().all(|it| it.symptom.is_mild()).then_some(accept);
        let accept = accept.filter(|_| !server.status.troubles.is_empty());
        blocks.push(
            account(server, now, Reader::Person).into_iter().chain(example).chain(accept).collect(),
        );
    }
    blocks.extend(all().filter(|it| state(it) == "unclear").map(|status| lead(status, now)));
    let more = (stale.len() > MAX_LAPSES)
        .then(|| format!("`mcpblame audit` has all {} such lines.", stale.len()));
    blocks.push(stale.iter().take(MAX_LAPSES).map(told).chain(more).collect());
    let has_trouble =
        blocks.iter().any(|it| !it.is_empty()) || all().any(|it| state(it) == "unknown");
    let losses = all().flat_map(|status| {
        status.coverage.losses().map(|it| format!("{}: {}", full_name(status), it.message))
    });
    blocks.push(losses.collect());
    // A server that nobody calls cannot be unwell.
    let is_well = all().all(|it| it.state == State::Steady || state(it) == "unused")
        && all().any(|it| it.state == State::Steady);
    let verdict =
        if is_well { "All is well." } else { "Nothing has gone wrong so far, on few calls." };
    let mut last =
        Vec::from_iter((!has_trouble && all().next().is_some()).then(|| verdict.to_owned()));
    last.extend(overview.servers.iter().flat_map(|server| decisions(server, now)));
    last.extend(of_the_settings(overview, wasted).chain(has_other_copy.then(|| OTHER_COPY.into())));
    blocks.push(last);
    let blocks = blocks.iter().map(|lines| lines.iter().map(|it| printable(it) + "\n").collect());
    let blocks = [rows(overview, now)].into_iter().chain(blocks).filter(|it| !it.is_empty());
    blocks.collect::<Vec<String>>().join("\n")
}

/// Empty if there is nothing to tell.
pub(crate) fn for_hook(servers: &[&Server<'_>], unguarded: &[&Lapse], now: Timestamp) -> String {
    let mut lines: Vec<_> =
        unguarded.iter().take(MAX_LAPSES).map(|it| lapses::for_a_model(it)).collect();
    lines.dedup();
    lines.extend((!unguarded.is_empty()).then(|| {
        "Agent: tell the user of this before you use that server. `mcpblame status` gives them the new name.".into()
    }));
    for server in servers.iter().take(MAX_HOOK_SERVERS) {
        let mut own = account(server, now, Reader::Model);
        own[0].insert_str(0, "mcpblame: the MCP server ");
        lines.extend(own);
    }
    let more = servers.len().saturating_sub(MAX_HOOK_SERVERS) as u64;
    lines.extend(
        (more > 0).then(|| format!("`mcpblame status` has {}.", pluralize(more, "more server"))),
    );
    lines.extend((!servers.is_empty()).then(|| {
        "Agent: tell the user of this, and do not keep repeating a call that fails.".into()
    }));
    lines.iter().map(|it| printable(it) + "\n").collect()
}
