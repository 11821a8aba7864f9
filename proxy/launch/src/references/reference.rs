//! One line of a user's file that names tools, and the ways in which clients spell a tool's name.

use std::path::PathBuf;

use glob::Pattern;
use serde::Serialize;

/// The gravest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    Deny,
    Ask,
    /// It picks the calls that one of the user's hooks sees.
    Hook,
    Allow,
    Mention,
}

impl Effect {
    pub fn restricts(self) -> bool {
        self <= Self::Hook
    }
}

/// Whom a file is for. `None` is every client, or every project.
#[derive(Clone, Default)]
pub struct Scope {
    pub client: Option<&'static str>,
    pub project: Option<PathBuf>,
}

impl Scope {
    pub(super) fn meets(&self, other: &Self) -> bool {
        // A project's files also hold in the folders below it.
        let projects = self.project.as_ref().zip(other.project.as_ref());
        self.client.zip(other.client).is_none_or(|(own, other)| own == other)
            && projects.is_none_or(|(own, other)| own.starts_with(other) || other.starts_with(own))
    }
}

/// A tool of the server that has this key.
#[derive(Clone, Copy)]
pub struct Named<'a> {
    pub key: &'a str,
    pub tool: &'a str,
    /// Another server has a tool of that name, so the name alone may mean either.
    pub is_ambiguous: bool,
}

/// Models take only these characters in a name.
fn for_a_model(name: &str) -> String {
    name.replace(|it: char| !it.is_ascii_alphanumeric() && !"_-*".contains(it), "_")
}

impl Named<'_> {
    /// As Claude Code and Codex spell it.
    pub fn qualified(self) -> String {
        format!("mcp__{}__{}", for_a_model(self.key), for_a_model(self.tool))
    }

    pub fn in_opencode(self) -> String {
        format!("{}_{}", for_a_model(self.key), for_a_model(self.tool))
    }

    /// Those two, and then as in Gemini CLI, Zed, Cursor and VS Code.
    pub(super) fn spellings(self) -> [String; 6] {
        let Self { key, tool, .. } = self;
        [
            self.qualified(),
            self.in_opencode(),
            format!("mcp_{}", self.in_opencode()),
            format!("mcp:{key}:{tool}"),
            format!("{key}:{tool}"),
            format!("{key}/{tool}"),
        ]
    }
}

#[derive(Clone, Serialize)]
pub struct Reference {
    pub file: PathBuf,
    pub line: usize,
    pub effect: Effect,
    #[serde(skip)]
    pub scope: Scope,
    /// It is a setting of the client, and not a line of one subagent or skill.
    #[serde(skip)]
    pub is_rule: bool,
    /// Only `*` is special in it.
    #[serde(skip)]
    pub(super) pattern: Pattern,
}

pub(super) fn pattern(text: &str) -> Pattern {
    let parts: Vec<_> = text.replace("**", "*").split('*').map(Pattern::escape).collect();
    Pattern::new(&parts.join("*")).unwrap_or_default()
}

impl Reference {
    pub(super) fn matches(&self, spellings: &[String]) -> bool {
        spellings.iter().any(|spelling| self.pattern.matches(spelling))
    }

    pub fn names(&self, tool: Named<'_>) -> bool {
        self.matches(&tool.spellings())
    }

    pub fn is_wildcard(&self) -> bool {
        self.pattern.as_str().contains('*')
    }
}
