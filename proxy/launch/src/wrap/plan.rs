//! What is to become of each server in one settings file.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde::Serialize;

use super::draft::Draft;
use super::folder::WrapFolder;
use super::pin;
use super::recorder::{self, Wrapping};
use super::release::GoodRelease;
use super::routes::Routes;
use super::undo::Undo;
use crate::clients::{Entry, SettingsFile, allowlist};
use crate::command::origin_of;

#[derive(Clone, Copy)]
pub enum Goal<'a> {
    Wrap(&'a Wrapping<'a>),
    Unwrap,
    Pin(&'a [GoodRelease]),
    Unpin,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Wrap,
    /// It is wrapped already, and gets another wrapper or other flags.
    Repair,
    Route,
    Bridge,
    Unwrap,
    Pin,
    Unpin,
    Leave,
}

#[derive(Serialize)]
pub struct Step {
    pub server: String,
    pub project: Option<PathBuf>,
    pub action: Action,
    /// Why it is left.
    pub reason: Option<String>,
    pub before: String,
    pub after: Option<String>,
}

#[derive(Serialize)]
pub struct Plan {
    pub file: String,
    pub client: Option<&'static str>,
    pub servers: Vec<Step>,
    pub warning: Option<String>,
    pub written: bool,
    pub backup: Option<PathBuf>,
    #[serde(skip)]
    pub(super) old: Rc<SettingsFile>,
    #[serde(skip)]
    pub(super) changed: Option<Rc<SettingsFile>>,
    #[serde(skip)]
    pub(super) undo: Undo,
}

/// Or why the entry is left as it is.
pub(super) type Decision = Result<(Action, Draft), String>;

const PERSONAL: &str = "This file is usually committed, and the change works only on this machine. \
                        Keep it out of version control, or use `--command mcpblame`.";

impl Plan {
    /// `keys` are the servers that the user named, if any.
    pub fn new(
        old: SettingsFile,
        goal: Goal<'_>,
        keys: &[String],
        routes: &mut Routes,
        home: &WrapFolder,
    ) -> anyhow::Result<Self> {
        let (mut undo, old) = (Undo::read(home, &old)?, Rc::new(old));
        let (mut servers, mut changed) = (Vec::new(), None::<Rc<SettingsFile>>);
        for index in (0..old.entries.len()).filter(|&it| old.entries[it].is_among(keys)) {
            let draft = &Draft { file: changed.clone().unwrap_or(old.clone()), index };
            let entry = draft.entry();
            let decision = match goal {
                _ if old.place.is_plugin => {
                    Err("a plugin's, which its next update would replace".into())
                }
                Goal::Wrap(wrapping) => recorder::wrap(draft, wrapping, routes, &mut undo),
                Goal::Unwrap if entry.is_wrapped_by_hand() && keys.is_empty() => {
                    Err("wrapped by hand; name it with --server to unwrap it".into())
                }
                Goal::Unwrap => recorder::unwrap(draft, routes, &mut undo),
                Goal::Pin(releases) => pin::pin(draft, releases, &mut undo),
                Goal::Unpin => pin::unpin(draft, &mut undo),
            };
            let (server, project, before) =
                (entry.key.clone(), entry.project.clone(), shown(entry, goal));
            let mut step =
                Step { server, project, action: Action::Leave, reason: None, before, after: None };
            match decision {
                Ok((action, new)) => {
                    (step.action, step.after) = (action, Some(shown(new.entry(), goal)));
                    changed = Some(new.file);
                }
                Err(reason) => step.reason = Some(reason),
            }
            servers.push(step);
        }
        let (file, client) = (old.place.path.display().to_string(), old.place.client);
        let warning = warning(&old, goal, &servers);
        Ok(Self {
            file,
            client,
            servers,
            warning,
            written: false,
            backup: None,
            old,
            changed,
            undo,
        })
    }

    pub fn has_unpinnable(&self) -> bool {
        self.servers.iter().any(|it| it.reason.as_deref().is_some_and(|it| it != pin::ALREADY))
    }

    pub fn changes(&self) -> usize {
        self.servers.iter().filter(|it| it.action != Action::Leave).count()
    }
}

fn warning(file: &SettingsFile, goal: Goal<'_>, steps: &[Step]) -> Option<String> {
    let changes = || {
        steps
            .iter()
            .filter(|it| ![Action::Leave, Action::Unwrap, Action::Unpin].contains(&it.action))
    };
    let is_personal = |step: &Step| match goal {
        Goal::Wrap(wrapping) => {
            step.action == Action::Route || Path::new(wrapping.wrapper).is_absolute()
        }
        _ => false,
    };
    let allowlist = changes().next().and(file.place.client).and_then(allowlist::of_client);
    let warnings = [
        (file.place.is_shared() && changes().any(is_personal)).then(|| PERSONAL.to_owned()),
        allowlist.map(|it| {
            format!("{} allows servers by their exact command or URL. These will be blocked until it has the new ones.", it.display())
        }),
    ];
    warnings.into_iter().flatten().reduce(|a, b| format!("{a} {b}"))
}

fn shown(entry: &Entry, goal: Goal<'_>) -> String {
    entry.shown(&match (entry.url(), goal) {
        (Some(url), _) => vec![origin_of(url)],
        (None, Goal::Pin(_) | Goal::Unpin) => entry.own_words(),
        (None, _) => entry.words(),
    })
}
