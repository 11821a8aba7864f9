//! `try` with no server: for each, the release that runs and the newest.

use std::collections::BTreeMap;

use mcpblame_launch::clients::Settings;
use mcpblame_launch::wrap::{Trials, WrapFolder};
use mcpblame_record::Suggestions;
use mcpblame_record::registry::version_in;
use serde_json::json;

use super::subject::Subject;
use crate::output::{self, Status};
use crate::render::trial::{self as render, Newest};
use crate::statuses::Statuses;

/// Each is a process of npm's or uv's.
const AT_ONCE: usize = 8;

pub(super) fn list(
    settings: &Settings,
    statuses: &Statuses,
    home: &WrapFolder,
    is_json: bool,
    suggest: &Suggestions,
) -> anyhow::Result<Status> {
    let mut servers = BTreeMap::<_, Vec<_>>::new();
    for (file, entry) in settings.entries().filter(|(_, it)| !it.is_disabled()) {
        servers
            .entry(entry.recorded_names(file.project_of(entry)))
            .or_default()
            .push((file, entry));
    }
    let trials = Trials::read(home)?;
    let of_server = |(names, entries): &([String; 2], Vec<_>)| {
        let mut subject = Subject::new(entries.clone(), statuses, home);
        let recorded = subject.status.and_then(|it| it.release.as_deref()).map(version_in);
        let answer = subject.ask(|it| Ok(it.newest()));
        let has_failed = answer.as_ref().is_ok_and(Result::is_err);
        let answer = answer.and_then(|it| it).map_err(|error| format!("{error:#}"));
        let tried =
            trials.of(names).zip(answer.as_ref().ok()).and_then(|(all, it)| all.of_release(it));
        Newest {
            server: subject.entry().key.clone(),
            runs: names[1].clone(),
            release: subject.entry().exact_release().or(recorded).map(String::from),
            is_pinned: subject.entry().exact_release().is_some(),
            verdict: tried.map(|it| it.verdict),
            problem: answer.clone().err(),
            newest: answer.ok(),
            has_failed,
        }
    };
    let mut all = Vec::new();
    for some in Vec::from_iter(servers).chunks(AT_ONCE) {
        std::thread::scope(|scope| {
            let asking: Vec<_> = some.iter().map(|it| scope.spawn(|| of_server(it))).collect();
            all.extend(asking.into_iter().filter_map(|it| it.join().ok()));
        });
    }
    if is_json {
        output::print_json(&json!({"servers": all}))
    } else {
        output::print(&render::newest(&all, suggest))
    }?;
    Ok(if all.iter().any(|it| it.has_failed) { Status::CouldNotRun } else { Status::Clean })
}
