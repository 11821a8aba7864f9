//! The few lines about a server that is in trouble, for a person or for a model.

use mcpblame_analyze::status::{Status, Trouble};
use mcpblame_analyze::{ServerState, Unit};
use mcpblame_launch::wrap::{PinState, TrialResult, Verdict};
use mcpblame_record::display::pluralize;
use mcpblame_record::registry::version_in;
use mcpblame_record::{Suggestions, Text, Timestamp, text};

use crate::overview::Server;
use crate::render::server_name;
use crate::settling;

const MAX_TROUBLES: usize = 3;
const MAX_NAMED_TOOLS: usize = 3;
const MAX_RELEASE_BYTES: usize = 32;

/// Who will read it. A model gets nothing that a server or its package has worded.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reader {
    Person,
    Model,
}

impl Reader {
    pub(super) fn release(self, build: &str) -> Option<String> {
        let version = version_in(build);
        let is_numbers = version.chars().all(|it| it.is_ascii_digit() || it == '.');
        (self == Self::Person || is_numbers).then(|| text::cut(version, MAX_RELEASE_BYTES))
    }

    pub(super) fn releases(self, old: &str, new: &str) -> Option<String> {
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

pub(super) fn name(status: &Status) -> &str {
    status.server.as_deref().unwrap_or("(no name)")
}

pub(super) fn full_name(status: &Status) -> String {
    server_name(Some(name(status)), &status.runs)
}

fn headline(status: &Status, now: Timestamp, reader: Reader) -> String {
    let name = if reader == Reader::Person { full_name(status) } else { name(status).into() };
    match status.troubles.iter().find_map(|trouble| since(trouble, now, reader)) {
        Some(since) => format!("{name} {since}."),
        None if status.state == ServerState::Regressed => format!("{name} is worse than usual."),
        None => format!("{name} is failing."),
    }
}

/// "is worse since 09:12, when it went from 1.0.0 to 1.1.0"
pub(super) fn since(trouble: &Trouble, now: Timestamp, reader: Reader) -> Option<String> {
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
                .and_then(|(old, new)| reader.releases(old, new));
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
pub(super) fn lead(status: &Status, now: Timestamp, suggest: &Suggestions) -> Vec<String> {
    let name = full_name(status);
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
        format!("`{}` settles it, and ", suggest.trial(self::name(status), Some(version_in(new))))
    });
    let diagnose = suggest.diagnose(self::name(status));
    let rest = effects.chain([format!("{}`{diagnose}` says more.", trial.unwrap_or_default())]);
    [headline].into_iter().chain(rest.map(|line| format!("  {line}"))).collect()
}

fn next_step(server: &Server<'_>, reader: Reader, suggest: &Suggestions) -> String {
    let (status, diagnose) = (server.status, suggest.diagnose(name(server.status)));
    let good = status
        .last_good
        .as_ref()
        .and_then(|release| release.build.as_ref().or(release.server_version.as_ref()));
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
            format!("The pin to {good} has not helped. `{diagnose}` says more.")
        }
        Some(PinState::Possible) => {
            let pin = suggest.pin(name(status), None);
            format!("`{pin}` goes back to {good}, and `{diagnose}` says more.")
        }
        // Only a period that reaches to now shows a silence at its end.
        None if status.troubles.iter().any(|it| it.unit == Unit::Intervals) => {
            format!("`{diagnose} --since 2d` says more.")
        }
        None => format!("`{diagnose}` says more."),
    }
}

pub(super) fn account(
    server: &Server<'_>,
    now: Timestamp,
    reader: Reader,
    suggest: &Suggestions,
) -> Vec<String> {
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
        status.last_seen().map(|time| format!("Last seen {}.{imported}", time.as_seen_from(now)));
    let rest = effects
        .chain(status.bad_endings.clone().or(at_last))
        .chain(trial)
        .chain(seen)
        .chain([next_step(server, reader, suggest)])
        .map(|it| format!("  {it}"));
    [headline(server.status, now, reader)].into_iter().chain(rest).collect()
}
