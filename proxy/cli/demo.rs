//! `mcpblame demo`: an incident on real servers behind the real proxy, and its diagnosis.

mod agent;
mod balancer;
mod http;
mod replica;
mod scenario;

use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::{Args, Command, FromArgMatches};
use mcpblame_analyze::{Dimension, Options};
use mcpblame_record::display::shell_word;
use mcpblame_record::{Selection, Suggestions};
use mcpblame_store::Logs;
use serde_json::json;
use tracing::level_filters::LevelFilter;

use crate::analysis::{Diagnoses, Report};
use crate::flags::logs::SummaryFlags;
use crate::output::{self, Format, Status};
use crate::proxies::Running;
use crate::settings::{proxy, values};
use crate::{logging, render};
use replica::Build;
use scenario::{SESSIONS, Scenario};

const SEARCH_SESSIONS: usize = 49;

#[derive(Args)]
pub(crate) struct Arguments {
    /// Which incident to run
    #[arg(default_value = "fleet")]
    scenario: Scenario,
    /// Where to write the records [default: a new temporary folder]
    #[arg(long, value_name = "DIR", value_parser = values::path)]
    log_dir: Option<PathBuf>,
    /// The format of the logs
    #[arg(long, value_name = "FORMAT", default_value = "jsonl", value_parser = ["jsonl", "parquet"])]
    log_format: String,
    /// How to print the result
    #[arg(long, default_value = "text")]
    format: Format,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    logging::start(LevelFilter::WARN, Format::Text);
    let folder = match &arguments.log_dir {
        Some(folder) => folder.clone(),
        None => tempfile::Builder::new()
            .prefix("mcpblame-demo-")
            .tempdir()
            .context("cannot make a temporary folder")?
            .keep(),
    };
    let (began, runtime) = (mcpblame_store::now(), mcpblame_transport::runtime()?);
    runtime.block_on(incident(arguments.scenario, &folder, &arguments.log_format))?.close(runtime);

    let by: [Dimension; 1] = ["server_version".parse()?];
    let logs = Logs::new(std::slice::from_ref(&folder))?;
    let selection = Selection { since: Some(began), ..Selection::default() };
    let report = Report::read(&logs, &by, selection.clone(), SummaryFlags::default());
    anyhow::ensure!(
        !report.servers.is_empty(),
        "no records could be written to {}",
        folder.display()
    );
    let options = Options { suggest: Suggestions::for_logs([&folder]), ..Options::default() };
    let diagnoses = Diagnoses::read(&logs, (selection, None), &options, SummaryFlags::default());
    match arguments.format {
        Format::Json => {
            let mut json = json!(diagnoses);
            json["log_dir"] = json!(folder);
            output::print_json(&json)?
        }
        Format::Text => {
            let story = story(&render::report::text(&report, &by, 0, &options.suggest), &folder);
            let diagnosis = render::diagnosis::text::render(&diagnoses, false, &options.suggest);
            output::print(&(story + &diagnosis))?
        }
    }
    Ok(Status::Clean)
}

async fn incident(scenario: Scenario, folder: &Path, log_format: &str) -> anyhow::Result<Running> {
    let mut replicas = Vec::new();
    for build in scenario.replicas() {
        replicas.push(replica::start(build).await?);
    }
    let upstreams = [
        ("crm", balancer::start(replicas, scenario).await?),
        ("search", replica::start(Build::SEARCH).await?),
    ];
    let mut servers = Vec::new();
    for (name, url) in upstreams {
        let words = [
            "http",
            "--listen",
            "0",
            "--server",
            name,
            "--upstream",
            &url,
            "--run-id-header",
            "x-run-id",
            "--log-format",
            log_format,
            "--log-dir",
        ];
        let words = words.iter().map(AsRef::as_ref).chain([folder.as_os_str()]);
        let matches =
            proxy::Arguments::augment_args(Command::new("http")).try_get_matches_from(words)?;
        servers.push(proxy::Arguments::from_arg_matches(&matches)?.resolve()?);
    }
    let mut proxies = Running::start(servers, None)?;

    let (client, urls) = (http::client(), proxies.urls());
    for number in 0..SESSIONS {
        agent::session(
            &client,
            &urls[0],
            (number, scenario.account(number)),
            scenario.calls(number),
        )
        .await?;
    }
    for number in 0..SEARCH_SESSIONS {
        let calls = vec![("web_search", json!({"query": "news"}))];
        agent::session(&client, &urls[1], (number, scenario.account(number)), calls).await?;
    }
    proxies.stop().await;
    Ok(proxies)
}

fn story(report: &str, folder: &Path) -> String {
    let program = std::env::args_os().next().map_or("mcpblame".into(), shell_word);
    let folder = shell_word(folder);
    format!(
        "An agent has got worse, and nobody deployed anything. It just ran {SESSIONS} sessions against\n\
         a CRM behind a balancer and {SEARCH_SESSIONS} against a search server, all through mcpblame.\n\
         To record a server of your own, put `mcpblame --` in front of its command. To look further:\n\n  \
         {program} diagnose {folder} -o incident.html\n  \
         {program} sql {folder} > views.sql && duckdb -init views.sql\n  \
         {program} demo tenant     # or fleet, cutover, data, time, slow, silent\n\n\
         $ {program} report {folder} --context 0\n{report}\n\
         $ {program} diagnose {folder}\n"
    )
}
