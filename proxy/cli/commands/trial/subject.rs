//! The server that is tried, and the command for each of its releases.

use std::path::PathBuf;

use anyhow::{Context, Error, bail, ensure};
use mcpblame_analyze::ServerState;
use mcpblame_analyze::status::Status;
use mcpblame_harness::trial::Side;
use mcpblame_harness::{Filler, Program};
use mcpblame_launch::clients::{Entry, Settings, SettingsFile};
use mcpblame_launch::command::Launch;
use mcpblame_launch::newest::Lookup;
use mcpblame_launch::wrap::{GoodRelease, Pinned, WrapFolder, command_for};
use mcpblame_record::display::did_you_mean;
use mcpblame_record::registry::version_in;

use super::arguments::Arguments;
use crate::commands::pin::version_named;
use crate::statuses::{Statuses, good_release, to_launch};

type Placed<'a> = (&'a SettingsFile, &'a Entry);

pub(super) struct Subject<'a> {
    /// All that have this server. The first is the one that is started.
    pub(super) entries: Vec<Placed<'a>>,
    pub(super) status: Option<&'a Status>,
    pub(super) home: &'a WrapFolder,
    pub(super) secrets: Vec<String>,
    /// What the old side is, as far as the logs know.
    pub(super) old: GoodRelease,
}

impl<'a> Subject<'a> {
    pub(super) fn new(
        entries: Vec<Placed<'a>>,
        statuses: &'a Statuses,
        home: &'a WrapFolder,
    ) -> Self {
        let status = statuses.of_entry(entries[0].0, entries[0].1);
        let old = status.and_then(good_release).unwrap_or_default();
        Self { entries, status, home, secrets: Vec::new(), old }
    }

    /// Where a key stands for several servers, that of this project is meant.
    pub(super) fn named(
        name: &str,
        settings: &'a Settings,
        statuses: &'a Statuses,
        home: &'a WrapFolder,
    ) -> anyhow::Result<Self> {
        let names = |(file, entry): &Placed<'_>| entry.recorded_names(file.project_of(entry));
        let mut all: Vec<_> = settings.entries().collect();
        let keys: Vec<_> = all.iter().map(|(_, entry)| &*entry.key).collect();
        let hint = did_you_mean(name, &keys);
        all.retain(|it| it.1.key == name || names(it).iter().any(|own| own == name));
        all.sort_by_key(|(file, entry)| {
            (entry.is_disabled(), !settings.is_here(file, entry), file.project_of(entry).is_none())
        });
        let first = *all.first().with_context(|| {
            format!("your clients' settings have no server called {name}.{hint}")
        })?;
        let other = all.iter().map(names).find(|it| it[1] != names(&first)[1]);
        if let Some([_, other]) = other.filter(|_| !settings.is_here(first.0, first.1)) {
            bail!(
                "{name} stands for {} and {other}. Run this in the project that you mean",
                names(&first)[1]
            );
        }
        all.retain(|it| names(it)[1] == names(&first)[1]);
        Ok(Self::new(all, statuses, home))
    }

    pub(super) fn entry(&self) -> &'a Entry {
        self.entries[0].1
    }

    pub(super) fn project(&self) -> Option<&'a PathBuf> {
        self.entries[0].0.project_of(self.entry())
    }

    pub(super) fn names(&self) -> [String; 2] {
        self.entry().recorded_names(self.project())
    }

    fn workspace(&self) -> PathBuf {
        let folder = self.project().cloned().or(std::env::current_dir().ok());
        std::path::absolute(folder.unwrap_or_default()).unwrap_or_default()
    }

    /// Where the server works.
    pub(super) fn folder(&self) -> PathBuf {
        let own = Filler::new(&self.workspace()).program(self.entry(), &[""]).ok();
        own.and_then(|it| it.folder).map_or(self.workspace(), |it| self.workspace().join(it))
    }

    pub(super) fn in_public(&self) -> [String; 2] {
        [self.names()[1].clone(), self.entry().shown_in_public()]
    }

    /// Without the dependencies that are held, which may be hundreds.
    pub(super) fn shown(&self, side: &Side) -> String {
        let (words, own) = (side.program.words(), self.entry().own_words());
        let is_held = |at: usize| {
            self.old.packages.iter().any(|(name, _)| {
                let rest = words.get(at).and_then(|it| it.strip_prefix(name));
                rest.is_some_and(|it| it.starts_with(['@', '='])) && !own.contains(&words[at])
            }) && !words[at].ends_with(&side.name)
        };
        let kept = (0..words.len())
            .filter(|&at| !(is_held(at) || (is_held(at + 1) && words[at].starts_with('-'))));
        let kept: Vec<_> = kept.map(|at| words[at]).collect();
        let shown = self
            .secrets
            .iter()
            .fold(self.entry().shown(&kept), |text, it| text.replace(it, "<env>"));
        shown + if kept.len() < words.len() { ", with its dependencies as they were" } else { "" }
    }

    fn program(&mut self, words: &[&str]) -> anyhow::Result<Program> {
        let workspace = self.workspace();
        let mut filler = Filler::new(&workspace);
        let program = filler.program(self.entry(), words)?;
        self.secrets.extend(filler.secrets);
        Ok(program)
    }

    pub(super) fn side(&mut self, name: &str, release: &GoodRelease) -> anyhow::Result<Side> {
        let words = command_for(self.home, self.entries[0], release).map_err(Error::msg)?;
        let program = self.program(&Vec::from_iter(words.iter().map(String::as_str)))?;
        Ok(Side { name: name.into(), program })
    }

    pub(super) fn ask<T>(
        &mut self,
        question: impl FnOnce(Lookup<'_>) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        ensure!(self.entry().url().is_none(), "it is hosted, so only its owner has its releases");
        let (program, folder) = (self.program(&self.entry().own_words())?, self.folder());
        let is_server = |name: &str| self.status.is_some_and(|it| it.runs.is(name));
        question(Lookup::new(&program.words(), (&program.variables, Some(&folder)), is_server)?)
    }

    /// The old one and the candidate.
    pub(super) fn sides(&mut self, arguments: &Arguments) -> anyhow::Result<(Side, Side)> {
        ensure!(self.entry().url().is_none(), "it is hosted, so only its owner has its releases");
        if !arguments.command.is_empty() {
            let own = self.program(&[""])?;
            let program = Program { command: arguments.command.clone(), ..own };
            return Ok((
                self.old_side(arguments, "")?,
                Side { name: "your command".into(), program },
            ));
        }
        let name = match arguments.release.as_deref().map(version_named) {
            Some(named) => named.to_owned(),
            None => self.ask(|it| it.newest()).map_err(|error| {
                anyhow::anyhow!(
                    "{error:#}. Name a release, or give the candidate's command after --"
                )
            })?,
        };
        Ok((self.old_side(arguments, &name)?, self.side(&name, &self.old.other(&name))?))
    }

    fn old_side(&mut self, arguments: &Arguments, candidate: &str) -> anyhow::Result<Side> {
        let version = |it: &GoodRelease| it.build.as_deref().map(|it| version_in(it).to_owned());
        let earlier = self.status.and_then(|it| Some(to_launch(it.earlier.as_ref()?, it)));
        let is_in_trouble = self.status.is_some_and(|it| it.state <= ServerState::Failing);
        let pinned = Pinned::of(self.home, self.entries[0].0, self.entry());
        // A release that has come by itself is held against the one before.
        let has_come =
            version(&self.old).as_deref() == Some(candidate) && !is_in_trouble && pinned.is_none();
        if let Some(named) = arguments.from.as_deref().map(version_named) {
            let known = earlier
                .into_iter()
                .chain([self.old.clone()])
                .find(|it| version(it).as_deref() == Some(named));
            self.old = known.unwrap_or_else(|| self.old.other(named));
        } else if let Some(earlier) = earlier.filter(|_| has_come) {
            self.old = earlier;
        }
        let name =
            self.old.named.clone().or(version(&self.old)).or(self.old.reported_version.clone());
        let (as_it_is, own) = (self.entry().own_words(), self.entry().exact_release());
        let is_held = Launch::parse(&as_it_is)
            .is_some_and(|launch| launch.fetches.iter().any(|it| it.is_locked));
        if let Some(name) =
            name.as_deref().filter(|name| is_in_trouble || !is_held || own != Some(name))
        {
            let exactly = self.side(name, &self.old.exactly());
            match exactly.or_else(|_| self.side(name, &self.old.clone())) {
                Err(error) if self.entry().names_what_runs() => return Err(error),
                Ok(side) => return Ok(side),
                Err(_) => {}
            }
        }
        ensure!(
            own.is_some() || !self.entry().names_what_runs() || candidate.is_empty(),
            "no release of it that worked is on record. Name one with --from"
        );
        Ok(Side {
            name: own.unwrap_or("what is installed").into(),
            program: self.program(&as_it_is)?,
        })
    }
}
