//! The flags of `try`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};
use mcpblame_record::Suggestions;
use mcpblame_record::units;

use crate::settings::values;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Format {
    Text,
    Json,
    #[value(alias = "md")]
    Markdown,
}

#[derive(Args)]
pub(crate) struct Arguments {
    /// Its key in the settings. Without one, the newest release of each server is listed
    #[arg(value_name = "SERVER")]
    pub(super) server: Option<String>,
    /// The candidate: a version, or an image's tag or digest [default: the newest release]
    #[arg(value_name = "RELEASE")]
    pub(super) release: Option<String>,
    /// The release to compare it with [default: the last that worked]
    #[arg(long, value_name = "RELEASE", requires = "server")]
    pub(super) from: Option<String>,
    /// Replay this tool too, though it is not marked read-only. It is remembered. Repeat it for more
    #[arg(long, value_name = "TOOL", value_delimiter = ',', requires = "server")]
    pub(super) allow: Vec<String>,
    /// Forget that a tool was allowed
    #[arg(long, value_name = "TOOL", value_delimiter = ',', requires = "server")]
    pub(super) disallow: Vec<String>,
    /// Find the first release that differs, or the dependency if only those moved
    #[arg(long, requires = "server", conflicts_with = "command")]
    pub(super) bisect: bool,
    /// Start without asking
    #[arg(long, short)]
    pub(super) yes: bool,
    /// Only show the plan
    #[arg(long, conflicts_with = "yes")]
    pub(super) dry_run: bool,
    /// If the candidate is the same, move the pin to it without asking
    #[arg(long, requires = "server", conflicts_with_all = ["command", "format"])]
    pub(super) pin: bool,
    /// Also replay the calls of this probe plan
    #[arg(long, value_name = "FILE", value_parser = values::path)]
    pub(super) plan: Option<PathBuf>,
    /// How many of your recent sessions to replay
    #[arg(long, value_name = "N", default_value = "5", value_parser = values::count)]
    pub(super) sessions: usize,
    /// How long to wait for each reply. A start that installs gets four times as long
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = values::positive_duration)]
    pub(super) timeout: Duration,
    /// Ask before copying more of your files than this for each run, also with --yes
    #[arg(long, value_name = "SIZE", default_value = "1GiB", value_parser = units::bytes)]
    pub(super) max_copy: usize,
    /// How to print the result. `markdown` is a report for the server's maintainer
    #[arg(long, default_value = "text")]
    pub(super) format: Format,
    /// Put your calls' values and their replies into that report
    #[arg(long)]
    pub(super) values: bool,
    /// A client's settings file. Repeat it for more [default: those that `wrap` finds]
    #[arg(long, value_name = "FILE", value_parser = values::path)]
    pub(super) file: Vec<PathBuf>,
    /// The logs [default: the log folder]
    #[arg(long, visible_alias = "log-dir", value_name = "LOGS", value_parser = values::path)]
    pub(super) logs: Vec<PathBuf>,
    /// The candidate's whole command, such as that of your own build
    #[arg(value_name = "COMMAND", last = true, requires = "server", conflicts_with = "release")]
    pub(super) command: Vec<OsString>,
}

impl Arguments {
    pub(super) fn suggestions(&self) -> Suggestions {
        Suggestions::for_logs(&self.logs).for_settings(&self.file)
    }
}
