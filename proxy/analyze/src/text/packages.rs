//! Moved dependencies in words, and the command that brings the working ones back.

use mcpblame_record::Timestamp;
use mcpblame_record::display::pluralize;
use mcpblame_record::pinning::Installer;
use mcpblame_record::registry::{is_plain_name, split_release};

use crate::details::DependencyChange;
use crate::details::dependencies::Moved;
use crate::words::listed;

const TOLD_CHANGES: usize = 2;

pub(crate) fn change(change: &DependencyChange) -> String {
    match (&change.from, &change.to) {
        (Some(from), Some(to)) => format!("`{}` went from {from} to {to}", change.name),
        (Some(_), None) => format!("`{}` was no longer installed", change.name),
        (None, _) => format!("`{}` was added", change.name),
    }
}

/// Leaves out the first `told`, which the headline has named.
pub(crate) fn others(moved: &Moved<'_>, told: usize) -> Option<String> {
    let rest = moved.changes.get(told..).filter(|it| !it.is_empty())?;
    let mut parts: Vec<_> =
        rest.iter().take(TOLD_CHANGES).take_while(|it| it.likely).map(change).collect();
    let more = (rest.len() - parts.len()) as u64;
    parts.extend((more > 0).then(|| format!("{} changed", pluralize(more, "other package"))));
    Some(format!("Beside it, {}.", listed(parts, "and")))
}

/// `None` where a registry cannot give what worked, as for a dependency from git.
pub(crate) fn way_back(moved: &Moved<'_>) -> Option<String> {
    let registry = moved.installed.ecosystem?.registry()?;
    let spec = |(name, version): (&str, &str)| registry.release(name, version);
    let pins = moved.pins().map(spec).collect::<Option<Vec<_>>>().filter(|it| !it.is_empty())?;
    let package = moved.old.package().and_then(|it| split_release(it)).and_then(spec);
    let program = moved.installed.program.as_ref().filter(|it| is_plain_name(it));
    let installer = Installer::of(registry)?;
    Some(match package.zip(program) {
        Some((package, program)) => format!(
            "Start the server as it worked, with its own arguments after this: `{}`",
            installer.command(&pins, &package, program)
        ),
        None => {
            format!("Install what worked beside the server: `{}`", installer.install_command(&pins))
        }
    })
}

/// The release is the same, so what is installed beside it has probably changed.
pub(crate) fn as_of_the_last_good_start(time: Option<Timestamp>) -> String {
    let flag = |installer: Installer| {
        time.map_or(format!("{}=TIME", installer.date_flag()), |time| installer.as_of(time))
    };
    let ways = Installer::ALL.map(|it| format!("`{}` to {}", flag(it), it.name()));
    format!(
        "The release is the same, so a dependency has probably moved. Install as of the last good start: add {}.",
        ways.join(", or ")
    )
}
