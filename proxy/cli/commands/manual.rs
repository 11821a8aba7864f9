//! The example in each command's help, shell completions, and the man page.

use clap::{Args, Command};
use clap_complete::Shell;
use clap_mangen::Man;

use crate::output::{self, Status};

const EXAMPLES: &[(&str, &[&str])] = &[
    ("wrap", &["wrap --hook", "wrap .mcp.json --server crm --capture errors --yes"]),
    ("status", &["status", "status --context", "status --hook"]),
    ("show", &["show 3f9a2c-1b"]),
    ("pin", &["pin notes", "pin notes 1.0.0", "pin notes --undo"]),
    (
        "try",
        &[
            "try",
            "try notes --allow search_notes",
            "try notes 1.4.0 --bisect",
            "try notes -- node dist/index.js",
        ],
    ),
    ("accept", &["accept notes", "accept crm s3://logs/mcp"]),
    ("import", &["import claude-code"]),
    ("unwrap", &["unwrap --dry-run", "unwrap --all"]),
    ("audit", &["audit", "audit .cursor/mcp.json --format json"]),
    ("tail", &["tail", "tail --server crm --failed --since 1h"]),
    ("stdio", &["stdio --server files -- npx -y @modelcontextprotocol/server-filesystem ."]),
    ("http", &["http --upstream https://crm.example.com/mcp", "http --config mcpblame.toml"]),
    ("demo", &["demo"]),
    (
        "diagnose",
        &["diagnose notes --since yesterday", "diagnose s3://logs/mcp --since 1d -o incident.html"],
    ),
    ("report", &["report --since 2h --by server_version,tool"]),
    ("sql", &["sql > views.sql && duckdb -init views.sql"]),
    ("gate", &["gate s3://logs/mcp --server crm --candidate 4.2.0 --wait 15m"]),
    ("watch", &["watch s3://logs/mcp --webhook https://hooks.slack.com/services/... --admin 8810"]),
    ("compact", &["compact --keep"]),
    ("ship", &["ship /var/lib/mcpblame s3://logs/mcp --every 10s"]),
    ("snapshot", &["snapshot --url https://crm.example.com/mcp -o crm.json"]),
    ("diff", &["diff notes", "diff old.json new.json --logs"]),
    ("check", &["check crm.json --url https://crm.example.com/mcp"]),
    (
        "probe",
        &[
            "probe crm.toml --init -- npx -y crm",
            "probe crm.toml --baseline crm.json -- npx -y crm",
        ],
    ),
    (
        "drill",
        &[
            "drill crm.toml --dry-run -- npx -y crm",
            "drill crm.toml --confirm HASH --mcp-config mcp.json --server crm",
        ],
    ),
    ("schema", &["schema --format json"]),
    ("copy", &["copy /opt/mcpblame"]),
    ("drain", &["drain 127.0.0.1:8809"]),
    ("completions", &["completions fish > ~/.config/fish/completions/mcpblame.fish"]),
    ("man", &["man > ~/.local/share/man/man1/mcpblame.1"]),
];

pub(crate) fn with_examples(command: Command) -> Command {
    command.mut_subcommands(|subcommand| {
        let own =
            EXAMPLES.iter().filter(|(name, _)| *name == subcommand.get_name()).flat_map(|it| it.1);
        let lines: String = own.map(|example| format!("\n  mcpblame {example}")).collect();
        let note = subcommand.get_after_help().map(|it| format!("{it}\n\n")).unwrap_or_default();
        subcommand.after_help(format!("{note}Example:{lines}"))
    })
}

#[derive(Args)]
pub(crate) struct Completions {
    shell: Shell,
}

pub(crate) fn completions(arguments: &Completions, all: Command) -> anyhow::Result<Status> {
    // The generator would offer hidden commands too.
    let shown = all.get_subcommands().filter(|it| !it.is_hide_set()).cloned();
    let mut command =
        Command::new("mcpblame").version(env!("CARGO_PKG_VERSION")).subcommands(shown);
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut command, "mcpblame", &mut script);
    output::print(&String::from_utf8(script)?).map(|()| Status::Clean)
}

/// One page, with a section for each command.
pub(crate) fn man(command: Command) -> anyhow::Result<Status> {
    let mut command = command.disable_help_subcommand(true);
    command.build();
    let (whole, mut page) = (Man::new(command.clone()), Vec::new());
    whole.render_title(&mut page)?;
    whole.render_name_section(&mut page)?;
    whole.render_synopsis_section(&mut page)?;
    whole.render_description_section(&mut page)?;
    let mut page = String::from_utf8(page)?;
    for subcommand in command.get_subcommands().filter(|it| !it.is_hide_set()) {
        let (part, mut text) = (Man::new(subcommand.clone()), Vec::new());
        part.render_synopsis_section(&mut text)?;
        part.render_description_section(&mut text)?;
        part.render_options_section(&mut text)?;
        part.render_extra_section(&mut text)?;
        let text =
            String::from_utf8(text)?.replace(".SH EXTRA", ".PP\n.nf").replace(".SH ", ".SS ");
        page += &format!(".SH {}\n{text}.fi\n", subcommand.get_name().to_uppercase());
    }
    output::print(&page).map(|()| Status::Clean)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_an_example_that_parses() {
        for subcommand in crate::command().get_subcommands().filter(|it| !it.is_hide_set()) {
            let name = subcommand.get_name();
            for example in EXAMPLES.iter().find(|it| it.0 == name).expect(name).1 {
                let words = format!("mcpblame {example}");
                let words = words.split(' ').take_while(|word| *word != ">");
                let matches = crate::command().try_get_matches_from(words).expect(example);
                assert_eq!(matches.subcommand_name(), Some(name));
            }
        }
    }
}
