//! Finds out what a stdio command really ran, for `build` and `dependencies_hash`: reported versions are
//! often constants, and the same release can break when a package beside it moves.
//!
//! It waits until the server has spoken, because only then has a launcher such as `npx` settled on
//! a version. It uses no network, and gives nothing sooner than a guess.

mod ask;
mod checkout;
mod crash;
mod dependencies;
mod files;
mod image;
mod node;
mod process;
#[cfg(all(unix, any(test, not(target_os = "linux"))))]
mod ps;
mod python;

use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use mcpblame_observe::Identity;
use mcpblame_record::registry::Registry;

use crate::command::{self, Launch, Target};
use ask::ask;
use checkout::fingerprint;
use files::is_source;
pub use node::package_around;
pub use process::find_program;
pub(crate) use process::interpreter_of;
use process::{INTERPRETERS, Process};

/// The observer waits this long, and traffic never. A later answer holds for later records.
const TIMEOUT: Duration = Duration::from_millis(500);

/// Their `--version` is quick, and runs none of the server's code.
const RUNTIMES: &[&str] = &["bun", "deno", "node", "python"];

pub enum Search {
    Unstarted(Vec<String>),
    Running(Receiver<Identity>),
    Over,
}

impl Search {
    /// Answers once. `stderr` is that of a server that has ended.
    pub fn poll(&mut self, stderr: Option<&str>) -> Option<Identity> {
        let (answer, time_limit) = match std::mem::replace(self, Self::Over) {
            Self::Over => return None,
            Self::Running(answer) => (answer, Duration::ZERO),
            Self::Unstarted(command) => {
                let (sender, answer) = mpsc::sync_channel(1);
                let stderr = stderr.map(String::from);
                let work = move || sender.send(find(command, stderr.as_deref()));
                std::thread::Builder::new().name("identity".into()).spawn(work).ok()?;
                (answer, TIMEOUT)
            }
        };
        let found = answer.recv_timeout(time_limit);
        if matches!(found, Err(RecvTimeoutError::Timeout)) {
            *self = Self::Running(answer);
        }
        found.ok()
    }
}

fn find(command: Vec<String>, stderr: Option<&str>) -> Identity {
    let words: Vec<_> = command.iter().map(String::as_str).collect();
    let given = Launch::parse(&words);
    if given.as_ref().is_some_and(Launch::is_bridge) {
        return Identity::default();
    }
    let spec = given.as_ref().and_then(Launch::package);
    let pinned = spec
        .filter(|_| stderr.is_none())
        .and_then(|spec| Some(format!("{}@{}", spec.name(), spec.exact_version()?)));
    let seen = Process::find_server();
    // A Node process that gives itself a title loses its arguments.
    let given =
        || Process::as_given(command.clone()).filter(|it| seen.is_none() || it.name() == "node");
    let crashed = || crash::identity(spec?.name(), stderr?);
    let with_runtime =
        |process: &Process| Some(Identity { runtime: runtime(process), ..of_process(process)? });
    let found = seen
        .as_ref()
        .and_then(with_runtime)
        .or_else(|| with_runtime(&given()?))
        .or_else(crashed)
        .unwrap_or_default();
    Identity { build: found.build.or(pinned), ..found }
}

fn only_build(build: Option<String>) -> Option<Identity> {
    Some(Identity { build: Some(build?), ..Identity::default() })
}

fn of_process(process: &Process) -> Option<Identity> {
    let (words, name) = (process.words(), process.name());
    if command::is_relay(&name) {
        return None;
    }
    let is_interpreter = INTERPRETERS.contains(&&*name) || command::is_shell(&name);
    if !is_interpreter && !command::is_launcher(&name) && !command::is_engine(&name) {
        // An interpreter that we do not know is followed by its script.
        let script = words.get(1).map(|it| process.folder.join(it));
        return only_build(
            match script.filter(|script| is_source(script) || interpreter_of(script).is_some()) {
                Some(script) => fingerprint(&script),
                None => node::installed(&process.executable)
                    .or_else(|| fingerprint(&process.executable)),
            },
        );
    }
    // The name is the executable's, in case the process has given itself a title.
    let launch = Launch::outermost(&[&[name.as_str()], words.get(1..)?].concat())?;
    match launch.target {
        Target::Image { name, .. } => image::identity(name, process),
        _ if !is_interpreter || launch.launcher != name => None,
        Target::Module(module) if name.starts_with("py") => python::of_module(module, process),
        Target::Script(path) | Target::Program(path) => {
            let script = process.folder.join(path).canonicalize().ok().filter(|it| it.is_file())?;
            // A package that is given source code is a runner. Only a commit covers all that it loads.
            let mut given = launch.arguments.iter().take(2).map(|word| process.folder.join(word));
            if let Some(source) = given.find(|path| is_source(path)) {
                return only_build(checkout::build(&source));
            }
            match &*name {
                "python" | "py" => python::of_script(&script, process),
                "node" | "nodejs" | "bun" | "deno" => node::of_script(&script),
                _ => only_build(fingerprint(&script)),
            }
        }
        _ => None,
    }
}

/// As `node 22.1.0`.
fn runtime(process: &Process) -> Option<String> {
    let name = Some(process.name()).filter(|name| RUNTIMES.contains(&&**name))?;
    let printed = ask(process, &["--version"])?;
    let mut words = printed.split_whitespace().map(|word| word.trim_start_matches('v'));
    Some(format!("{name} {}", words.find(|word| Registry::Pypi.is_version(word))?))
}
