//! `mcpblame stdio`: launched in place of a server's command.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Context, bail};
use clap::Args;
use mcpblame_launch::command::Launch;
use mcpblame_launch::naming;
use mcpblame_observe::memory::MEMORY;
use mcpblame_record::text;
use mcpblame_store::Role;
use mcpblame_transport::stdio::{self, Signals};
use tracing::level_filters::LevelFilter;

use crate::logging;
use crate::output::{self, Status};
use crate::recorder::{Observed, Recorder};
use crate::settings::{ConfigFile, Invocation, Recording, values};

#[derive(Args)]
pub(crate) struct Arguments {
    /// The time from SIGTERM to SIGKILL for the server and its children [default: 5s, and less
    /// after stdin has closed, to stay ahead of the client's own SIGKILL]
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    grace: Option<Duration>,
    #[command(flatten)]
    recording: Recording,
    /// The server's command. No shell runs it
    #[arg(value_name = "CMD", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// Returns only if the settings are wrong. Otherwise the process ends as the server did.
pub(crate) fn run(arguments: Arguments, invocation: &Invocation) -> anyhow::Result<Status> {
    let Arguments { grace, recording, command } = with_config_file(arguments, invocation)?;
    let log_file = recording.log_file.as_deref();
    if log_file.is_some_and(|file| file.as_os_str() == "-" || file.ends_with("dev/stdout")) {
        bail!(
            "--log-file cannot be stdout for `stdio`, where it carries the protocol: name a file"
        );
    }
    let (program, rest) = command.split_first().context("the server's command is missing")?;
    let signals = Signals::hold().context("cannot set up signals")?;
    logging::start(recording.log_level.unwrap_or(LevelFilter::WARN), recording.stderr_format);

    MEMORY.set_limit(recording.memory_limit());
    let words: Vec<_> = command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    let secrets = mcpblame_launch::command::secrets(&command);
    let folder = std::env::current_dir().unwrap_or_default();
    let launched = naming::from_command(&words, &folder, &secrets);
    let mut config = recording.observer_config(|| launched.clone());
    (config.secrets, config.launched) = (secrets, Some(text::name(&launched)));
    let launch = Launch::parse(&Vec::from_iter(words.iter().map(String::as_str)));
    config.pinned_to = launch.and_then(|it| it.exact_release()).map(text::name);
    config.folder_hash = Some(naming::folder_hash(&folder).into());
    tracing::info!(server = %config.server, "starting");
    let outputs = recording.outputs()?;
    let shipper = outputs.start_shipper(Role::Wrapper, None)?;
    let notifier = shipper.as_ref().map(|it| it.notifier.clone());
    let recorder = Recorder::start(config, outputs, None, notifier, Observed::Command(words))?;

    let finished = stdio::run(program, rest, grace, signals, &recorder.tap);
    recorder.close(finished.flush_by);
    shipper.iter().for_each(|shipper| shipper.close(finished.flush_by));
    tracing::info!(exit = ?finished.exit, "the server has ended");
    logging::flush();
    stdio::exit_like(finished.exit)
}

fn with_config_file(arguments: Arguments, invocation: &Invocation) -> anyhow::Result<Arguments> {
    let Some(path) = &arguments.recording.config else { return Ok(arguments) };
    let file = ConfigFile::read(path)?;
    let own =
        file.servers.iter().find(|(name, _)| Some(name) == arguments.recording.server.as_ref());
    if own.is_none() && !file.servers.is_empty() {
        let names: Vec<_> = file.servers.iter().map(|(name, _)| name.as_str()).collect();
        output::warn(&format!(
            "--server names none of the tables in {} ({}), so only the keys at its top apply",
            path.display(),
            names.join(", ")
        ));
    }
    let (mut layered, labels) =
        invocation.over::<Arguments>("stdio", own.map_or(&file.top, |(_, layer)| layer))?;
    layered.recording.label.splice(..0, labels);
    Ok(layered)
}
