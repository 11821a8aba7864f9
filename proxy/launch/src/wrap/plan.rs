//! What is to become of each server in one settings file.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde::Serialize;

use super::draft::{Draft, ODD};
use super::folder::WrapFolder;
use super::ledger::Ledger;
use super::recorder::{self, Wrapping};
use super::release::GoodRelease;
use super::routes::Routes;
use super::step::{Action, Decision, Step};
use super::undo::Undo;
use super::{hook, pin};
use crate::clients::{Entry, SettingsFile, allowlist};
use crate::command::origin_of;

#[derive(Clone, Copy)]
pub enum Goal<'a> {
    Wrap(&'a Wrapping<'a>),
    Unwrap(Unwrapping),
    /// Gives the release for each entry.
    Pin(&'a dyn Fn(&SettingsFile, &Entry) -> Option<GoodRelease>),
    Unpin,
}

#[derive(Clone, Copy)]
pub struct Unwrapping {
    /// Also the entries that the user has wrapped by hand.
    pub by_hand: bool,
    /// Also the pins, and all that we keep.
    pub everything: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum HookChange {
    Added,
    Removed,
}

#[derive(Serialize)]
pub struct Plan {
    pub file: String,
    pub client: Option<&'static str>,
    pub servers: Vec<Step>,
    pub hook: Option<HookChange>,
    pub warning: Option<String>,
    pub written: bool,
    pub backup: Option<PathBuf>,
    #[serde(skip)]
    pub(super) old: Rc<SettingsFile>,
    #[serde(skip)]
    pub(super) changed: Option<Rc<SettingsFile>>,
    #[serde(skip)]
    pub(super) undo: Undo,
    #[serde(skip)]
    pub(super) ledger: Ledger,
}

const PERSONAL: &str = "This file is usually committed, and the change works only on this machine. \
                        Keep it out of version control, or use `--command mcpblame`.";

impl Plan {
    pub fn new(
        old: SettingsFile,
        goal: Goal<'_>,
        is_chosen: &dyn Fn(&SettingsFile, &Entry) -> bool,
        routes: &mut Routes,
        home: &WrapFolder,
    ) -> anyhow::Result<Self> {
        let (mut undo, old) = (Undo::read(home, &old)?, Rc::new(old));
        let (mut servers, mut changed) = (Vec::new(), None::<Rc<SettingsFile>>);
        for index in (0..old.entries.len()).filter(|&it| is_chosen(&old, &old.entries[it])) {
            let draft = &Draft { file: changed.clone().unwrap_or(old.clone()), index };
            let entry = draft.entry();
            let decision = match goal {
                _ if old.place.is_plugin => {
                    Err("a plugin's, which its next update would replace".into())
                }
                Goal::Wrap(wrapping) => recorder::wrap(draft, wrapping, routes, &mut undo),
                Goal::Unwrap(Unwrapping { by_hand: false, .. }) if entry.is_wrapped_by_hand() => {
                    Err("wrapped by hand; name it with --server to unwrap it".into())
                }
                Goal::Unwrap(Unwrapping { everything: true, .. }) => {
                    restore(draft, routes, &mut undo)
                }
                Goal::Unwrap(_) => recorder::unwrap(draft, routes, &mut undo),
                Goal::Pin(release_of) => {
                    pin::pin(draft, release_of(&old, entry).as_ref(), &mut undo)
                        .map(|new| (Action::Pin, new))
                }
                Goal::Unpin => pin::unpin(draft, &mut undo).map(|new| (Action::Unpin, new)),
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
        let (warning, ledger) = (warning(&old, goal, &servers), home.ledger(&old));
        let (hook, written, backup) = (None, false, None);
        let mut plan = Self {
            file,
            client,
            servers,
            hook,
            warning,
            written,
            backup,
            old,
            changed,
            undo,
            ledger,
        };
        if let Err(cause) = plan.change_hook(goal) {
            plan.warning = Some(format!("The hook was not added: {cause}."));
        }
        let new = plan.changed.as_ref().unwrap_or(&plan.old);
        let wrapped = new.entries.iter().filter(|entry| entry.wrapped_at().is_some());
        plan.ledger.servers.extend(wrapped.map(|entry| entry.recorded_names(None)[0].clone()));
        Ok(plan)
    }

    fn change_hook(&mut self, goal: Goal<'_>) -> Result<(), String> {
        let file = self.changed.clone().unwrap_or_else(|| self.old.clone());
        let (change, text, depth) = match (goal, file.place.takes_hook) {
            (Goal::Wrap(Wrapping { hook: Some(command), .. }), true) if !hook::is_in(&file) => {
                let (text, depth) = hook::added(&file, command)?;
                (HookChange::Added, text, Some(depth))
            }
            // One that the user added is taken to be in a file of theirs.
            (Goal::Unwrap(_), true) => {
                match hook::removed(&file, self.ledger.hook_depth.unwrap_or(1)) {
                    Some(text) => (HookChange::Removed, text, None),
                    None => return Ok(()),
                }
            }
            _ => return Ok(()),
        };
        self.changed = Some(file.with_text(text).ok_or(ODD)?.into());
        (self.hook, self.ledger.hook_depth) = (Some(change), depth);
        Ok(())
    }

    pub fn has_unpinnable(&self) -> bool {
        self.servers.iter().any(|step| step.reason.as_deref().is_some_and(|it| it != pin::ALREADY))
    }

    pub fn is_a_change(&self) -> bool {
        self.changed.is_some()
    }

    pub fn changed_servers(&self) -> usize {
        self.servers.iter().filter(|it| it.action != Action::Leave).count()
    }
}

/// Takes out the pin and the recorder, whichever it has.
fn restore(old: &Draft, routes: &Routes, undo: &mut Undo) -> Decision {
    let unpinned = pin::unpin(old, undo).ok();
    let unwrapped = recorder::unwrap(unpinned.as_ref().unwrap_or(old), routes, undo);
    unwrapped.or_else(|reason| Ok((Action::Unpin, unpinned.ok_or(reason)?)))
}

fn warning(file: &SettingsFile, goal: Goal<'_>, steps: &[Step]) -> Option<String> {
    let changes = || {
        steps
            .iter()
            .filter(|step| ![Action::Leave, Action::Unwrap, Action::Unpin].contains(&step.action))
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
        allowlist.map(|path| {
            format!("{} allows servers by their exact command or URL. These will be blocked until it has the new ones.", path.display())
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
