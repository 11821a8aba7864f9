//! `mcpblame compact`: JSONL to Parquet, small files to large, abandoned sessions closed, days summarised.

use std::time::Duration;

use clap::Args;
use mcpblame_analyze::daily::Pass;
use mcpblame_analyze::dataset::DatasetBuilder;
use mcpblame_record::Selection;
use mcpblame_record::display::pluralize;
use mcpblame_store::{Compacted, Compaction};

use super::report::DEFAULT_DIMENSION;
use crate::flags::logs::{Sources, SummaryFlags};
use crate::output::{self, Format, Status};
use crate::settings::values;

#[derive(Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    sources: Sources,
    /// Keep the JSONL beside the Parquet. Readers count each record once
    #[arg(long)]
    keep: bool,
    /// In a bucket, leave newer files alone, so that `watch` has read them before they are merged
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = values::duration)]
    older_than: Duration,
    #[command(flatten)]
    summaries: SummaryFlags,
    /// How to print the result
    #[arg(long, default_value = "text")]
    format: Format,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let logs = arguments.sources.open_in_place()?;
    let (builder, by) = (DatasetBuilder::new(Selection::default()), [DEFAULT_DIMENSION.parse()?]);
    let builders = [builder.clone().with_details(&by, Default::default()), builder];
    let sinks = &|| builders.clone().map(|it| arguments.summaries.of(it, Pass::Storing)).into();
    let how = Compaction { keep: arguments.keep, min_age: arguments.older_than, sinks };
    let result = mcpblame_store::compact(&logs, &how)?;
    result.problems.iter().for_each(output::warn_of);
    match arguments.format {
        Format::Text => output::print(&text(&result))?,
        Format::Json => output::print_json(&result)?,
    }
    Ok(Status::findings_if(!result.problems.is_empty()))
}

fn text(result: &Compacted) -> String {
    let line = |count, noun, sentence: &str| {
        (count > 0).then(|| sentence.replace("{}", &pluralize(count, noun)) + "\n")
    };
    let lines = [
        line(
            result.converted_files,
            "file",
            &format!("Converted {{}} to Parquet: {}.", pluralize(result.rows, "record")),
        ),
        line(result.files_in_use, "file", "Skipped {} in use."),
        line(
            result.leftover_lines,
            "record",
            "Moved {} that the tables cannot hold whole to leftover/, as JSONL.",
        ),
        line(result.torn_lines, "damaged line", "Counted {} in a gap. The text is in leftover/."),
        line(result.closed_sessions, "abandoned session", "Closed {}."),
        line(
            result.merged_files,
            "small file",
            &format!("Merged {{}} into {}.", result.merged_into),
        ),
        line(result.summarised_days, "day", "Summarised {}."),
        line(result.problems.len() as u64, "file", "Left {} untouched because of a problem."),
    ];
    lines
        .into_iter()
        .flatten()
        .reduce(|all, line| all + &line)
        .unwrap_or_else(|| "Nothing to do.\n".into())
}
