//! The flags that `diff` and `check` share: what is accepted, who is hit, and what fails the run.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, anyhow};
use clap::{Args, ValueEnum};
use mcpblame_analyze::contracts::TrafficSearch;
use mcpblame_contract::diff::Severity;
use mcpblame_contract::{Comparison, Snapshot};
use mcpblame_record::Selection;
use mcpblame_store::files;

use super::logs::{self, Filters, Sources};
use crate::output::{self, ChangeFormat};

const MAX_SNAPSHOT_BYTES: u64 = 256 << 20;
const MAX_ACCEPT_FILE_BYTES: u64 = 4 << 20;

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Threshold {
    Breaking,
    Warning,
    #[value(alias = "any")]
    Info,
    #[value(alias = "none")]
    Never,
}

impl Threshold {
    pub(crate) fn severity(self) -> Option<Severity> {
        [Some(Severity::Breaking), Some(Severity::Warning), Some(Severity::Info), None]
            [self as usize]
    }
}

#[derive(Args)]
pub(crate) struct ComparisonFlags {
    /// The least severity that exits 1
    #[arg(long, value_name = "SEVERITY", default_value = "breaking")]
    pub(crate) fail_on: Threshold,
    /// A known change, which is shown and fails nothing: its id, a RULE, or RULE:NAME. Repeat it for more
    #[arg(long, value_name = "CHANGE")]
    accept: Vec<String>,
    /// A file of those, one a line. # starts a comment
    #[arg(long, value_name = "FILE")]
    accept_file: Option<PathBuf>,
    /// Count the recorded calls that each change would hit [default: the log folder]
    #[arg(long, value_name = "LOGS", num_args = 0..)]
    logs: Option<Vec<PathBuf>>,
    #[command(flatten)]
    filters: Filters,
    /// How to print the result
    #[arg(long, default_value = "text")]
    pub(crate) format: ChangeFormat,
}

impl ComparisonFlags {
    pub(crate) fn sources(&self) -> Sources {
        Sources::new(self.logs.clone().unwrap_or_default())
    }

    pub(crate) fn apply(&self, comparison: Comparison) -> anyhow::Result<Comparison> {
        let selection = self.logs.as_ref().map(|_| self.filters.selection()).transpose()?;
        self.apply_with(comparison, selection)
    }

    /// Its calls are counted, with or without `--logs`.
    pub(crate) fn apply_to_server(
        &self,
        comparison: Comparison,
        server: &str,
        has_calls: bool,
    ) -> anyhow::Result<Comparison> {
        let selection = Selection { servers: vec![server.into()], ..self.filters.selection()? };
        self.apply_with(comparison, Some(selection).filter(|_| has_calls))
    }

    fn apply_with(
        &self,
        mut comparison: Comparison,
        calls: Option<Selection>,
    ) -> anyhow::Result<Comparison> {
        let mut accepted = self.accept.clone();
        if let Some(path) = &self.accept_file {
            let text = files::read(path, MAX_ACCEPT_FILE_BYTES)?;
            let entries = text.lines().filter_map(|line| line.split_whitespace().next());
            accepted.extend(entries.filter(|it| !it.starts_with('#')).map(String::from));
        }
        comparison.accept(&accepted).map_err(Error::msg)?;
        if let Some(selection) = calls {
            let mut search = TrafficSearch::new(&selection, [&comparison.old, &comparison.new]);
            let (logs, fields) = (self.sources().open(&selection)?, search.fields());
            logs::read_fields(&logs, &fields, |record| search.add(record));
            let (server, traffic) = search.finish(output::warn).map_err(Error::msg)?;
            comparison.changes.iter_mut().for_each(|change| traffic.measure(change));
            comparison.logs_of = Some(server);
        }
        Ok(comparison)
    }

    pub(crate) fn fails(&self, comparison: &Comparison) -> bool {
        comparison.fails_at(self.fail_on.severity())
    }
}

/// `-` is stdin. The text comes too, for finding lines in it.
pub(crate) fn read_snapshot(path: &Path) -> anyhow::Result<(Snapshot, String)> {
    let text = match path.as_os_str() == "-" {
        true => {
            files::read_text(io::stdin().lock(), MAX_SNAPSHOT_BYTES).context("cannot read -")?
        }
        false => files::read(path, MAX_SNAPSHOT_BYTES)?,
    };
    Ok((Snapshot::parse(&text).map_err(|cause| anyhow!("{}, {cause}", path.display()))?, text))
}
