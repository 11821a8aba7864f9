//! Arranges `--help`: the commands in groups, and the limits behind `--help-all`.

use clap::{Arg, ArgAction, Command};

use crate::settings::Recording;

const GROUPS: [(&str, &[&str]); 5] = [
    (
        "Every day",
        &["status", "diagnose", "tail", "show", "diff", "pin", "try", "accept", "report"],
    ),
    ("Getting started", &["demo", "wrap", "import", "audit", "unwrap"]),
    ("Recording by hand", &["stdio", "http"]),
    ("In a cluster", &["watch", "gate"]),
    ("Testing a server", &["snapshot", "check", "probe", "drill"]),
];
const ENDING: &str = "`mcpblame COMMAND --help` has each command's flags and an example.\n\
                      `mcpblame -- CMD...` is short for `mcpblame stdio -- CMD...`.";

pub(crate) fn arranged(command: Command) -> Command {
    let mut text = String::new();
    for (title, names) in GROUPS {
        text += &format!("{title}:\n");
        for own in names.iter().filter_map(|name| command.find_subcommand(name)) {
            text += &format!("  {:10}{}\n", own.get_name(), own.get_about().unwrap_or_default());
        }
        text.push('\n');
    }
    let shown = command.get_subcommands().filter(|it| !it.is_hide_set()).map(Command::get_name);
    let plumbing: Vec<_> =
        shown.filter(|name| GROUPS.iter().all(|it| !it.1.contains(name))).collect();
    text += &format!("Plumbing:\n  {}\n\n{ENDING}", plumbing.join(", "));
    let command =
        command.help_template("{about}\n\n{usage-heading} {usage}{after-help}").after_help(text);
    ["stdio", "http"]
        .into_iter()
        .fold(command, |all, name| all.mut_subcommand(name, without_limits))
}

fn without_limits(command: Command) -> Command {
    let tucked = |flag: Arg| {
        let is_limit = flag.get_help_heading() == Some(Recording::LIMITS);
        flag.hide_short_help(is_limit)
    };
    let flag =
        |name, action, help| Arg::new(name).long(name).action(action).help(help).help_heading(None);
    command.mut_args(tucked).disable_help_flag(true).args([
        flag("help", ArgAction::HelpShort, "Print help").short('h'),
        flag("help-all", ArgAction::HelpLong, "Print help, with the limits too"),
    ])
}
