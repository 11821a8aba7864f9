//! One run: the workload's sessions in their order, each on a new process of one release.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Context, ensure};
use mcpblame_contract::{Snapshot, rejects};
use mcpblame_launch::install::Install;
use mcpblame_record::display::pluralize;
use mcpblame_store::Logs;
use serde_json::Value;

use super::paths::rewrite_texts;
use super::scratch::Scratch;
use super::setup::{Setup, Side};
use super::workload::{Call, definition};
use crate::client::{Answer, Era, Options, Session, Target};
use crate::probe::Reply;
use crate::{Program, Server};

/// A start that installs may take this many times as long as a reply.
const INSTALL_FACTOR: u32 = 4;
/// Clients do not wait for a server to end either.
const GRACE: Duration = Duration::from_millis(200);
const STOPPED: &str = "stopped, and nothing was changed";

/// `Err` if no reply came.
pub(super) type Answered = Result<Answer, String>;

pub(super) struct Run {
    pub(super) snapshot: Snapshot,
    /// For each of the workload's calls. `None` if it was not made.
    pub(super) answers: Vec<Option<Answered>>,
    pub(super) keeps_data_beside_its_code: bool,
}

pub(super) enum Failure {
    DoesNotInstall(String),
    DoesNotStart(String),
}

impl Failure {
    pub(super) fn of(&self, side: &Side) -> String {
        match self {
            Self::DoesNotInstall(said) => format!("{} does not install: {said}", side.name),
            Self::DoesNotStart(said) => format!("{} does not start: {said}", side.name),
        }
    }
}

pub(super) fn has_failed(answer: &Option<Answered>) -> bool {
    answer.as_ref().is_some_and(|it| Reply::of(it.clone()).has_failed())
}

impl Run {
    pub(super) fn differs_from(&self, other: &Self) -> bool {
        self.answers.iter().zip(&other.answers).any(|(own, other)| own.is_some() && own != other)
    }

    /// Only a failure that comes twice is kept.
    pub(super) fn replace_failures(&mut self, again: &Self) {
        for (own, again) in self.answers.iter_mut().zip(&again.answers) {
            if again.is_some() && (own.is_none() || has_failed(own)) {
                own.clone_from(again);
            }
        }
    }
}

fn server(setup: &Setup<'_>, program: Program, install: &Install) -> Server {
    let timeout = setup.timeout * if install.fetches { INSTALL_FACTOR } else { 1 };
    let options = Options { era: Era::PreferLegacy, timeout, capabilities: Vec::new() };
    let mut server = Server::new(Target::Command(program), options);
    server.secrets.retain(|it| !std::path::Path::new(it).exists());
    server.secrets.extend_from_slice(&setup.secrets);
    server
}

/// `old` is the old release's tool list, once that is known.
pub(super) async fn run(
    setup: &Setup<'_>,
    side: &Side,
    old: Option<&Snapshot>,
) -> anyhow::Result<Result<Run, Failure>> {
    (setup.progress)(&format!("Starting {}", side.name));
    let scratch = Scratch::new(setup.places)?;
    let install = Install::new(&side.program.words(), &setup.installs)?;
    let server = server(setup, scratch.program(&side.program, &install.variables), &install);
    let (mut snapshot, mut answers) = (None::<Snapshot>, Vec::new());
    let none = [Vec::new()];
    let sessions = Some(&setup.workload.sessions[..]).filter(|it| !it.is_empty()).unwrap_or(&none);
    for (number, calls) in (1..).zip(sessions) {
        let may_call = |call: &Call, own: &Snapshot| {
            setup.workload.may_call(&call.tool, &[own, old.unwrap_or(own)])
        };
        if snapshot.as_ref().is_some_and(|own| !calls.iter().any(|call| may_call(call, own))) {
            answers.extend(calls.iter().map(|_| None));
            continue;
        }
        let opening = Session::open_for_tools(&server.target, &server.options);
        let (mut session, listed) =
            match setup.stop.run_until_cancelled(opening).await.context(STOPPED)? {
                Ok(opened) => opened,
                Err(said) => {
                    let kind = if install.has_failed(&said) {
                        Failure::DoesNotInstall
                    } else {
                        Failure::DoesNotStart
                    };
                    return Ok(Err(kind(server.masked(&scratch.outward(&said)))));
                }
            };
        install.keep();
        let own = match Snapshot::from_json(listed) {
            Ok(own) => snapshot.insert(own),
            Err(cause) => {
                return Ok(Err(Failure::DoesNotStart(format!(
                    "its tool list is malformed, {cause}"
                ))));
            }
        };
        let count = calls.iter().filter(|call| may_call(call, own)).count() as u64;
        if count > 0 {
            (setup.progress)(&format!(
                "  session {number} of {}: {}",
                sessions.len(),
                pluralize(count, "call")
            ));
        }
        let mut is_alive = true;
        for call in calls {
            let tool = definition(own, &call.tool).filter(|_| is_alive && may_call(call, own));
            let answer = match tool {
                Some(tool) => ask(setup, (&mut session, &server), &scratch, tool, call).await,
                None => None,
            };
            is_alive &= !matches!(answer, Some(Err(_)));
            answers.push(answer);
        }
        session.close_within(GRACE).await;
        if setup.stop.is_cancelled() {
            break;
        }
    }
    let keeps_data_beside_its_code = install.discard_if_used();
    ensure!(!setup.stop.is_cancelled(), STOPPED);
    Ok(Ok(Run {
        snapshot: snapshot.context("it was never started")?,
        answers,
        keeps_data_beside_its_code,
    }))
}

/// `None` if the user has stopped the trial.
async fn ask(
    setup: &Setup<'_>,
    (session, server): (&mut Session<'_>, &Server),
    scratch: &Scratch<'_>,
    tool: &Value,
    call: &Call,
) -> Option<Answered> {
    let mut arguments = call.arguments.clone();
    rewrite_texts(&mut arguments, &mut |text| scratch.inward(text));
    let asking = tokio::time::timeout(setup.timeout, session.call(tool, arguments));
    let answer = setup.stop.run_until_cancelled(asking).await?;
    let shown = |text: &str| server.masked(&scratch.outward(text));
    Some(
        match answer.unwrap_or_else(|_| Err(format!("no reply came within {:?}", setup.timeout))) {
            Err(cause) => Err(shown(&cause)),
            Ok(Answer::Error { code, message }) => {
                Ok(Answer::Error { code, message: shown(&message) })
            }
            Ok(Answer::Result(result)) if breaks_its_schema(tool, &result) => {
                let message =
                    "its result breaks its own output schema, so the official clients refuse it";
                Ok(Answer::Error { code: -32602, message: message.into() })
            }
            Ok(Answer::Result(mut result)) => {
                rewrite_texts(&mut result, &mut |text| scratch.outward(text));
                server.hide_secrets_in(&mut result);
                Ok(Answer::Result(result))
            }
        },
    )
}

fn breaks_its_schema(tool: &Value, result: &Value) -> bool {
    let schema = &tool["outputSchema"];
    schema.is_object() && result["isError"] != true && rejects(schema, &result["structuredContent"])
}

/// Our own wrapper finds them, also if the server dies at its start.
pub(super) async fn packages(setup: &Setup<'_>, side: &Side) -> anyhow::Result<Vec<String>> {
    let scratch = Scratch::new(setup.places)?;
    let install = Install::new(&side.program.words(), &setup.installs)?;
    let (mut program, logs) =
        (scratch.program(&side.program, &install.variables), scratch.root.join("logs"));
    let wrapper: [OsString; 5] = [
        std::env::current_exe()?.into(),
        "stdio".into(),
        "--log-dir".into(),
        logs.clone().into(),
        "--".into(),
    ];
    program.command.splice(..0, wrapper);
    let server = server(setup, program, &install);
    let opening = Session::open_for_tools(&server.target, &server.options);
    if let Ok((session, _)) = setup.stop.run_until_cancelled(opening).await.context(STOPPED)? {
        session.close().await;
    }
    let mut packages = None;
    Logs::from_folders(vec![logs])
        .read(&mut |record| packages = record.packages.or(packages.take()));
    let packages = packages.context("the packages beside it could not be listed")?;
    Ok(packages.iter().map(ToString::to_string).collect())
}
