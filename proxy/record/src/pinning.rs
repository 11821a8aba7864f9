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

/// How one launcher says each thing.
struct Words {
    name: &'static str,
    run: &'static str,
    date_flag: &'static str,
    dependency_flag: &'static str,
    server_flag: &'static str,
    package_manager: &'static str,
}

const NPX: Words = Words {
    name: "npx",
    run: "npx -y",
    date_flag: "--before",
    dependency_flag: "-p",
    server_flag: "-p",
    package_manager: "npm",
};

const UVX: Words = Words {
    name: "uvx",
    run: "uvx",
    date_flag: "--exclude-newer",
    dependency_flag: "--with",
    server_flag: "--from",
    package_manager: "pip",
};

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
        self.words().name
    }

    pub fn date_flag(self) -> &'static str {
        self.words().date_flag
    }

    /// The flag that installs nothing newer than `time`. It takes whole seconds, so this rounds up.
    pub fn as_of(self, time: Timestamp) -> String {
        format!("{}={}Z", self.date_flag(), &time.plus_micros(SECOND).to_string()[..19])
    }

    /// The words that install one more release beside the server.
    pub fn beside(self, release: &str) -> [String; 2] {
        [self.words().dependency_flag, release].map(String::from)
    }

    /// The words that name the server's own release, where its program is named after them.
    pub fn server_from(self, release: &str) -> [String; 2] {
        [self.words().server_flag, release].map(String::from)
    }

    /// A whole command, for a server whose own is not known.
    pub fn command(self, dependencies: &[String], release: &str, program: &str) -> String {
        let mut words = vec![self.words().run.to_owned()];
        words.extend(dependencies.iter().flat_map(|dependency| self.beside(dependency)));
        words.extend(self.server_from(release));
        format!("{} {program}", words.join(" "))
    }

    /// For a server that is installed by hand.
    pub fn install_command(self, releases: &[String]) -> String {
        format!("{} install {}", self.words().package_manager, releases.join(" "))
    }

    fn words(self) -> Words {
        match self {
            Self::Npx => NPX,
            Self::Uvx => UVX,
        }
    }
}
