//! The lines of the user's own files that name a tool which its server no longer offers.

use std::path::PathBuf;

use mcpblame_analyze::offers::{Gone, Offered};
use mcpblame_analyze::status::Status;
use mcpblame_launch::clients::{Entry, SettingsFile};
use mcpblame_launch::references::{Effect, Named, Reference, Scope, UserFiles};
use mcpblame_record::Timestamp;
use serde::Serialize;

use crate::statuses::Statuses;

#[derive(Serialize)]
pub(crate) struct Lapse {
    #[serde(flatten)]
    pub(crate) reference: Reference,
    pub(crate) server: String,
    pub(crate) tool: String,
    /// `None` if the logs never had the tool, and only have one whose name begins with it.
    pub(crate) since: Option<Timestamp>,
    pub(crate) renamed_to: Option<String>,
    /// Where the new name is not known: the tools that came as it went.
    pub(crate) added: Vec<String>,
    /// It held a tool back, and nothing holds back what has taken that one's place.
    pub(crate) is_unguarded: bool,
}

/// How each client's name in the records begins.
fn recorded_name(client: Option<&str>) -> &'static str {
    match client {
        Some("Claude Code") => "claude-code",
        Some("Claude Desktop") => "claude-ai",
        Some("Codex") => "codex",
        Some("Gemini CLI") => "gemini-cli",
        Some("opencode") => "opencode",
        Some("Cursor") => "cursor",
        Some("VS Code") => "Visual Studio Code",
        _ => "",
    }
}

pub(crate) fn scope_of(file: &SettingsFile, entry: &Entry) -> Scope {
    let real = |project: &PathBuf| project.canonicalize().unwrap_or_else(|_| project.clone());
    Scope { client: file.place.client, project: file.project_of(entry).map(real) }
}

/// One entry's server, held against the files that its client reads.
struct Check<'a> {
    user: &'a UserFiles,
    statuses: &'a Statuses,
    status: Option<&'a Status>,
    key: &'a str,
    scope: Scope,
    offered: Offered,
}

/// The unguarded first, and then by how grave each line's effect is.
pub(crate) fn of_server(
    status: &Status,
    entries: &[(&SettingsFile, &Entry)],
    statuses: &Statuses,
    user: &UserFiles,
) -> Vec<Lapse> {
    let offered = |file: &SettingsFile| status.offers.to_client(recorded_name(file.place.client));
    let mut all = against(offered, Some(status), entries, statuses, user);
    // A rule that no longer holds a tool back is not the server's to make usual.
    all.retain(|lapse| {
        lapse.is_unguarded || status.accepted_at.is_none() || lapse.since > status.accepted_at
    });
    all
}

/// `offered` gives the tools for the client of a file.
pub(crate) fn against(
    offered: impl Fn(&SettingsFile) -> Offered,
    status: Option<&Status>,
    entries: &[(&SettingsFile, &Entry)],
    statuses: &Statuses,
    user: &UserFiles,
) -> Vec<Lapse> {
    let mut all = Vec::new();
    for (file, entry) in entries {
        let (scope, offered) = (scope_of(file, entry), offered(file));
        let check = Check { user, statuses, status, key: &entry.key, scope, offered };
        all.extend(check.offered.gone.iter().flat_map(|gone| check.of_gone(gone)));
        all.extend(check.near_misses());
    }
    sort(&mut all);
    all.dedup_by(|a, b| {
        (&a.reference.file, a.reference.line, &a.tool)
            == (&b.reference.file, b.reference.line, &b.tool)
    });
    all
}

pub(crate) fn sort(all: &mut [Lapse]) {
    all.sort_by_cached_key(|Lapse { reference, is_unguarded, tool, .. }| {
        (!is_unguarded, reference.effect, reference.file.clone(), reference.line, tool.clone())
    });
}

impl Check<'_> {
    fn named<'n>(&'n self, tool: &'n str) -> Named<'n> {
        Named { key: self.key, tool, is_ambiguous: false }
    }

    /// Whether the user has seen to this tool too: in the same file, or with a rule that holds as widely.
    fn is_seen_to(&self, line: &Reference, tool: &str) -> bool {
        let holds_as_widely = |other: &Reference| {
            other.is_rule
                && (other.scope.project.is_none() || other.scope.project == line.scope.project)
        };
        // A hook that sees every call is no guard in place of a rule.
        let does_as_much = |other: &Reference| match line.effect.restricts() {
            true => other.effect <= line.effect.max(Effect::Ask),
            false => !other.effect.restricts(),
        };
        let others = self.user.naming(self.named(tool), &self.scope);
        others.iter().any(|reference| {
            does_as_much(reference)
                && (reference.file == line.file
                    || (line.effect.restricts() && holds_as_widely(reference)))
        })
    }

    fn of_gone(&self, gone: &Gone) -> Vec<Lapse> {
        let has_it = |other: &Status| {
            other.usage.called.contains(&*gone.tool)
                || other.usage.never_called.contains_key(&*gone.tool)
        };
        let is_ambiguous = self.statuses.0.iter().any(|status| {
            Some(&status.server) != self.status.map(|own| &own.server) && has_it(status)
        });
        let successors = gone.renamed_to.as_ref().map_or(&gone.added[..], std::slice::from_ref);
        let lapse = |reference: Reference| {
            let mut in_use = self.offered.tools.iter().filter(|_| gone.renamed_to.is_none());
            let still_holds =
                reference.is_wildcard() && in_use.any(|it| reference.names(self.named(it)));
            (!still_holds && !successors.iter().any(|it| self.is_seen_to(&reference, it))).then(
                || Lapse {
                    server: self.key.into(),
                    tool: gone.tool.clone(),
                    since: Some(gone.since),
                    renamed_to: gone.renamed_to.clone(),
                    added: if gone.renamed_to.is_some() { Vec::new() } else { gone.added.clone() },
                    is_unguarded: reference.effect.restricts() && !successors.is_empty(),
                    reference,
                },
            )
        };
        let named = Named { is_ambiguous, ..self.named(&gone.tool) };
        self.user.naming(named, &self.scope).into_iter().filter_map(lapse).collect()
    }

    /// The tool may have been renamed before the logs begin, or its name mistyped.
    fn near_misses(&self) -> Vec<Lapse> {
        let is_known = |name: &str| {
            self.offered.tools.contains(name) || self.offered.gone.iter().any(|it| it.tool == name)
        };
        let restricting = |tool: &str| {
            let rules = self.user.rules_naming(self.named(tool), &self.scope);
            Vec::from_iter(rules.filter(|rule| rule.effect.restricts()).cloned())
        };
        let alike = self.offered.tools.iter().flat_map(|tool| {
            let start = tool.rsplit_once(['_', '-']).map(|it| it.0.to_owned());
            let names = start.into_iter().chain([tool.replace('-', "_"), tool.replace('_', "-")]);
            names.filter(|name| !is_known(name)).map(move |name| (tool, name))
        });
        let mut all = Vec::new();
        for (tool, name) in alike {
            let rules = restricting(&name).into_iter();
            let rules = rules.filter(|rule| !rule.is_wildcard() && restricting(tool).is_empty());
            all.extend(rules.map(|rule| Lapse {
                reference: rule,
                server: self.key.into(),
                tool: name.clone(),
                since: None,
                renamed_to: Some(tool.clone()),
                added: Vec::new(),
                is_unguarded: false,
            }));
        }
        all
    }
}
