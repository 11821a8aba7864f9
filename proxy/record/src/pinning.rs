//! How a launcher is told to hold a release. `diagnose` and `audit` advise with the words that `pin` writes.

use crate::Timestamp;
use crate::micros::SECOND;
use crate::registry::Registry;

/// The launchers that can be told which dependencies to install.
#[derive(Clone, Copy, PartialEq)]
pub enum Installer {
    Npx,
    /// Also `uv run` and `uv tool run`, which take the same flags.
    Uvx,
}

impl Installer {
    pub const ALL: [Self; 2] = [Self::Uvx, Self::Npx];

    pub fn named(launcher: &str) -> Option<Self> {
        match launcher {
            "npx" => Some(Self::Npx),
            "uv" | "uvx" => Some(Self::Uvx),
            _ => None,
        }
    }

    pub fn of(registry: Registry) -> Option<Self> {
        match registry {
            Registry::Npm => Some(Self::Npx),
            Registry::Pypi => Some(Self::Uvx),
            Registry::Nuget => None,
        }
    }

    pub fn name(self) -> &'static str {
        self.pick("npx", "uvx")
    }

    pub fn date_flag(self) -> &'static str {
        self.pick("--before", "--exclude-newer")
    }

    /// The flag that installs nothing newer than `time`. It takes whole seconds, so this rounds up.
    pub fn as_of(self, time: Timestamp) -> String {
        format!("{}={}Z", self.date_flag(), &time.plus_micros(SECOND).to_string()[..19])
    }

    /// The words that install one more release beside the server.
    pub fn beside(self, release: &str) -> [String; 2] {
        [self.pick("-p", "--with"), release].map(String::from)
    }

    /// The words that name the server's own release, where its program is named after them.
    pub fn server_from(self, release: &str) -> [String; 2] {
        [self.pick("-p", "--from"), release].map(String::from)
    }

    /// A whole command, for a server whose own is not known.
    pub fn command(self, dependencies: &[String], release: &str, program: &str) -> String {
        let mut words = vec![self.pick("npx -y", "uvx").to_owned()];
        words.extend(dependencies.iter().flat_map(|dependency| self.beside(dependency)));
        words.extend(self.server_from(release));
        format!("{} {program}", words.join(" "))
    }

    /// For a server that is installed by hand.
    pub fn install_command(self, releases: &[String]) -> String {
        format!("{} install {}", self.pick("npm", "pip"), releases.join(" "))
    }

    fn pick(self, npx: &'static str, uvx: &'static str) -> &'static str {
        if self == Self::Npx { npx } else { uvx }
    }
}
