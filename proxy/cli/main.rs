//! The `mcpblame` command. It reads settings, wires the other crates together, and shows results.

mod analysis;
mod commands;
mod demo;
mod editing;
mod flags;
mod help;
mod lapses;
mod logging;
mod memory;
mod output;
mod overview;
mod progress;
mod proxies;
mod reading;
mod recorder;
#[cfg(test)]
mod released;
mod render;
mod service;
mod settings;
mod settling;
mod statuses;
mod waste;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{Command, CommandFactory, FromArgMatches, Parser};

use commands::{
    accept, audit, check, compact, copy, diagnose, diff, drain, drill, gate, http, import, manual,
    pin, probe, report, schema, ship, show, snapshot, sql, status, stdio, tail, trial, watch, wrap,
};
use output::Status;

/// A transparent MCP proxy that records which server build answered each call.
#[derive(Parser)]
#[command(name = "mcpblame", version, max_term_width = 100)]
enum Cli {
    /// Put the recorder in front of the servers in your MCP clients' settings
    Wrap(wrap::Arguments),
    /// Say how each server is, what it runs, and what changed last
    Status(status::Arguments),
    /// Open one call, session, run or trace
    Show(show::Arguments),
    /// Go back to the last release that worked
    Pin(pin::Arguments),
    /// Find newer releases, and prove what one does to your own calls before you take it
    Try(Box<trial::Arguments>),
    /// Have what a server does now count as usual
    Accept(accept::Arguments),
    /// Make records of a client's own logs, for the time before `wrap`
    Import(import::Arguments),
    /// Take the recorder out of your clients' settings
    Unwrap(wrap::UnwrapArguments),
    /// Rank your servers by how easily they can change under you
    Audit(audit::Arguments),
    /// Show calls as they happen
    Tail(tail::Arguments),
    /// Run a stdio server and record its calls. Use it in place of the server's command
    Stdio(Box<stdio::Arguments>),
    /// Stand in front of HTTP servers as a reverse proxy, and record their calls
    Http(Box<settings::proxy::Arguments>),
    /// Run a real incident on a sample fleet, and diagnose it
    Demo(demo::Arguments),
    /// Say what is worse than usual, since when, and what is to blame
    Diagnose(diagnose::Arguments),
    /// Say whether a canary is worse than the builds beside it
    Gate(gate::Arguments),
    /// Diagnose continuously, and post when something gets worse and when it ends
    Watch(watch::Arguments),
    /// Show failures and latency for each server, by version or any other field
    Report(report::Arguments),
    /// Print DuckDB views over the logs
    Sql(sql::Arguments),
    /// Turn JSONL into Parquet, merge small files, and summarise each day
    Compact(compact::Arguments),
    /// Move a log folder's records into a bucket, once or as a sidecar
    Ship(ship::Arguments),
    /// Record a server's contract: its tools, prompts, resources and capabilities
    Snapshot(snapshot::Arguments),
    /// Say what a server's last upgrade changed, or compare two contracts
    Diff(diff::Arguments),
    /// Compare a live server with a baseline, once or on a schedule
    Check(Box<check::Arguments>),
    /// Make fixed calls, and compare the replies with approved ones
    Probe(Box<probe::Arguments>),
    /// Inject declared faults, and hold an agent's recovery against a budget
    Drill(Box<drill::Arguments>),
    /// What an agent under a drill launches in place of a stdio server
    #[command(hide = true)]
    DrillStdio(drill::BridgeArguments),
    /// Describe the fields of a record
    Schema(schema::Arguments),
    /// Copy this executable into a folder, for an init container
    Copy(copy::Arguments),
    /// Have a proxy on this host begin to stop, for a preStop hook
    Drain(drain::Arguments),
    /// Print a shell's completions
    Completions(manual::Completions),
    /// Print the man page
    Man,
}

fn command() -> Command {
    help::arranged(manual::with_examples(settings::with_variables(Cli::command())))
}

impl Cli {
    fn handles_signals(&self) -> bool {
        match self {
            Self::Stdio(_) | Self::Http(_) | Self::Drill(_) | Self::Watch(_) => true,
            Self::Check(arguments) => arguments.stays(),
            Self::Ship(arguments) => arguments.stays(),
            _ => false,
        }
    }
}

fn main() -> ExitCode {
    let words = with_default_command(std::env::args_os().collect());
    let invocation = settings::Invocation::new(command, &words);
    let chosen = parse(&words);
    if !chosen.handles_signals() {
        service::end_on_signal_as_process_one();
    }
    let status = match chosen {
        Cli::Wrap(arguments) => wrap::wrap(&arguments),
        Cli::Unwrap(arguments) => wrap::unwrap(&arguments),
        Cli::Audit(arguments) => audit::run(&arguments),
        Cli::Status(arguments) => status::run(arguments),
        Cli::Show(arguments) => show::run(&arguments),
        Cli::Pin(arguments) => pin::run(&arguments),
        Cli::Try(arguments) => trial::run(&arguments),
        Cli::Accept(arguments) => accept::run(&arguments),
        Cli::Import(arguments) => import::run(&arguments),
        Cli::Tail(arguments) => tail::run(arguments),
        Cli::Stdio(arguments) => stdio::run(*arguments, &invocation),
        Cli::Http(arguments) => http::run(*arguments, &invocation),
        Cli::Demo(arguments) => demo::run(&arguments),
        Cli::Diagnose(arguments) => diagnose::run(arguments),
        Cli::Gate(arguments) => gate::run(&arguments),
        Cli::Watch(arguments) => watch::run(&arguments),
        Cli::Report(arguments) => report::run(arguments),
        Cli::Sql(arguments) => sql::run(&arguments),
        Cli::Compact(arguments) => compact::run(&arguments),
        Cli::Ship(arguments) => ship::run(arguments),
        Cli::Snapshot(arguments) => snapshot::run(&arguments),
        Cli::Diff(arguments) => diff::run(&arguments),
        Cli::Check(arguments) => check::run(&arguments),
        Cli::Probe(arguments) => probe::run(&arguments),
        Cli::Drill(arguments) => drill::run(&arguments),
        Cli::DrillStdio(arguments) => drill::bridge(&arguments),
        Cli::Schema(arguments) => schema::run(&arguments),
        Cli::Copy(arguments) => copy::run(&arguments),
        Cli::Drain(arguments) => drain::run(&arguments),
        Cli::Completions(arguments) => manual::completions(&arguments, command()),
        Cli::Man => manual::man(command()),
    };
    logging::flush();
    let status = status.unwrap_or_else(|error| {
        output::complain(&format!("{error:#}"));
        Status::CouldNotRun
    });
    ExitCode::from(status as u8)
}

fn parse(words: &[OsString]) -> Cli {
    let matches = command().try_get_matches_from(words);
    let matches = matches.unwrap_or_else(|error| settings::name_variable_in(error, words).exit());
    Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}

fn with_default_command(mut words: Vec<OsString>) -> Vec<OsString> {
    let starts_with_flag =
        words.get(1).is_some_and(|word| word.as_encoded_bytes().starts_with(b"--"));
    if starts_with_flag && words.iter().any(|word| word == "--") {
        words.insert(1, "stdio".into());
    }
    words
}
