//! What the commands that read logs have in common.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use clap::Args;
use mcpblame_analyze::daily::{DailyBuilder, EXACT_CALLS, Pass};
use mcpblame_analyze::dataset::{Contents, DatasetBuilder};
use mcpblame_record::display::{printable, shell_word};
use mcpblame_record::{Record, Selection, Suggestions, Timestamp};
use mcpblame_store::{Folder, Logs, LogsError, shown_url};

use crate::settings::{cache_dir, default_log_dir, log_dirs, values};
use crate::{output, progress};

/// Between a proxy's clock and that of the place where its files lie.
const CLOCK_SKEW: Duration = Duration::from_secs(300);
const MAX_SUGGESTED_LOGS: usize = 4;

#[derive(Args)]
pub(crate) struct Sources {
    /// Files, folders, globs, s3://, gs:// or az:// URLs, or - for stdin. JSONL (also gzip and zstd) and Parquet, mixed
    /// [default: the log folder]
    #[arg(value_name = "LOGS")]
    logs: Vec<PathBuf>,
    /// A log folder, as for `stdio` and `http`
    #[arg(long, value_name = "DIR", value_parser = values::path)]
    log_dir: Option<PathBuf>,
    #[arg(skip)]
    takes_servers: bool,
}

impl Sources {
    pub(crate) fn new(logs: Vec<PathBuf>) -> Self {
        Self { logs, log_dir: None, takes_servers: false }
    }

    pub(crate) fn paths(&self) -> anyhow::Result<Vec<PathBuf>> {
        let given: Vec<_> = self.logs.iter().chain(&self.log_dir).cloned().collect();
        if !given.is_empty() {
            return Ok(given);
        }
        let folders = log_dirs();
        ensure!(!folders.is_empty(), "there is no home folder: name the logs to read");
        Ok(folders)
    }

    /// As words of a command that reads the same logs from any folder.
    pub(crate) fn as_arguments(&self) -> anyhow::Result<String> {
        let word = |path: &PathBuf| match path.to_string_lossy().contains("://") {
            true => shell_word(shown_url(&path.to_string_lossy())),
            false => shell_word(std::path::absolute(path).unwrap_or_else(|_| path.clone())),
        };
        let paths = self.paths()?;
        let paths = paths.iter().filter(|path| !self.is_default() || path.exists());
        Ok(paths.map(word).collect::<Vec<_>>().join(" "))
    }

    /// For commands that are run in the same folder. `LOGS` stands for a pipe, which cannot be read
    /// again, and for the many files of a glob.
    pub(crate) fn suggestions(&self) -> Suggestions {
        let given: Vec<_> = self.logs.iter().chain(&self.log_dir).collect();
        let is_pipe = |path: &&PathBuf| {
            path.as_os_str() == "-" || path.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir())
        };
        if given.len() > MAX_SUGGESTED_LOGS || given.iter().any(is_pipe) {
            return Suggestions::for_logs(["LOGS"]);
        }
        let as_no_flag = |path: &PathBuf| match path.to_string_lossy().starts_with('-') {
            true => Path::new(".").join(path),
            false => path.clone(),
        };
        Suggestions::for_logs(given.into_iter().map(as_no_flag))
    }

    pub(crate) fn is_default(&self) -> bool {
        self.logs.is_empty() && self.log_dir.is_none()
    }

    /// Takes out the words that are no logs, and name a server of the log folder: `diagnose notes`.
    pub(crate) fn take_servers(&mut self) -> Vec<String> {
        self.takes_servers = true;
        let folders = self.log_dir.clone().map_or_else(log_dirs, |it| vec![it]);
        // A project may well have a folder with its server's name, such as `docs`.
        let has_logs = |word: &PathBuf| Logs::from_folders(vec![word.clone()]).has_files();
        let is_server = |word: &mut PathBuf| {
            let may_be_name = !word.exists() || (word.is_dir() && is_word(word) && !has_logs(word));
            may_be_name && word.as_os_str() != "-" && names_a_server(word, &folders)
        };
        self.logs.extract_if(.., is_server).map(|it| it.to_string_lossy().into()).collect()
    }

    /// Of a bucket, only the dates of `period` are fetched.
    pub(crate) fn open(&self, period: &Selection) -> anyhow::Result<Logs> {
        self.fetched(self.find()?, period)
    }

    /// Only the files that can hold the records of the hour from `time` on.
    pub(crate) fn open_around(&self, time: Timestamp, period: Selection) -> anyhow::Result<Logs> {
        let (since, until) = (Some(time), Some(time.plus(Duration::from_secs(3600))));
        let logs = self.find()?.only_written_since(time.minus(CLOCK_SKEW));
        self.fetched(logs, &Selection { since, until, ..period })
    }

    fn fetched(&self, logs: Logs, period: &Selection) -> anyhow::Result<Logs> {
        let logs = logs.with_injected(period.has_injected).with_cache(cache_dir());
        if logs.has_buckets() {
            let cache = cache_dir().context("there is no home folder: set MCPBLAME_CACHE_DIR")?;
            logs.list_buckets(period, &cache)?;
            if !logs.has_files() && period.since.or(period.until).is_some() {
                bail!("nothing matches: the bucket has no logs for those dates");
            }
        }
        if logs.has_stdin() || logs.has_files() { Ok(logs) } else { Err(self.no_records()) }
    }

    /// The default folder may not exist until the first call.
    pub(crate) fn to_follow(&self) -> anyhow::Result<Logs> {
        if self.is_default() { Ok(Logs::from_folders(self.paths()?)) } else { self.find() }
    }

    /// For a command that changes the files.
    pub(crate) fn open_in_place(&self) -> anyhow::Result<Logs> {
        let logs = self.find()?;
        ensure!(
            !logs.has_stdin(),
            "compact works on files in place, and cannot take stdin: save it in a folder first"
        );
        if logs.has_buckets() || logs.has_files() { Ok(logs) } else { Err(self.no_records()) }
    }

    fn find(&self) -> anyhow::Result<Logs> {
        let mut paths = self.paths()?;
        paths.retain(|it| !self.is_default() || it.exists());
        if paths.is_empty() {
            return Err(self.no_records());
        }
        Logs::new(&paths).map_err(|error| match &error {
            LogsError::Unreadable { path, .. } if self.takes_servers && is_word(path) => {
                anyhow!("{error}, and the log folder has no server of that name")
            }
            _ => error.into(),
        })
    }

    /// Why there is nothing to show.
    pub(crate) fn nothing_in(
        &self,
        logs: &Logs,
        contents: &Contents,
        filters: &Filters,
    ) -> anyhow::Error {
        if contents.servers.is_empty() && logs.has_left_out_injected() {
            return anyhow!(
                "the logs hold only the records of drills: add --injected to read those"
            );
        }
        let ids = [
            ("tenant", &filters.tenant),
            ("run", &filters.run),
            ("trace", &filters.trace),
            ("session", &filters.session),
        ];
        let ids = ids.iter().flat_map(|(flag, values)| {
            values.iter().map(move |it| format!(" --{flag} {}", printable(it)))
        });
        let ids: String = ids.collect();
        let is_filtered = !ids.is_empty()
            || !filters.server.is_empty()
            || filters.since.or(filters.until).is_some();
        if !is_filtered || contents.servers.is_empty() {
            return self.no_records();
        }
        let servers: Vec<_> = contents.servers.iter().map(|it| printable(it)).collect();
        let span = contents.span.map(|(first, last)| format!(", from {first} to {last}"));
        anyhow!(
            "nothing matches{ids}. The logs hold: {}{}",
            servers.join(", "),
            span.unwrap_or_default()
        )
    }

    pub(crate) fn no_records_of(&self, servers: &[String]) -> anyhow::Error {
        match servers {
            [] => self.no_records(),
            named => anyhow!("the logs hold nothing of {}", named.join(" or ")),
        }
    }

    fn no_records(&self) -> anyhow::Error {
        let paths = self.paths().unwrap_or_default();
        let place =
            paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ");
        let flag = match &paths[..] {
            [folder] if folder.is_dir() && Some(folder) != default_log_dir().as_ref() => {
                format!(" --log-dir {}", shell_word(folder))
            }
            [url] if url.to_string_lossy().contains("://") => {
                format!(" --log-dir DIR --ship {}", shell_word(url))
            }
            _ => String::new(),
        };
        anyhow!(
            "no calls or sessions in {place}. To get some:\n  \
             mcpblame wrap                  records the servers in your clients' settings\n  \
             mcpblame import claude-code    reads that client's own logs\n  \
             mcpblame stdio{flag} -- CMD...\n  mcpblame http{flag} --upstream URL\n\
             Or see a sample incident: mcpblame demo"
        )
    }
}

/// It does not look like a path or a URL.
fn is_word(argument: &Path) -> bool {
    argument.extension().is_none() && argument.components().count() == 1
}

/// The names of the files usually tell. Those of Parquet files do not, so then their footers are read.
fn names_a_server(argument: &Path, folders: &[PathBuf]) -> bool {
    let name = argument.to_string_lossy();
    let folder = |path: &PathBuf| Folder { path: path.clone(), file_mode: Folder::OWNER_ONLY };
    folders.iter().any(|it| folder(it).has_server(&name))
        || (is_word(argument) && Logs::from_folders(folders.to_vec()).hides_server(&name))
}

#[derive(Args)]
pub(crate) struct Filters {
    /// Only this server. Repeat it for more
    #[arg(long, value_name = "NAME")]
    pub(crate) server: Vec<String>,
    /// Only this tenant, as the records name it. Repeat it for more
    #[arg(long, value_name = "NAME")]
    tenant: Vec<String>,
    /// Only this run. Repeat it for more
    #[arg(long, visible_alias = "run-id", value_name = "ID")]
    run: Vec<String>,
    /// Only the calls of this trace. Repeat it for more
    #[arg(long, visible_alias = "trace-id", value_name = "ID")]
    trace: Vec<String>,
    /// Only this session, by its `session_id`. Repeat it for more
    #[arg(long, visible_alias = "session-id", value_name = "ID")]
    session: Vec<String>,
    /// Only calls from this time on, and their sessions: 2026-03-02, 2026-03-02T12:00Z, 90m back, today or yesterday
    #[arg(long, value_name = "TIME", value_parser = values::instant)]
    since: Option<Timestamp>,
    /// Only calls before this time
    #[arg(long, value_name = "TIME", value_parser = values::instant)]
    until: Option<Timestamp>,
    /// Also read the records of drills
    #[arg(long)]
    injected: bool,
}

impl Filters {
    pub(crate) fn selection(&self) -> anyhow::Result<Selection> {
        if let Some((since, until)) =
            self.since.zip(self.until).filter(|(since, until)| since >= until)
        {
            bail!("--since ({since}) must be before --until ({until})");
        }
        Ok(Selection {
            servers: self.server.clone(),
            tenants: self.tenant.clone(),
            runs: self.run.clone(),
            traces: self.trace.clone(),
            sessions: self.session.clone(),
            since: self.since,
            until: self.until,
            has_injected: self.injected,
        })
    }
}

#[derive(Args, Clone, Copy)]
pub(crate) struct SummaryFlags {
    /// Of large logs, summarise each day on which a server has more calls than this. Counts stay exact,
    /// and percentiles are then within 1%
    #[arg(long, value_name = "CALLS", default_value_t = EXACT_CALLS)]
    pub(crate) exact_up_to: u64,
}

impl Default for SummaryFlags {
    fn default() -> Self {
        Self { exact_up_to: EXACT_CALLS }
    }
}

impl SummaryFlags {
    pub(crate) fn of(self, builder: DatasetBuilder, pass: Pass) -> DailyBuilder {
        DailyBuilder { builder, exact_calls: self.exact_up_to, pass }
    }
}

/// Gives each record, and warns of what could not be read.
pub(crate) fn read(logs: &Logs, mut each: impl FnMut(Record)) {
    output::warn_of_unread(&progress::showing(logs, || logs.read(&mut each)));
}

/// The same, where only these fields of calls and sessions are needed.
pub(crate) fn read_fields(logs: &Logs, fields: &[&'static str], mut each: impl FnMut(&Record)) {
    output::warn_of_unread(&progress::showing(logs, || logs.read_fields(fields, &mut each)));
}
