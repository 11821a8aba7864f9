//! Each setting is a flag, an `MCPBLAME_*` variable and a TOML key, in that order of precedence.
//!
//! The flags are the only list of settings. Variables and keys are derived from their names, and a
//! file's values become the flags' defaults, so all three go through the same parser.

mod config_file;
mod folder;
pub(crate) mod proxy;
mod recording;
pub(crate) mod values;

use std::ffi::OsString;

use anyhow::Context;
use clap::error::{ContextKind, ContextValue};
use clap::parser::ValueSource;
use clap::{Command, FromArgMatches};

pub(crate) use config_file::{ConfigFile, Layer};
pub(crate) use folder::{
    LOG_DIR_VARIABLE, cache_dir, clients_log_dir, default_log_dir, is_default_log_dir, log_dir,
    log_dirs, original_log_dir, plain_log_dir,
};
pub(crate) use recording::{KEEPS_TEXT, Recording, host_name};

pub(crate) fn variable_of(flag: &str) -> String {
    format!("MCPBLAME_{}", flag.trim_start_matches('-').replace('-', "_").to_uppercase())
}

/// clap names the flag, which puzzles someone who set its variable.
pub(crate) fn name_variable_in(mut error: clap::Error, words: &[OsString]) -> clap::Error {
    let shown = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
    let flag = shown.split(' ').next().unwrap_or_default();
    let is_given = words.iter().any(|word| word.to_string_lossy().split('=').next() == Some(flag));
    if !is_given && std::env::var_os(variable_of(flag)).is_some() {
        error.insert(ContextKind::InvalidArg, ContextValue::String(variable_of(flag)));
    }
    error
}

fn with_variable(flag: clap::Arg) -> clap::Arg {
    let name = flag.get_long().map(variable_of);
    // Manifests and client settings often leave a variable empty to mean "not set".
    match name.filter(|name| std::env::var_os(name).is_none_or(|value| !value.is_empty())) {
        Some(name) => flag.env(name).hide_env(true),
        None => flag,
    }
}

pub(crate) fn with_variables(command: Command) -> Command {
    let note = "Each flag is also a variable and a key in the --config file: \
                --log-dir, MCPBLAME_LOG_DIR, log_dir. A flag beats a variable, which beats a key.";
    ["stdio", "http"].into_iter().fold(command, |command, name| {
        command.mut_subcommand(name, |recording| recording.mut_args(with_variable).after_help(note))
    })
}

/// The command line, kept so that it can be read again over a file's values.
#[derive(Clone)]
pub(crate) struct Invocation {
    command: fn() -> Command,
    words: Vec<OsString>,
}

impl Invocation {
    pub(crate) fn new(command: fn() -> Command, words: &[OsString]) -> Self {
        Self { command, words: words.to_vec() }
    }

    /// Also gives the file's labels if flags gave others: labels add up, where other lists replace.
    pub(crate) fn over<T: FromArgMatches>(
        &self,
        name: &str,
        layer: &Layer,
    ) -> anyhow::Result<(T, Vec<values::Labels>)> {
        let with_default = |flag: clap::Arg| match layer.get(flag.get_id().as_str()) {
            Some(values) => flag.default_values(values.clone()),
            None => flag,
        };
        let command = (self.command)().mut_subcommand(name, |it| it.mut_args(with_default));
        let matches = command.try_get_matches_from(&self.words)?;
        let matches = matches.subcommand_matches(name).context("no such command")?;
        let is_overridden = matches.value_source("label") != Some(ValueSource::DefaultValue);
        let labels = layer.get("label").filter(|_| is_overridden).into_iter().flatten();
        Ok((
            T::from_arg_matches(matches)?,
            labels.filter_map(|it| values::labels(it).ok()).collect(),
        ))
    }
}
