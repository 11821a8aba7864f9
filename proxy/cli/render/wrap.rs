//! A plan, and what came of it, for a person.

use std::collections::BTreeSet;

use mcpblame_launch::wrap::{Action, Goal, HookChange, Plan, Routes, Wrapping};
use mcpblame_record::Suggestions;
use mcpblame_record::display::{pluralize, printable, shell_word};

fn joined(lines: &[String]) -> String {
    lines.iter().map(|line| printable(line) + "\n").collect()
}

pub(crate) fn plans(plans: &[Plan]) -> String {
    let mut lines = Vec::new();
    for plan in plans
        .iter()
        .filter(|plan| !plan.servers.is_empty() || plan.hook.is_some() || plan.warning.is_some())
    {
        lines.push(
            plan.client.map_or(plan.file.clone(), |client| format!("{} ({client})", plan.file)),
        );
        for step in &plan.servers {
            let project = step.project.as_ref().map(|it| format!(", for {}", it.display()));
            let name = format!("  {}{}", step.server, project.unwrap_or_default());
            match (&step.after, &step.reason) {
                (Some(after), _) => {
                    lines.extend([name, format!("    - {}", step.before), format!("    + {after}")])
                }
                (None, reason) => lines.push(format!(
                    "{name}: left as it is ({})",
                    reason.as_deref().unwrap_or_default()
                )),
            }
        }
        lines.extend(plan.hook.map(|change| match change {
            HookChange::Added => {
                "  + the start-up hook, which runs `mcpblame status --hook`".to_owned()
            }
            HookChange::Removed => "  - the start-up hook".to_owned(),
        }));
        lines.extend(plan.warning.as_ref().map(|it| format!("  Warning: {it}")));
        lines.push(String::new());
    }
    joined(&lines)
}

/// `notes` tell what else was done, or is left to do.
pub(crate) fn ending(
    plans: &[Plan],
    goal: Goal<'_>,
    routes: &Routes,
    notes: Vec<String>,
    suggest: &Suggestions,
) -> String {
    let written: Vec<_> = plans.iter().filter(|it| it.written).collect();
    let files = || plans.iter().map(|it| it.file.as_str()).collect::<Vec<_>>().join(", ");
    match (written.is_empty(), plans.iter().any(Plan::is_a_change)) {
        (false, _) => what_was_written(&written, goal, routes, suggest) + &joined(&notes),
        (true, true) => "Nothing was written.\n".to_owned() + &joined(&notes),
        _ if !notes.is_empty() => joined(&notes),
        _ if plans.iter().all(|it| it.servers.is_empty()) => {
            joined(&[format!("There are no MCP servers in {}.", files())])
        }
        _ => "Nothing to change.\n".into(),
    }
}

fn what_was_written(
    written: &[&Plan],
    goal: Goal<'_>,
    routes: &Routes,
    suggest: &Suggestions,
) -> String {
    let servers = written.iter().map(|it| it.changed_servers() as u64).filter(|it| *it > 0);
    let [servers, files] = [servers.clone().sum(), servers.count() as u64];
    let count = format!("{} in {}", pluralize(servers, "server"), pluralize(files, "file"));
    let mut lines: Vec<_> = written
        .iter()
        .flat_map(|it| &it.backup)
        .map(|it| format!("Backup: {}", it.display()))
        .collect();
    for plan in written {
        let (client, is_codex) = (plan.client.unwrap_or_default(), plan.client == Some("Codex"));
        lines.extend(plan.hook.map(|change| match change {
            HookChange::Added if is_codex => {
                "Added the hook to Codex, which runs it once you have trusted it.".into()
            }
            HookChange::Added => format!("Added the hook to {client}."),
            HookChange::Removed => format!("Removed the hook from {client}."),
        }));
    }
    lines.extend((servers > 0).then(|| match goal {
        Goal::Wrap(_) => format!(
            "Wrapped {count}. Restart the clients. Then `{}` says how each server is.",
            suggest.reader("status")
        ),
        Goal::Unwrap(_) => format!("Unwrapped {count}. Restart the clients. Your logs are kept."),
        Goal::Pin(_) => {
            // With no server named, `--undo` would take back earlier pins too.
            let steps = written.iter().flat_map(|plan| &plan.servers);
            let pinned = steps.filter(|step| step.action == Action::Pin).map(|step| &step.server);
            let undo = |server: &String| format!("`{} --undo`", suggest.pin(server, None));
            let undo = Vec::from_iter(BTreeSet::from_iter(pinned).into_iter().map(undo));
            format!("Pinned {count}. Restart the clients. {} takes it back.", undo.join(", then "))
        }
        Goal::Unpin => format!("Unpinned {count}. Restart the clients."),
    }));
    let Goal::Wrap(Wrapping { wrapper, .. }) = goal else { return joined(&lines) };
    if written.iter().flat_map(|it| &it.servers).any(|it| it.action == Action::Route) {
        let [program, config] = [wrapper.as_ref(), routes.path.as_path()].map(shell_word);
        let command = format!("{program} http --config {config}");
        let (how, service) = match std::env::consts::OS {
            "macos" => ("until you log out", format!("launchctl submit -l mcpblame -- {command}")),
            "windows" => (
                "from each logon",
                format!("schtasks /create /sc onlogon /tn mcpblame /tr \"{command}\""),
            ),
            _ => (
                "until you log out",
                format!("systemd-run --user --unit mcpblame -p Restart=always {command}"),
            ),
        };
        lines.extend([
            "The routed servers can be reached only while this runs. If it runs already, restart it:".into(),
            format!("  {command}"),
            format!("To keep it running {how}:"),
            format!("  {service}"),
        ]);
    }
    joined(&lines)
}
