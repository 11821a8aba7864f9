//! How each server is now, for a person: a table, and what there is to say below it.

mod account;
mod hook;

use std::collections::BTreeSet;

use mcpblame_analyze::ServerState;
use mcpblame_analyze::status::Status;
use mcpblame_analyze::upgrades::{Change, Changed};
use mcpblame_launch::wrap::Verdict;
use mcpblame_record::display::{pluralize, printable};
use mcpblame_record::registry::version_in;
use mcpblame_record::{Suggestions, Timestamp};

use super::lapses;
use super::table::{Column, table};
use crate::lapses::Lapse;
use crate::overview::{Overview, Server};
use crate::settling;
use crate::waste::Waste;
use account::{Reader, account, full_name, lead, name};
pub(crate) use hook::for_hook;

const MAX_LAPSES: usize = 5;
const NOTABLE_TOKENS: u64 = 5000;
pub(crate) const OTHER_COPY: &str = "The clients launch a copy of another mcpblame than this one. `mcpblame wrap --yes` updates it.";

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
        ServerState::Unknown if status.has_suspect => "unclear",
        ServerState::Unknown if status.coverage.losses().any(|it| it.could_hide_trouble) => {
            "unknown"
        }
        ServerState::Unknown if status.last_call.is_none() => "unused",
        ServerState::Unknown if status.last_good.is_some() => "ok so far",
        ServerState::Unknown => "unclear",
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
            all().map(|status| {
                full_name(status) + if status.side == "server" { " (server side)" } else { "" }
            }),
        ),
        Column::text("release", all().map(release)),
        Column::text("state", all().map(|it| state(it).into())),
        Column::text(
            "last change",
            all().map(|status| or_dash(status.last_changed.as_ref().map(|it| change(it, now)))),
        ),
        Column::text(
            "last call",
            all().map(|status| or_dash(status.last_call.map(|it| it.as_seen_from(now)))),
        ),
        Column::numbers(
            "context",
            all().map(|status| or_dash(status.context_tokens.map(|it| pluralize(it, "token")))),
        ),
    ]);
    rows.lines().map(|it| it.trim_start().to_owned() + "\n").collect()
}

/// What the user has decided, and may have forgotten.
fn decisions(
    server: &Server<'_>,
    now: Timestamp,
    suggest: &Suggestions,
) -> impl Iterator<Item = String> {
    let (name, trial) = (full_name(server.status), suggest.trial(name(server.status), None));
    let pinned = server.pinned.as_ref().map(|pinned| {
        let release = pinned.release.as_deref().and_then(|it| Reader::Person.release(it));
        let to = release.map(|it| format!(" to {it}")).unwrap_or_default();
        let since =
            pinned.since.map(|it| format!(" since {}", it.as_seen_from(now))).unwrap_or_default();
        format!("{name} is pinned{to}{since}. `{trial}` looks for a newer release, and tests it.")
    });
    let running = server.status.build.as_deref().map(version_in);
    let tried = server
        .tried
        .iter()
        .filter(|result| !server.is_in_trouble() || Some(&*result.old) == running);
    let is_held = server.entries.iter().any(|(_, entry)| entry.exact_release().is_some());
    let tried = tried.map(|result| {
        let is_fit = result.verdict == Verdict::Same && is_held && Some(&*result.old) == running;
        let taking = format!(
            " `{}` takes it.",
            suggest.pin(account::name(server.status), Some(&result.candidate))
        );
        format!("{name}: {}{}", settling::in_words(result), if is_fit { &taking } else { "" })
    });
    let tried: Vec<_> = tried.collect();
    let accepted = server.status.accepted_at.map(|time| {
        let time = time.as_seen_from(now);
        let accept = suggest.accept(account::name(server.status));
        format!("What {name} did until {time} counts as usual. `{accept} --undo` takes it back.")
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
    let elsewhere = overview.recorded_elsewhere.iter().map(|(name, logs)| {
        let command = Suggestions::for_logs([logs]).reader("status");
        format!("{name} is recorded elsewhere. `{command}` says how it is.")
    });
    let others = [
        listed(&overview.not_started)
            .map(|names| format!("Wrapped, and not started since: {names}. Restart the client.")),
        listed(&overview.not_recorded).map(|names| {
            format!("Configured, and not recorded: {names}. `mcpblame wrap` adds them, or says why it cannot.")
        }),
        listed(&overview.removed).map(|names| format!("No longer in your settings, or switched off: {names}.")),
        (tokens >= NOTABLE_TOKENS).then(|| {
            format!("About {tokens} tokens go to tools that were never called. `mcpblame status --context` says how to save them.")
        }),
    ];
    elsewhere.chain(others.into_iter().flatten())
}

pub(crate) fn text(
    overview: &Overview<'_>,
    wasted: &[Waste],
    has_other_copy: bool,
    now: Timestamp,
    suggest: &Suggestions,
) -> String {
    let all = || overview.servers.iter().map(|it| it.status);
    let lapsed = overview.servers.iter().flat_map(|it| &it.lapsed);
    let (unguarded, stale): (Vec<_>, Vec<_>) = lapsed.partition(|it| it.is_unguarded);
    let told = |lapse: &&Lapse| lapses::for_a_person(lapse, now);
    let mut blocks = vec![Vec::from_iter(unguarded.iter().map(told))];
    for server in overview.servers.iter().filter(|it| it.is_in_trouble()) {
        let id = server.status.troubles.first().and_then(|it| it.session_id.as_ref());
        let example = id.map(|id| format!("  `{}` opens a session that it hit.", suggest.show(id)));
        let accept = suggest.accept(name(server.status));
        let accept = format!("  If that is as it should be, `{accept}` makes it the usual.");
        let accept = server.status.troubles.iter().all(|it| it.symptom.is_mild()).then_some(accept);
        let accept = accept.filter(|_| !server.status.troubles.is_empty());
        blocks.push(
            account(server, now, Reader::Person, suggest)
                .into_iter()
                .chain(example)
                .chain(accept)
                .collect(),
        );
    }
    blocks
        .extend(all().filter(|it| state(it) == "unclear").map(|status| lead(status, now, suggest)));
    let more = (stale.len() > MAX_LAPSES)
        .then(|| format!("`mcpblame audit` has all {} such lines.", stale.len()));
    blocks.push(stale.iter().take(MAX_LAPSES).map(told).chain(more).collect());
    let has_trouble =
        blocks.iter().any(|it| !it.is_empty()) || all().any(|it| state(it) == "unknown");
    let losses = all().flat_map(|status| {
        status
            .coverage
            .losses()
            .map(|missing| format!("{}: {}", full_name(status), missing.message))
    });
    blocks.push(losses.collect());
    // A server that nobody calls cannot be unwell.
    let is_well = all()
        .all(|status| status.state == ServerState::Steady || state(status) == "unused")
        && all().any(|it| it.state == ServerState::Steady);
    let verdict = match (is_well, overview.recorded_elsewhere.is_empty()) {
        (true, true) => "All is well.",
        (true, false) => "These servers are as usual.",
        (false, _) => "Nothing has gone wrong so far, on few calls.",
    };
    let mut last =
        Vec::from_iter((!has_trouble && all().next().is_some()).then(|| verdict.to_owned()));
    last.extend(overview.servers.iter().flat_map(|server| decisions(server, now, suggest)));
    last.extend(of_the_settings(overview, wasted).chain(has_other_copy.then(|| OTHER_COPY.into())));
    blocks.push(last);
    let blocks = blocks.iter().map(|lines| lines.iter().map(|it| printable(it) + "\n").collect());
    let blocks = [rows(overview, now)].into_iter().chain(blocks).filter(|it| !it.is_empty());
    blocks.collect::<Vec<String>>().join("\n")
}
