//! Puts the recorder in front of one entry's server, and takes it out again.

use std::path::Path;

use super::draft::{Draft, Edited, ODD};
use super::routes::{self, Routes};
use super::step::{Action, Decision};
use super::undo::{Edit, Undo};
use super::{bridge, hook};
use crate::clients::{Entry, SettingsFile};
use crate::command::{origin_of, program};

#[derive(Clone, Copy, PartialEq)]
pub enum Remotes {
    Leave,
    Route,
    Bridge,
}

pub struct Wrapping<'a> {
    pub wrapper: &'a str,
    /// Whether the user named it.
    pub is_given: bool,
    /// One that entries are to give up for `wrapper`.
    pub outdated: Option<&'a Path>,
    /// For `stdio`, each as `--NAME=VALUE`.
    pub flags: &'a [String],
    pub remotes: Remotes,
    /// The user has named the servers.
    pub are_named: bool,
    /// The command of the start-up hook, if that is to be installed.
    pub hook: Option<&'a str>,
}

pub(super) fn has_wrapped(file: &SettingsFile, routes: &Routes) -> bool {
    let is_routed =
        |entry: &Entry| entry.url().is_some_and(|url| routes.upstream_of(url).is_some());
    hook::is_in(file)
        || file.entries.iter().any(|entry| {
            (entry.wrapped_at().is_some() && !entry.is_wrapped_by_hand()) || is_routed(entry)
        })
}

pub(super) fn needs(file: &SettingsFile, wrapper: &Path) -> bool {
    file.entries.iter().any(|entry| entry.text("command").map(Path::new) == Some(wrapper))
}

pub(super) fn wrap(
    old: &Draft,
    wrapping: &Wrapping<'_>,
    routes: &mut Routes,
    undo: &mut Undo,
) -> Decision {
    let entry = old.entry();
    if !wrapping
        .flags
        .iter()
        .map(String::as_str)
        .chain([wrapping.wrapper])
        .all(|it| old.file.can_hold(it))
    {
        return Err("the file is not UTF-8, and the path to mcpblame is not ASCII".into());
    }
    if let Some(reason) = obstacle(old, wrapping).filter(|_| entry.wrapped_at().is_none()) {
        return Err(reason.into());
    }
    match (entry.url(), wrapping.remotes) {
        (Some(url), _) if routes.upstream_of(url).is_some() => Err("already routed".into()),
        (Some(_), Remotes::Leave) => Err("remote; see --bridge and --remote".into()),
        (Some(url), Remotes::Route) => Ok((Action::Route, routed(old, url, routes)?)),
        (Some(_), Remotes::Bridge) => {
            let (bridged, replaced) = bridge::bridged(old)?;
            let new = wrapped(&bridged, wrapping)?;
            undo.remember(Edit::Bridge, new.entry(), replaced);
            Ok((Action::Bridge, new))
        }
        (None, _) if entry.wrapped_at().is_some() => Ok((Action::Repair, repaired(old, wrapping)?)),
        (None, _) => Ok((Action::Wrap, wrapped(old, wrapping)?)),
    }
}

/// Why its client could not run the wrapper.
fn obstacle(old: &Draft, wrapping: &Wrapping<'_>) -> Option<&'static str> {
    let mut added =
        wrapping.flags.iter().map(String::as_str).chain([wrapping.wrapper, &old.entry().key]);
    if old.entry().is("sandboxEnabled", true) && !wrapping.are_named {
        Some(
            "its sandbox bars the log folder. Add that to `allowWrite`, then name it with --server",
        )
    } else {
        (cfg!(windows)
            && old.file.place.client == Some("Cline")
            && added.any(|it| it.contains(' ')))
        .then_some("on Windows, Cline splits words at their spaces, and its key or a path has one")
    }
}

fn wrapped(old: &Draft, wrapping: &Wrapping<'_>) -> Edited {
    if is_command_line(old.entry().text("command").ok_or("it has no command")?) {
        return Err(
            "its `command` is a whole command line. Move the arguments into `args` first".into()
        );
    }
    let splices = old.source().wrap(old.entry(), wrapping.wrapper, wrapping.flags);
    old.spliced(Some(splices.ok_or("its `args` is not a list")?))?.if_undone_by(old, unwrapped)
}

/// It gets the wrapper and the flags that are asked for now. Its other flags stay.
fn repaired(old: &Draft, wrapping: &Wrapping<'_>) -> Edited {
    let words = old.entry().words();
    let (command, end) = (words[0], old.entry().wrapped_at().unwrap_or(1) - 1);
    let name = |flag: &str| flag.split('=').next().unwrap_or_default().to_owned();
    let is_set = |flag: &str| wrapping.flags.iter().any(|it| name(it) == name(flag));
    let is_replaced =
        |at: usize| is_set(words[at]) || (is_set(words[at - 1]) && !words[at - 1].contains('='));
    let kept = (0..end).filter(|&at| at == 0 || !is_replaced(at)).map(|at| words[at]);
    let new_words =
        kept.chain(wrapping.flags.iter().map(String::as_str)).chain(words[end..].iter().copied());
    let has_flags = wrapping.flags.iter().all(|it| words[..end].contains(&it.as_str()));
    let new = if has_flags {
        old.clone()
    } else {
        old.with_words(&Vec::from_iter(new_words.map(String::from)))?
    };

    let path = Path::new(command);
    let has_gone = path.is_absolute() && !command.contains('$') && !path.exists();
    let moves = (has_gone || wrapping.is_given || Some(path) == wrapping.outdated)
        && command != wrapping.wrapper
        && program(command) == "mcpblame";
    match moves {
        true => {
            new.spliced(new.source().set_command(new.entry(), wrapping.wrapper).map(|it| vec![it]))
        }
        false if has_flags => Err("already wrapped".into()),
        false => Ok(new),
    }
}

/// Some clients split `npx -y crm`. The wrapper takes each word as it is given.
fn is_command_line(command: &str) -> bool {
    let Some((first, rest)) = command.split_once(' ') else { return command.is_empty() };
    let is_program = |path: &str| Path::new(path).is_file();
    !is_program(command)
        && (!first.contains(['/', '\\'])
            || is_program(first)
            || rest.starts_with('-')
            || rest.contains(" -"))
}

fn routed(old: &Draft, url: &str, routes: &mut Routes) -> Edited {
    let (entry, origin) = (old.entry(), origin_of(url));
    old.source().set_origin(entry, origin, origin).ok_or(ODD)?;
    routes::obstacle(entry, url).map_or(Ok(()), Err)?;
    let local = routes.add(&entry.key, origin).ok_or("there is no free port")?;
    old.spliced(old.source().set_origin(entry, origin, &local))?
        .if_undone_by(old, |it| unrouted(it, routes))
}

fn unrouted(old: &Draft, routes: &Routes) -> Edited {
    let url = old.entry().url().unwrap_or_default();
    let own = routes.upstream_of(url).ok_or("not wrapped")?;
    old.spliced(old.source().set_origin(old.entry(), origin_of(url), own))
}

fn unwrapped(old: &Draft) -> Edited {
    let new = old.spliced(Some(old.source().unwrap(old.entry()).ok_or("not wrapped")?))?;
    if new.entry().words() == old.entry().own_words() { Ok(new) } else { Err(ODD.into()) }
}

pub(super) fn unwrap(old: &Draft, routes: &Routes, undo: &mut Undo) -> Decision {
    let new = if old.entry().url().is_some() { unrouted(old, routes)? } else { unwrapped(old)? };
    let replaced = undo.take(Edit::Bridge, new.entry());
    Ok((Action::Unwrap, replaced.map_or(Ok(new.clone()), |it| bridge::restored(&new, &it))?))
}
