//! `mcpblame demo`: a rollout that breaks one argument, on real servers behind the real proxy.

mod agent;
mod balancer;
mod replica;
mod web;

use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::{Args, Command, FromArgMatches};
use mcpblame_analyze::Dimension;
use mcpblame_observe::Selection;
use mcpblame_store::Logs;
use serde_json::json;

use crate::commands::report::Report;
use crate::commands::{Status, http};
use crate::diagnostics::{self, LogLevel};
use crate::render::{self, Format};
use crate::settings::values;
use replica::Build;

const CRM_FLEET: [Build; 5] =
    [Build::CRM_NEW, Build::CRM_OLD, Build::CRM_OLD, Build::CRM_OLD, Build::CRM_OLD];
const CRM_SESSIONS: usize = 267;
const SEARCH_SESSIONS: usize = 49;

#[derive(Args)]
pub(crate) struct Arguments {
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
    diagnostics::start(LogLevel::Warn, Format::Text);
    let folder = match &arguments.log_dir {
        Some(folder) => folder.clone(),
        None => tempfile::Builder::new()
            .prefix("mcpblame-demo-")
            .tempdir()
            .context("cannot make a temporary folder")?
            .keep(),
    };
    let (began, runtime) = (mcpblame_store::now(), http::runtime()?);
    runtime.block_on(incident(&folder, &arguments.log_format))?.close(runtime);

    let by: [Dimension; 1] = ["server_version".parse()?];
    let logs = Logs::new(std::slice::from_ref(&folder))?;
    let report = Report::of(&logs, &by, Selection { since: Some(began), ..Selection::default() });
    anyhow::ensure!(
        !report.servers.is_empty(),
        "no records could be written to {}",
        folder.display()
    );
    match arguments.format {
        Format::Json => render::print_json(
            &json!({"log_dir": folder, "servers": report.servers, "unread": report.unread}),
        )?,
        Format::Text => render::print(&story(&render::report::text(&report, &by), &folder))?,
    }
    Ok(Status::Clean)
}

async fn incident(folder: &Path, log_format: &str) -> anyhow::Result<http::Running> {
    let mut replicas = Vec::new();
    for build in CRM_FLEET {
        replicas.push(replica::start(build).await?);
    }
    let upstreams = [
        ("crm", balancer::start(replicas).await?),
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
            "--log-format",
            log_format,
            "--log-dir",
        ];
        let words = words.iter().map(AsRef::as_ref).chain([folder.as_os_str()]);
        let matches =
            http::Arguments::augment_args(Command::new("http")).try_get_matches_from(words)?;
        servers.push(http::Arguments::from_arg_matches(&matches)?.resolve()?);
    }
    let mut proxies = http::Running::start(servers)?;

    let client = web::client();
    for number in 0..CRM_SESSIONS {
        let mut arguments = json!({"query": format!("account {number}"), "include_archived": true});
        if number % 3 == 0 {
            arguments["limit"] = 10.into();
        }
        agent::session(&client, &proxies.urls[0], number, "crm_search", arguments).await?;
    }
    for number in 0..SEARCH_SESSIONS {
        agent::session(&client, &proxies.urls[1], number, "web_search", json!({"query": "news"}))
            .await?;
    }
    proxies.stop().await;
    Ok(proxies)
}

fn story(report: &str, folder: &Path) -> String {
    let program = std::env::args_os()
        .next()
        .map_or("mcpblame".into(), |it| render::shell_word(Path::new(&it)));
    let (folder, replicas) = (render::shell_word(folder), CRM_FLEET.len());
    format!(
        "An agent has started to fail, and nobody deployed anything. It just ran {CRM_SESSIONS} sessions against\n\
         {replicas} CRM replicas behind a balancer and {SEARCH_SESSIONS} against a search server, all through mcpblame.\n\n\
         {report}\n\
         The records are in {folder}. Next:\n\n  \
         {program} report {folder} --by server_version,error_message   # what the failing build says\n  \
         {program} report {folder} --by tenant                         # rule out one caller\n  \
         {program} sql {folder} > views.sql && duckdb -init views.sql\n\n\
         To record a server of your own, put `mcpblame --` in front of its command.\n"
    )
}
