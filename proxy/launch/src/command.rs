//! The one model of a server's command: what it starts, and what fetches that. `audit`, `pin`, naming
//! and `identity` all read a command through it.
//!
//! `launchers` has each launcher's grammar, `options` reads one launcher's words by it, and `parse`
//! goes from one launcher to the next. Every `&str` here is a slice of the command's own words.

mod launch;
mod launchers;
mod names;
mod options;
mod parse;
mod shell;
mod spec;

use std::ffi::OsString;

use mcpblame_observe::mask::secrets_of_command;
use mcpblame_transport::http::Upstream;

pub use launch::{Fetch, Launch, Target};
use launchers::{Launcher, Role};
pub use names::{program, without_ending};
use parse::Parser;
pub use shell::is_shell;
pub use spec::{Source, Spec, is_digest, repository, short_repository};

const BRIDGES: &[&str] = &["@smithery/cli", "mcp-remote", "mcp-proxy", "supergateway"];

/// Tools in front of a server are seen through up to this many.
const MAX_TOOLS_IN_FRONT: usize = 8;

impl<'a> Launch<'a> {
    /// `None` for code that is given inline, and for a shell's line with no launcher in it.
    pub fn parse(words: &[&'a str]) -> Option<Self> {
        // Some clients take a whole command line.
        let is_line = |line: &str| {
            line.split_once(' ').is_some_and(|(first, _)| {
                is_launcher(&program(first)) || is_engine(&program(first))
            })
        };
        let outer = match words {
            [line] if is_line(line) => Parser::default().line(words),
            _ => Self::outermost(words),
        };
        std::iter::successors(outer, Parser::behind).take(MAX_TOOLS_IN_FRONT).last()
    }

    /// Without any command that stands among the arguments of what it finds.
    pub fn outermost(words: &[&'a str]) -> Option<Self> {
        Parser::default().command(words)
    }

    pub fn package(&self) -> Option<Spec<'a>> {
        if let Target::Package { spec, .. } = self.target { Some(spec) } else { None }
    }

    /// The one version, or the digest, that it allows.
    pub fn exact_release(&self) -> Option<&'a str> {
        match self.target {
            Target::Package { spec, .. } => spec.exact_version(),
            Target::Image { name, .. } => name.split_once('@').map(|it| it.1),
            _ => None,
        }
    }

    pub fn is_image(&self) -> bool {
        matches!(self.target, Target::Image { .. })
    }

    /// Where the server's own arguments begin among the words that it was parsed from.
    pub fn first_argument_in(&self, words: &[&str]) -> usize {
        let first = self.arguments.first().map(|it| it.as_ptr());
        let has_it =
            |word: &&str| first.is_some_and(|it| word.as_bytes().as_ptr_range().contains(&it));
        words.iter().position(has_it).unwrap_or(words.len())
    }

    pub fn is_python(&self) -> bool {
        ["fastmcp", "mcp", "pipx", "poetry", "py", "python", "uv", "uvx"].contains(&&*self.launcher)
    }

    pub fn is_bridge(&self) -> bool {
        match self.target {
            Target::Package { spec, .. } => is_bridge(spec.name()),
            Target::Script(text) | Target::Program(text) => {
                is_bridge(without_ending(text))
                    || BRIDGES.iter().any(|it| text.contains(&format!("/{it}/")))
            }
            _ => false,
        }
    }

    /// The URL that a bridge is given.
    pub fn bridged(&self) -> Option<Upstream> {
        self.arguments.iter().filter(|_| self.is_bridge()).find_map(|word| word.parse().ok())
    }
}

pub fn is_bridge(name: &str) -> bool {
    BRIDGES.iter().any(|bridge| name.ends_with(bridge))
}

/// `https://host:port`, as it is spelt.
pub fn origin_of(url: &str) -> &str {
    let start = url.find("://").map_or(0, |at| at + 3);
    url[start..].find(['/', '?', '#']).map_or(url, |end| &url[..start + end])
}

/// Those in the command, and in the environment that it inherits from us.
pub fn secrets(command: &[OsString]) -> Vec<String> {
    let text = |word: &OsString| word.to_string_lossy().into_owned();
    let variables = std::env::vars_os().map(|(name, value)| (text(&name), text(&value)));
    secrets_of_command(&command.iter().map(text).collect::<Vec<_>>(), variables)
}

fn has_role(name: &str, wanted: impl Fn(Role) -> bool) -> bool {
    Launcher::named(name).is_some_and(|it| it.can(wanted))
}

/// It runs a package or a file. `mcp` is as often a server's own name.
pub fn is_launcher(name: &str) -> bool {
    name != "mcp" && has_role(name, |role| matches!(role, Role::Fetches(_) | Role::Runs))
}

/// It runs another command on this machine, as `env` and `op run` do.
pub fn is_prefix(name: &str) -> bool {
    has_role(name, |role| matches!(role, Role::Prefix(_)))
}

/// It leads to a server that is another program, or on another machine.
pub fn is_relay(name: &str) -> bool {
    has_role(name, |role| matches!(role, Role::Prefix(_) | Role::Remote(_) | Role::Opaque))
}

pub fn is_engine(name: &str) -> bool {
    has_role(name, |role| role == Role::Image)
}
