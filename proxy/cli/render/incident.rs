//! An incident of `watch` in words: who is hit, and how to see a call that it hit.

use mcpblame_analyze::diagnose::{Cause, Diagnosis};
use mcpblame_analyze::watch::{Alert, Change, THE_LOGS};
use mcpblame_analyze::{listed, moment};
use mcpblame_record::display::{pluralize, printable, shell_word};

use super::diagnosis::text;
use super::percent;
use crate::analysis::Diagnoses;

/// Of a name, and of the line that a server gets among many.
const NAME_CHARACTERS: usize = 80;
const LINE_CHARACTERS: usize = 240;
/// Kept free, since a chat's own form may add a few.
const SPARE_UNITS: usize = 40;

pub(crate) struct Told<'a> {
    pub(crate) server: &'a str,
    pub(crate) alert: &'a Alert,
    /// Of the side that shows it best.
    pub(crate) diagnosis: Option<&'a Diagnosis>,
    /// It shows the last call that was hit.
    pub(crate) command: Option<String>,
}

impl<'a> Told<'a> {
    /// `diagnoses` have the worst first. `logs` are words of a command.
    pub(crate) fn new(
        server: &'a str,
        alert: &'a Alert,
        diagnoses: &'a [Diagnosis],
        logs: &str,
    ) -> Self {
        let diagnosis = diagnoses
            .iter()
            .find(|diagnosis| diagnosis.server.as_deref().unwrap_or_default() == server);
        let mut told = Self { server, alert, diagnosis, command: None };
        told.command = told.diagnosis.filter(|_| !alert.is_blindness).and_then(|diagnosis| {
            let of_call = told.cause().and_then(|it| it.session_id.as_ref().zip(it.last_hit));
            // A name that begins with a dash would pass for a flag.
            Some(match of_call.filter(|(session, _)| !session.starts_with('-')) {
                Some((session, time)) => {
                    format!("mcpblame show {} {logs} --at {time}", shell_word(session))
                }
                None => {
                    let (server, since) = (shell_word(diagnosis.server.as_ref()?), alert.onset());
                    format!("mcpblame diagnose {logs} --server={server} --since {since}")
                }
            })
        });
        told
    }

    /// The first, unless another that goes on hits far more of the calls.
    pub(crate) fn cause(&self) -> Option<&'a Cause> {
        let causes = self.diagnosis.filter(|_| !self.alert.is_blindness)?.causes.iter();
        causes.reduce(|best, it| {
            if it.ongoing && it.impact.share > 2.0 * best.impact.share { it } else { best }
        })
    }

    pub(crate) fn name(&self) -> String {
        match self.server {
            THE_LOGS => "watch".into(),
            "" => "(no server named)".into(),
            name => shortened(name, NAME_CHARACTERS),
        }
    }

    /// "It has hit 54 calls in 41 sessions, of 12 tenants: a, b, c and 9 more."
    pub(crate) fn whom_it_hits(&self) -> Option<String> {
        let Cause { impact, ongoing, .. } = self.cause().filter(|it| it.impact.sessions > 0)?;
        let sessions = pluralize(impact.sessions, "session");
        let what = match impact.calls {
            0 => sessions,
            calls => format!("{} in {sessions}", pluralize(calls, "call")),
        };
        let named = impact.worst_tenants.iter().map(|it| shortened(&it.tenant, NAME_CHARACTERS));
        let names = named.chain(std::iter::repeat(String::new())).take(impact.tenants as usize);
        let whose = match impact.tenants {
            0 => String::new(),
            count => format!(", of {}: {}", pluralize(count, "tenant"), listed(names, "and")),
        };
        let (share, when) =
            (percent(Some(impact.share)), if *ongoing { "Of late" } else { "At the time" });
        Some(format!("It has hit {what}{whose}. {when} that was {share} of the server's calls."))
    }
}

fn shortened(text: &str, characters: usize) -> String {
    let text = printable(text);
    text.char_indices()
        .nth(characters)
        .map_or(text.clone(), |(end, _)| format!("{}…", &text[..end]))
}

fn head(told: &Told<'_>, change: Change) -> String {
    let Told { server, alert, .. } = *told;
    let (tag, news) = match change {
        Change::Ended if alert.is_blindness => ("ended", "can be judged again"),
        Change::Ended if told.diagnosis.and_then(|it| it.accepted_at) > Some(alert.onset()) => {
            ("ended", "was accepted as it is, so this now counts as its usual state")
        }
        Change::Ended => ("ended", "is as usual again"),
        Change::Expired => (
            "expired",
            "was not seen to recover in seven days, so this now counts as its usual state",
        ),
        _ if server == THE_LOGS => (alert.severity.word(), "cannot read the logs"),
        _ if alert.is_blindness => (alert.severity.word(), "cannot be judged"),
        Change::Opened => (alert.severity.word(), "has got worse"),
        Change::Reopened => (alert.severity.word(), "is worse again"),
        Change::Spread => (alert.severity.word(), "has more trouble"),
    };
    let news = if server == THE_LOGS && change == Change::Ended {
        "can read the logs again"
    } else {
        news
    };
    format!("[{tag}] {} {news} (incident {}).", told.name(), alert.id(server))
}

pub(crate) fn in_a_line(told: &Told<'_>, change: Change) -> String {
    shortened(&format!("{} {}", head(told, change), told.alert.summary), LINE_CHARACTERS)
}

/// Where it would take more than `units` of UTF-16, the diagnosis loses its last lines.
pub(crate) fn in_full(told: &Told<'_>, change: Change, units: usize) -> String {
    let (alert, mut lines) = (told.alert, vec![head(told, change)]);
    if alert.ended().is_some() {
        let since = moment(alert.onset(), false);
        lines.push(shortened(
            &format!("From {since}, it was: {}", alert.summary),
            2 * LINE_CHARACTERS,
        ));
        return lines.join("\n");
    }
    let body = match told.diagnosis.filter(|_| !alert.is_blindness) {
        Some(diagnosis) => text::for_message(diagnosis),
        None => vec![shortened(&alert.summary, 4 * LINE_CHARACTERS)],
    };
    let command =
        told.command.iter().flat_map(|command| ["To see it:".into(), format!("  {command}")]);
    let end: Vec<_> = told.whom_it_hits().into_iter().chain(command).collect();
    let size = |line: &String| line.encode_utf16().count() + 1;
    let mut taken = SPARE_UNITS + lines.iter().chain(&end).map(size).sum::<usize>();
    lines.extend(body.into_iter().take_while(|line| {
        taken += size(line);
        taken <= units
    }));
    [lines, end].concat().join("\n")
}

/// What several of these servers have in common.
pub(crate) fn shared_outages(all: &[&Told<'_>], latest: &Diagnoses) -> Vec<String> {
    let is_told =
        |name: &&_| all.iter().any(|told| told.alert.ended().is_none() && *name == told.server);
    let shared = latest
        .incidents
        .iter()
        .filter(|incident| incident.servers.iter().filter(is_told).count() > 1);
    let line =
        |summary: &str, next: &str| format!("{} {next}", shortened(summary, 2 * LINE_CHARACTERS));
    shared.take(2).map(|outage| line(&outage.summary, &outage.next_step)).collect()
}

/// The first lines of a message about many servers.
pub(crate) fn of_many(all: &[&Told<'_>], change: Change, latest: &Diagnoses) -> String {
    let news = match change {
        Change::Opened | Change::Reopened => "have got worse",
        Change::Spread => "have more trouble",
        Change::Ended => "are as usual again",
        Change::Expired => "were not seen to recover",
    };
    let command = all.iter().filter(|told| told.alert.ended().is_none()).find_map(|told| {
        Some(format!("To see it in {}:\n  {}", told.name(), told.command.as_ref()?))
    });
    let lines = [format!("{} servers {news}.", all.len())].into_iter();
    lines
        .chain(shared_outages(all, latest).into_iter().take(1))
        .chain(command)
        .collect::<Vec<_>>()
        .join("\n")
}
