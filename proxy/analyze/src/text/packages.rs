//! Moved dependencies in words, and the command that brings the working ones back.

use mcpblame_record::display::pluralize;
use mcpblame_record::registry::{Registry, is_plain_name, split_release};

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
    let held: String =
        pins.iter().map(|pin| format!(" {} {pin}", registry.flag_for_dependency())).collect();
    let package = moved.old.package().and_then(|it| split_release(it)).and_then(spec);
    let program = moved.installed.program.as_ref().filter(|it| is_plain_name(it));
    Some(match (registry, package.zip(program)) {
        (Registry::Pypi, Some((package, program))) => {
            start_with(format!("uvx{held} --from {package} {program}"))
        }
        (_, Some((package, program))) => start_with(format!("npx -y{held} -p {package} {program}")),
        (_, None) => {
            let installer = if registry == Registry::Pypi { "pip" } else { "npm" };
            let pins = pins.join(" ");
            format!("Install what worked beside the server: `{installer} install {pins}`")
        }
    })
}

fn start_with(command: String) -> String {
    format!("Start the server as it worked, with its own arguments after this: `{command}`")
}
