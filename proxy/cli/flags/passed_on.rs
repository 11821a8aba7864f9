//! The flags of `stdio` that `wrap` takes, and writes into each entry.

use clap::{ArgMatches, Args, Command, FromArgMatches};

use crate::settings::{Recording, clients_log_dir, log_dir, values};

const FLAGS: [&str; 10] = [
    "capture",
    "record_values",
    "text",
    "label",
    "timeout_after",
    "log_dir",
    "log_format",
    "max_log_bytes",
    "otlp",
    "config",
];

/// Each as `--NAME=VALUE`.
pub(crate) struct PassedOn(pub(crate) Vec<String>);

impl Args for PassedOn {
    fn augment_args(command: Command) -> Command {
        let all = Recording::augment_args(Command::new(""));
        let flags = all.get_arguments().filter(|it| FLAGS.contains(&it.get_id().as_str())).cloned();
        command.args(
            flags.map(|flag| flag.default_value(None).help_heading("Passed on to the recorder")),
        )
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for PassedOn {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut words = Vec::new();
        for name in FLAGS {
            let mut given: Vec<_> = matches
                .get_raw(name)
                .into_iter()
                .flatten()
                .map(|it| it.to_string_lossy().into_owned())
                .collect();
            // Clients do not hand the user's variables to a server, so the folder that those chose is named.
            if name == "log_dir"
                && given.is_empty()
                && !matches.contains_id("config")
                && log_dir() != clients_log_dir()
            {
                given.extend(log_dir().map(|it| it.display().to_string()));
            }
            for value in given {
                // A client's working directory is not ours.
                let path =
                    values::path(&value).ok().filter(|_| ["log_dir", "config"].contains(&name));
                let value = path
                    .and_then(|it| std::path::absolute(it).ok())
                    .map_or(value, |it| it.display().to_string());
                words.push(format!("--{}={value}", name.replace('_', "-")));
            }
        }
        Ok(Self(words))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|new| *self = new)
    }
}
