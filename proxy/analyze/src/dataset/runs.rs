//! What stands behind a laptop's server.

use std::collections::BTreeSet;

use mcpblame_record::Text;
use mcpblame_record::registry::Registry;
use serde::Serialize;

/// What stands behind a laptop's server.
#[derive(Clone, Default, Serialize)]
#[serde(into = "Option<Text>")]
pub struct Runs {
    /// The package, or else what the command names.
    pub name: Option<Text>,
    /// That, and each name that a command has had for it.
    pub(super) aliases: BTreeSet<String>,
    /// The records name its command, as older ones do not.
    pub has_command: bool,
    /// Another server has the same key.
    pub shares_its_key: bool,
    /// Where that one has the same package too: the release that this one is pinned to, or "unpinned".
    pub pin: Option<Text>,
    /// The hashes of the folders in which it was started.
    pub folders: BTreeSet<Text>,
}

impl Runs {
    pub const UNPINNED: &str = "unpinned";

    pub fn is(&self, name: &str) -> bool {
        self.aliases.contains(&spelt_alike(name))
    }
}

pub(super) fn spelt_alike(name: &str) -> String {
    Registry::Pypi.normalized(name)
}
