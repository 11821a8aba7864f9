//! The settings that `stdio` and `http` share.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Command, FromArgMatches};
use mcpblame_observe::{Capture, Config, Limits};
use mcpblame_record::Text;
use mcpblame_store::{Destination, Folder, LogFormat, Rotation, random_hex};
use tracing::level_filters::LevelFilter;

use super::default_log_dir;
use super::values::{self, Labels};
use crate::logging::LEVELS;
use crate::memory::cgroup_limit;
use crate::output::Format;
use crate::recorder::Outputs;

const USUAL_MEMORY: usize = 512 << 20;
const IDENTITY: &str = "What records say";
const STORAGE: &str = "Storage";
const LIMITS: &str = "Limits (past them traffic still passes, and records say what was not seen)";
const FORMATS: &[(&str, LogFormat)] =
    &[("jsonl", LogFormat::Jsonl), ("parquet", LogFormat::Parquet)];
const CAPTURES: &[(&str, Capture)] =
    &[("none", Capture::None), ("errors", Capture::Errors), ("all", Capture::All)];
const RECORDS_VALUES: &[(&str, bool)] = &[("none", false), ("declared", true)];
pub(crate) const KEEPS_TEXT: &[(&str, bool)] = &[("masked", true), ("none", false)];

#[derive(Args)]
pub(crate) struct Recording {
    /// Your name for the server [default: its package, script or host]
    #[arg(long, value_name = "NAME", value_parser = values::name)]
    pub(crate) server: Option<String>,
    /// A TOML file of settings
    #[arg(long, value_name = "FILE", value_parser = values::path)]
    pub(crate) config: Option<PathBuf>,
    /// How much mcpblame itself says on stderr [default: warn for stdio, info for http]
    #[arg(long, value_name = "LEVEL", ignore_case = true, value_parser = values::one_of(LEVELS))]
    pub(crate) log_level: Option<LevelFilter>,
    /// The format of that
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub(crate) stderr_format: Format,

    /// The agent's run
    #[arg(long, value_name = "ID", value_parser = values::name, help_heading = IDENTITY)]
    run_id: Option<String>,
    /// The server's build, such as an image digest [default for stdio: the package, image or file that ran]
    #[arg(long, value_name = "ID", value_parser = values::name, help_heading = IDENTITY)]
    build: Option<String>,
    /// On whose behalf the calls are made
    #[arg(long, value_name = "ID", value_parser = values::name, help_heading = IDENTITY)]
    tenant: Option<String>,
    /// A label for every record. Repeat it for more
    #[arg(long, value_name = "KEY=VALUE", value_parser = values::labels, help_heading = IDENTITY)]
    pub(crate) label: Vec<Labels>,
    /// This host or pod [default: the host name]
    #[arg(long, value_name = "NAME", value_parser = values::name, help_heading = IDENTITY)]
    instance: Option<String>,
    /// Also store requests and replies, with their values. Only secrets are masked
    #[arg(long, value_name = "CALLS", default_value = "none", value_parser = values::one_of(CAPTURES), help_heading = IDENTITY)]
    capture: Capture,
    /// `declared` stores the argument values that a tool's schema lists, booleans, and the range of each number
    #[arg(long, value_name = "WHICH", default_value = "none", value_parser = values::one_of(RECORDS_VALUES), action = clap::ArgAction::Set, help_heading = IDENTITY)]
    record_values: bool,
    /// Whether error text, a failed child's stderr, stdout noise and the names of results' fields are stored
    #[arg(long, value_name = "MODE", default_value = "masked", value_parser = values::one_of(KEEPS_TEXT), action = clap::ArgAction::Set, help_heading = IDENTITY)]
    text: bool,
    /// A client that gives up after this long has timed out, which is a failure
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = values::positive_duration, help_heading = IDENTITY)]
    timeout_after: Duration,

    /// The log folder [default: mcpblame in your state folder]
    #[arg(long, value_name = "DIR", value_parser = values::path, help_heading = STORAGE)]
    log_dir: Option<PathBuf>,
    /// The format of the logs in it [default: jsonl, and parquet with --ship]
    #[arg(long, value_name = "FORMAT", value_parser = values::one_of(FORMATS), help_heading = STORAGE)]
    log_format: Option<LogFormat>,
    /// One JSONL file in place of the folder, never rotated. For http, - is stdout
    #[arg(long, value_name = "FILE", value_parser = values::path, help_heading = STORAGE)]
    pub(crate) log_file: Option<PathBuf>,
    /// The cap for the whole folder. The oldest files are deleted first
    #[arg(long, value_name = "SIZE", default_value = "2GiB", value_parser = values::bytes, help_heading = STORAGE)]
    max_log_bytes: usize,
    /// A new file is begun at this size, or at an eighth of the cap if that is less
    #[arg(long, value_name = "SIZE", default_value = "64MiB", value_parser = values::bytes, help_heading = STORAGE)]
    max_file_bytes: usize,
    /// How long records wait in the journal before they are Parquet
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = values::positive_duration, help_heading = STORAGE)]
    seal_after: Duration,
    /// The permissions of new files, less the umask
    #[arg(long, value_name = "OCTAL", default_value = "600", value_parser = values::file_mode, help_heading = STORAGE)]
    file_mode: u32,
    /// Move sealed Parquet from --log-dir to s3://BUCKET/PREFIX, gs://… or az://…
    #[arg(long, value_name = "URL", value_parser = values::name, help_heading = STORAGE)]
    ship: Option<String>,
    /// Also send each call as a span to this OTLP/HTTP collector, or `off` [default: as the OTEL_*
    /// variables say]
    #[arg(long, value_name = "URL", value_parser = values::name, help_heading = STORAGE)]
    otlp: Option<String>,

    /// For the whole process [default: 512MiB, or twice --max-buffered-bytes if that is more, and
    /// never over the limit of its cgroup]
    #[arg(long, value_name = "SIZE", value_parser = values::bytes, help_heading = LIMITS)]
    max_memory: Option<usize>,
    /// Of a longer message only the outline is read
    #[arg(long, value_name = "SIZE", default_value = "64MiB", value_parser = values::bytes, help_heading = LIMITS)]
    max_message_bytes: usize,
    /// All unfinished messages and pending requests together
    #[arg(long, value_name = "SIZE", default_value = "256MiB", value_parser = values::bytes, help_heading = LIMITS)]
    max_buffered_bytes: usize,
    /// Traffic that is forwarded and not yet read
    #[arg(long, value_name = "SIZE", default_value = "64MiB", value_parser = values::bytes, help_heading = LIMITS)]
    max_queue_bytes: usize,
    /// Levels of nesting in an argument
    #[arg(long, value_name = "N", default_value = "256", value_parser = values::count, help_heading = LIMITS)]
    max_depth: usize,
    /// Requests that wait for a reply
    #[arg(long, value_name = "N", default_value = "100000", value_parser = values::count, help_heading = LIMITS)]
    max_pending_calls: usize,
    /// Argument names in one record
    #[arg(long, value_name = "N", default_value = "256", value_parser = values::count, help_heading = LIMITS)]
    max_argument_names: usize,
    /// Each request and reply under --capture
    #[arg(long, value_name = "SIZE", default_value = "1MiB", value_parser = values::bytes, help_heading = LIMITS)]
    max_capture_bytes: usize,
}

impl Recording {
    pub(crate) const LIMITS: &str = LIMITS;
    pub(crate) const IDENTITY: &str = IDENTITY;

    /// The defaults, whatever the variables say, and no collector.
    pub(crate) fn plain(log_dir: PathBuf, labels: Vec<(String, String)>) -> anyhow::Result<Self> {
        let matches =
            Self::augment_args(Command::new("")).try_get_matches_from(["", "--otlp=off"])?;
        Ok(Self {
            log_dir: Some(log_dir),
            label: vec![Labels(labels)],
            ..Self::from_arg_matches(&matches)?
        })
    }

    pub(crate) fn observer_config(&self, default_name: impl FnOnce() -> String) -> Config {
        let text = |value: &Option<String>| value.as_deref().map(Text::from);
        let pairs = self.label.iter().flat_map(|labels| &labels.0);
        let labels: BTreeMap<_, _> = pairs.map(|(key, value)| (key.into(), value.into())).collect();
        Config {
            instance: text(&self.instance).or_else(host_name),
            labels: (!labels.is_empty()).then(|| labels.into()),
            run_id: text(&self.run_id),
            build: text(&self.build),
            tenant: text(&self.tenant),
            capture: self.capture,
            records_values: self.record_values,
            keep_text: self.text,
            timeout_after: self.timeout_after,
            limits: Limits {
                message_bytes: self.max_message_bytes,
                buffered_bytes: self.max_buffered_bytes,
                depth: self.max_depth,
                pending_calls: self.max_pending_calls,
                argument_names: self.max_argument_names,
                capture_bytes: self.max_capture_bytes,
                ..Limits::default()
            },
            ..Config::new(self.server.clone().unwrap_or_else(default_name), random_hex(8))
        }
    }

    pub(crate) fn memory_limit(&self) -> usize {
        let usual = USUAL_MEMORY.max(self.max_buffered_bytes.saturating_mul(2));
        self.max_memory.unwrap_or_else(|| usual.min(cgroup_limit().unwrap_or(usual)))
    }

    pub(crate) fn folder(&self) -> Option<Folder> {
        let path = self.log_dir.clone().or_else(default_log_dir)?;
        Some(Folder { path: std::path::absolute(&path).unwrap_or(path), file_mode: self.file_mode })
    }

    pub(crate) fn outputs(&self) -> anyhow::Result<Outputs> {
        let is_jsonl = self.log_file.is_some() || matches!(self.log_format, Some(LogFormat::Jsonl));
        if self.ship.is_some() && is_jsonl {
            anyhow::bail!("--ship moves Parquet files: leave out --log-file and --log-format");
        }
        if self.ship.is_some() && self.log_dir.is_none() {
            anyhow::bail!("--ship empties the log folder into the bucket: name one with --log-dir");
        }
        let (ship, otlp) = (self.ship.clone(), self.otlp.clone());
        Ok(Outputs {
            destination: self.destination()?,
            ship,
            otlp,
            queue_bytes: self.max_queue_bytes,
        })
    }

    fn destination(&self) -> anyhow::Result<Option<Destination>> {
        let usual = if self.ship.is_some() { LogFormat::Parquet } else { LogFormat::Jsonl };
        let format = match (self.log_format.unwrap_or(usual), &self.log_file) {
            (LogFormat::Parquet, Some(_)) => {
                anyhow::bail!("--log-file is JSONL: for Parquet, give --log-dir")
            }
            (_, Some(file)) if file.as_os_str() == "-" => return Ok(Some(Destination::Stdout)),
            (_, Some(file)) => return Ok(Some(Destination::File(file.clone(), self.file_mode))),
            (format, None) => format,
        };
        let rotation = Rotation {
            file_bytes: self.max_file_bytes as u64,
            total_bytes: self.max_log_bytes as u64,
            seal_after: self.seal_after,
        };
        let folder = self.folder();
        if folder.is_none() {
            tracing::warn!(
                "there is no home folder, so nothing is recorded: give --log-dir. Traffic goes on"
            );
        }
        Ok(folder.map(|folder| Destination::Folder(folder, format, rotation)))
    }
}

pub(crate) fn host_name() -> Option<Text> {
    #[cfg(unix)]
    return nix::unistd::gethostname().ok().map(|name| name.to_string_lossy().into());
    #[cfg(not(unix))]
    std::env::var("COMPUTERNAME").ok().map(Text::from)
}
