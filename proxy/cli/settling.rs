//! Lays what `try` has found over what the logs say. An experiment outweighs a suspicion.

use mcpblame_analyze::status::Status;
use mcpblame_analyze::{ServerState, listed};
use mcpblame_launch::wrap::{TrialResult, Trials, Tried, Verdict};
use mcpblame_record::registry::version_in;

use crate::flags::clients::wrap_folder;
use crate::output;

const MAX_NAMED_TOOLS: usize = 3;

pub(crate) fn tried<'t>(trials: &'t Trials, status: &Status) -> Option<&'t Tried> {
    trials.servers.iter().find(|Tried { names: [server, runs], .. }| {
        status.server.as_deref() == Some(server)
            && (status.runs.is(runs) || !status.runs.has_command)
    })
}

/// Of the release that runs, unless the user has accepted that since.
pub(crate) fn of_running<'t>(tried: &'t Tried, status: &Status) -> Option<&'t TrialResult> {
    let result = tried.of_release(version_in(status.build.as_ref()?))?;
    Some(result).filter(|it| it.time() > status.accepted_at)
}

pub(crate) fn settle_all(statuses: &mut [Status]) {
    let Ok(home) = wrap_folder() else { return };
    let trials = Trials::read(&home).inspect_err(|error| output::warn(&format!("{error:#}")));
    let Ok(trials) = trials else { return };
    for status in statuses {
        if let Some(result) = tried(&trials, status).and_then(|it| of_running(it, status)) {
            settle(status, result);
        }
    }
}

fn settle(status: &mut Status, result: &TrialResult) {
    let (leads, mut is_any_settled) = (std::mem::take(&mut status.leads), false);
    for lead in leads {
        let is_shown = lead.tools.iter().any(|tool| result.tools.contains(&**tool));
        // A trial does not time the calls.
        let is_cleared = !["slow", "hang"].contains(&lead.symptom.name)
            && !lead.tools.is_empty()
            && lead.tools.iter().all(|tool| result.compared.contains_key(&**tool));
        match lead.upgrade.as_ref().is_some_and(|[old, _]| version_in(old) == result.old) {
            true if is_shown => status.troubles.push(lead),
            true if is_cleared => is_any_settled = true,
            _ => status.leads.push(lead),
        }
    }
    if result.verdict == Verdict::Worse
        || (!status.troubles.is_empty() && status.state > ServerState::Failing)
    {
        status.state = ServerState::Regressed;
    } else if is_any_settled && status.leads.is_empty() && status.state == ServerState::Unknown {
        status.has_suspect = false;
        let is_whole = !status.coverage.losses().any(|it| it.could_hide_trouble);
        status.state = if is_whole { ServerState::Steady } else { ServerState::Unknown };
    }
    let is_the_old = |build: &str| version_in(build) == result.old;
    let old = status.earlier.clone().filter(|it| it.build.as_deref().is_some_and(is_the_old));
    if status.state == ServerState::Regressed && result.verdict > Verdict::Same {
        let other = status.last_good.take().filter(|it| it.build != status.build);
        status.last_good = other.or(old);
    }
}

pub(crate) fn in_words(result: &TrialResult) -> String {
    let tools = match result.tools.len() {
        0 => String::new(),
        1..=MAX_NAMED_TOOLS => format!(", at {}", listed(&result.tools, "and")),
        many => format!(", at {many} tools"),
    };
    let how = match result.verdict {
        Verdict::Untested => "untested beside",
        Verdict::Same => "the same as",
        Verdict::Changed => "changed from",
        Verdict::Worse => "worse than",
    };
    format!("`try` has found {} {how} {}{tools}.", result.candidate, result.old)
}
