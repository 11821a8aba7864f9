//! Has an entry's command name the release that worked.

use mcpblame_record::Timestamp;
use serde::Serialize;

use super::draft::{Draft, Edited, ODD};
use super::folder::WrapFolder;
use super::index::gives_dates;
use super::release::{GoodRelease, HOSTED};
use super::undo::{Edit, Undo};
use crate::clients::{Entry, SettingsFile};
use crate::command::{Launch, Target, repository};

pub(super) const ALREADY: &str = "already pinned to that release";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum PinState {
    Possible,
    Pinned,
}

/// What `pin` has written into an entry.
#[derive(Serialize)]
pub struct Pinned {
    /// `None` where only its dependencies are held.
    pub release: Option<String>,
    pub since: Option<Timestamp>,
}

impl PinState {
    /// `None` if the entry cannot name the release.
    pub fn of(entry: &Entry, release: &GoodRelease) -> Option<Self> {
        let own = entry.own_words();
        let pinned = release.command(&own, gives_dates(entry)).ok()?;
        Some(if pinned == own { Self::Pinned } else { Self::Possible })
    }
}

impl Pinned {
    pub fn of(home: &WrapFolder, file: &SettingsFile, entry: &Entry) -> Option<Self> {
        let since = Undo::read(home, file).ok()?.time_of(Edit::Pin, entry)?;
        let release = match Launch::parse(&entry.own_words())?.target {
            Target::Package { spec, .. } => spec.exact_version(),
            Target::Image { name, .. } => name.get(repository(name).len() + 1..),
            _ => None,
        };
        Some(Self { release: release.map(String::from), since })
    }
}

/// The server's own command, as a pin to this release would make it.
pub fn command_for(
    home: &WrapFolder,
    (file, entry): (&SettingsFile, &Entry),
    release: &GoodRelease,
) -> Result<Vec<String>, String> {
    let index = file.entries.iter().position(|it| std::ptr::eq(it, entry)).ok_or(ODD)?;
    let copy = file.with_text(file.source().text.into()).ok_or(ODD)?;
    let draft = Draft { file: copy.into(), index };
    let mut undo = Undo::read(home, file).map_err(|error| error.to_string())?;
    let own = unpin(&draft, &mut undo).unwrap_or(draft);
    release.command(&own.entry().own_words(), gives_dates(entry))
}

pub(super) fn pin(old: &Draft, release: Option<&GoodRelease>, undo: &mut Undo) -> Edited {
    if old.entry().url().is_some() {
        return Err(HOSTED.into());
    }
    let release = release.ok_or("no release of it is on record")?;
    // Each pin starts from the user's own command, so that nothing is left of one that broke.
    let mut changed = undo.clone();
    let own = unpin(old, &mut changed).unwrap_or_else(|_| old.clone());
    let entry = own.entry();
    let pinned = release.command(&entry.own_words(), gives_dates(entry))?;
    let is_the_same =
        release.named.is_none() && PinState::of(old.entry(), release) == Some(PinState::Pinned);
    if is_the_same || pinned == old.entry().own_words() {
        return Err(ALREADY.into());
    }
    let first = entry.wrapped_at().unwrap_or(0);
    let wrapper = entry.words().into_iter().take(first).map(String::from);
    let new = own.with_words(&Vec::from_iter(wrapper.chain(pinned)))?;
    changed.remember(Edit::Pin, new.entry(), own.source().spelt_arguments(entry).split_off(first));
    *undo = changed;
    Ok(new)
}

pub(super) fn unpin(old: &Draft, undo: &mut Undo) -> Edited {
    let (entry, source) = (old.entry(), old.source());
    let before = undo.take(Edit::Pin, entry).ok_or("not pinned by mcpblame, or edited since")?;
    let mut spelt = source.spelt_arguments(entry);
    spelt.splice(entry.wrapped_at().unwrap_or(0).., before);
    old.spliced(source.set_arguments(entry, &spelt))
}
