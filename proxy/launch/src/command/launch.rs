//! The parts of a command.

use mcpblame_record::registry::Registry;

use super::spec::Spec;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target<'a> {
    /// `program` is given where a flag names the package.
    Package {
        spec: Spec<'a>,
        program: Option<&'a str>,
    },
    Module(&'a str),
    /// `.` stands for the project in the folder.
    Script(&'a str),
    /// Found in `PATH` or in the project. For `node` and the like it may be a file with no ending.
    Program(&'a str),
    Image {
        name: &'a str,
        pulls_always: bool,
    },
    /// One that runs already, or a service in a Compose file.
    Container(&'a str),
    Unknown,
}

/// What one launcher installs before it runs anything.
#[derive(Clone, Debug)]
pub struct Fetch<'a> {
    pub launcher: String,
    pub registry: Registry,
    /// The server's package is among these. `npx -p A -p B` has two, and `uv run` none.
    pub packages: Vec<Spec<'a>>,
    /// Those of `--with`.
    pub beside: Vec<Spec<'a>>,
    pub program: Option<&'a str>,
    /// A date or a file of constraints fixes the dependencies too.
    pub is_locked: bool,
    /// One more flag of the launcher can go before this word.
    pub end_of_flags: Option<&'a str>,
}

impl<'a> Fetch<'a> {
    /// The server's package, if the command leaves no doubt.
    pub fn sole_package(&self) -> Option<Spec<'a>> {
        let is_program = |it: &&Spec<'_>| it.name().rsplit('/').next() == self.program;
        match &self.packages[..] {
            [only] => Some(*only),
            several => several.iter().find(is_program).copied(),
        }
    }

    /// `pin` puts the server after the dependencies that it adds.
    pub(super) fn likeliest(&self) -> Option<Spec<'a>> {
        self.sole_package().or(self.packages.last().copied())
    }
}

#[derive(Clone, Debug)]
pub struct Launch<'a> {
    /// The innermost, or empty.
    pub launcher: String,
    pub target: Target<'a>,
    /// The server's own.
    pub arguments: Vec<&'a str>,
    /// The outermost first.
    pub fetches: Vec<Fetch<'a>>,
    /// Where a launcher's flag says to work.
    pub folder: Option<&'a str>,
    /// It runs behind `ssh` or `wsl`, so its paths are not this machine's.
    pub is_remote: bool,
    /// Why some word of the command may have been misread.
    pub doubt: Option<String>,
}
