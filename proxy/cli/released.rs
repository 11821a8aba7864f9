//! Every released command, flag, value, default and variable is still there, and every new one is listed.

use std::collections::BTreeSet;

use clap::{Arg, ArgAction, Command};

/// A paragraph for each command: its name, and then a word for each fact that `facts` gives.
const RELEASED: [&str; 2] = [
    include_str!("../tests/samples/v1/commands.txt"),
    include_str!("../tests/samples/commands.txt"),
];

/// `--flag` is a switch, `--flag=` takes a value, and `--flag=...` may be repeated. `--flag=word` is
/// a value that it accepts, and `--flag:word` its default. Positional arguments are numbered.
fn facts(flag: &Arg) -> Vec<String> {
    let position = flag.get_index().map(|index| format!("<{index}>"));
    let name = position.unwrap_or_else(|| format!("--{}", flag.get_long().unwrap()));
    let arity = match flag.get_action() {
        ArgAction::Append => "=...",
        action if action.takes_values() => "=",
        _ => return vec![name].into_iter().chain(other_names(flag)).collect(),
    };
    let mut facts = vec![format!("{name}{arity}")];
    for value in flag.get_possible_values() {
        facts.extend(value.get_name_and_aliases().map(|word| format!("{name}={word}")));
    }
    facts.extend(flag.get_default_values().iter().map(|it| format!("{name}:{}", it.display())));
    facts.extend(flag.get_env().map(|variable| format!("${}", variable.display())));
    facts.into_iter().chain(other_names(flag)).collect()
}

fn other_names(flag: &Arg) -> impl Iterator<Item = String> {
    let aliases = flag.get_all_aliases().into_iter().flatten().map(|alias| format!("--{alias}"));
    aliases.chain(flag.get_short().map(|short| format!("-{short}")))
}

fn paragraphs() -> impl Iterator<Item = &'static str> {
    RELEASED.into_iter().flat_map(|list| list.split("\n\n"))
}

#[test]
fn every_flag_is_listed() {
    let mut root: Command = crate::command();
    root.build();
    let mut unlisted = String::new();
    for command in root.get_subcommands().filter(|command| command.get_name() != "help") {
        let name = command.get_name();
        let own =
            paragraphs().filter(|paragraph| paragraph.split_whitespace().next() == Some(name));
        let listed: BTreeSet<_> =
            own.flat_map(str::split_whitespace).chain(["--help", "-h"]).collect();
        let all = command.get_arguments().flat_map(facts);
        let new: Vec<_> = all.filter(|fact| !listed.contains(&**fact)).collect();
        if !new.is_empty() {
            unlisted += &format!(
                "\n{}\n",
                textwrap::fill(
                    &format!("{name} {}", new.join(" ")),
                    textwrap::Options::new(150)
                        .word_splitter(textwrap::WordSplitter::NoHyphenation)
                        .subsequent_indent("  ")
                )
            );
        }
    }
    assert!(unlisted.is_empty(), "add these to tests/samples/commands.txt:\n{unlisted}");
}

#[test]
fn every_released_flag_is_still_accepted() {
    let mut root: Command = crate::command();
    root.build();
    for paragraph in paragraphs() {
        let mut words = paragraph.split_whitespace();
        let name = words.next().unwrap();
        let command = root.find_subcommand(name).expect(name);
        let current: BTreeSet<_> = command.get_arguments().flat_map(facts).collect();
        let missing: Vec<_> = words.filter(|word| !current.contains(*word)).collect();
        assert!(missing.is_empty(), "`{name}` has lost {missing:?}");
    }
}
