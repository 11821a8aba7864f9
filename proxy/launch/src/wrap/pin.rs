//! Has an entry's command name the release that worked.

use serde::Serialize;

use super::draft::{Draft, Edited};
use super::plan::{Action, Decision};
use super::release::{GoodRelease, HOSTED};
use super::undo::{Edit, Undo};
use crate::clients::SettingsFile;

pub(super) const ALREADY: &str = "already pinned to that release";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum PinState {
    Possible,
    Pinned,
}

/// `None` if no entry of that server can name the release.
pub fn pin_state(files: &[SettingsFile], release: &GoodRelease) -> Option<PinState> {
    let files = files.iter().filter(|it| !it.place.is_plugin);
    let entries =
        files.flat_map(|file| file.entries.iter().map(move |it| (file.project_of(it), it)));
    let own = entries.filter(|(project, it)| it.recorded_names(*project).contains(&release.server));
    let state = |own: Vec<&str>| {
        Some(if release.command(&own).ok()? == own { PinState::Pinned } else { PinState::Possible })
    };
    own.filter_map(|it| state(it.1.own_words())).min()
}

pub(super) fn pin(old: &Draft, releases: &[GoodRelease], undo: &mut Undo) -> Decision {
    let entry = old.entry();
    let names = entry.recorded_names(old.file.project_of(entry));
    let release = names.iter().find_map(|name| releases.iter().find(|it| it.server == *name));
    if entry.url().is_some() {
        return Err(HOSTED.into());
    }
    let own = entry.own_words();
    let pinned = release.ok_or("no release of it is on record")?.command(&own)?;
    if pinned == own {
        return Err(ALREADY.into());
    }
    let new = with_own_words(old, &pinned)?;
    // After a second pin, it is still the user's own command that comes back.
    let before = undo.take(Edit::Pin, entry).unwrap_or_else(|| {
        old.source().spelt_arguments(entry).split_off(entry.wrapped_at().unwrap_or(0))
    });
    undo.remember(Edit::Pin, new.entry(), before);
    Ok((Action::Pin, new))
}

fn with_own_words(old: &Draft, own: &[String]) -> Edited {
    let wrapper = old.entry().words().into_iter().take(old.entry().wrapped_at().unwrap_or(0));
    old.with_words(&Vec::from_iter(wrapper.map(String::from).chain(own.iter().cloned())))
}

pub(super) fn unpin(old: &Draft, undo: &mut Undo) -> Decision {
    let (entry, source) = (old.entry(), old.source());
    let before = undo.take(Edit::Pin, entry).ok_or("not pinned by mcpblame, or edited since")?;
    let mut spelt = source.spelt_arguments(entry);
    spelt.splice(entry.wrapped_at().unwrap_or(0).., before);
    Ok((Action::Unpin, old.spliced(source.set_arguments(entry, &spelt))?))
}
