//! The process that speaks MCP, at the end of a chain of launchers.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::command::{self, program};

/// They run the file that they are given. Any other launcher only leads to the server.
pub(super) const INTERPRETERS: &[&str] =
    &["bun", "deno", "dotnet", "java", "node", "nodejs", "php", "py", "python", "ruby"];

pub(super) struct Process {
    command: Vec<String>,
    /// On Linux, the file that it runs even if that has been replaced since.
    pub(super) executable: PathBuf,
    pub(super) folder: PathBuf,
    /// Its place in `/proc`.
    place: Option<PathBuf>,
}

impl Process {
    /// What the command would run, for a server that has ended or cannot be seen.
    pub(super) fn as_given(mut command: Vec<String>) -> Option<Self> {
        let folder = std::env::current_dir().unwrap_or_default();
        let mut executable = find_program(command.first()?, &folder, None)?;
        if let Some(interpreter) = interpreter_of(&executable) {
            command[0] = executable.to_string_lossy().into_owned();
            executable = find_program(&interpreter, &folder, None)?;
            command.insert(0, interpreter);
        }
        let process = Self { command, executable, folder, place: None };
        // While a shell script lives, it is followed to what it starts. Its own hash is no stand-in.
        let leads_on = |script: &String| {
            let text =
                File::open(script).and_then(|file| mcpblame_store::files::read_text(file, 1 << 20));
            let is_start = |word: &str| {
                command::is_launcher(&program(word))
                    || command::is_engine(word)
                    || ["env", "exec"].contains(&word)
            };
            text.map_or(true, |it| it.split_whitespace().skip(2).any(is_start))
        };
        (!command::is_shell(&process.name()) || !process.command.get(1).is_none_or(leads_on))
            .then_some(process)
    }

    /// Follows the child's stdin for as long as each process only starts the next.
    #[cfg(target_os = "linux")]
    pub(super) fn find_server() -> Option<Self> {
        let links = mcpblame_transport::stdio::process_links();
        let children =
            |of: i32| links.iter().filter(move |(_, parent)| *parent == of).map(|(pid, _)| *pid);
        let mut pid = *mcpblame_transport::stdio::CHILD.get()?;
        let input = fs::read_link(format!("/proc/{pid}/fd/0")).ok().filter(|it| !it.is_absolute());
        // Under any number: the Python SDK moves it off 0, so that a stray read cannot take from it.
        let has_input = |pid: &i32| {
            let open = mcpblame_store::entries(Path::new(&format!("/proc/{pid}/fd")));
            open.iter().any(|path| fs::read_link(path).is_ok_and(|it| Some(it) == input))
        };
        let mut chain = vec![Self::in_proc(pid)?];
        loop {
            let parent = &chain[chain.len() - 1];
            // A launcher may also copy the stream into a pipe of its own.
            let child = only(children(pid).filter(has_input))
                .or_else(|| only(children(pid)).filter(|_| parent.is_launcher()));
            let next = child.and_then(Self::in_proc).filter(|it| parent.leads_to(it));
            let Some((child, next)) = child.zip(next) else { break };
            chain.push(next);
            pid = child;
        }
        let last = chain.pop()?;
        chain.pop().filter(|parent| last.is_a_step_of(parent)).or(Some(last))
    }

    #[cfg(target_os = "linux")]
    fn in_proc(pid: i32) -> Option<Self> {
        let place = PathBuf::from(format!("/proc/{pid}"));
        let command = strings_in(&place.join("cmdline"));
        let (executable, folder) = (place.join("exe"), fs::read_link(place.join("cwd")).ok()?);
        (!command.is_empty()).then_some(Self { command, executable, folder, place: Some(place) })
    }

    #[cfg(all(unix, not(target_os = "linux")))]
    pub(super) fn find_server() -> Option<Self> {
        Self::as_given(super::ps::server_below(std::process::id())?)
    }

    #[cfg(not(unix))]
    pub(super) fn find_server() -> Option<Self> {
        None
    }

    /// It starts a server and is none. npm's title holds its whole command.
    #[cfg(target_os = "linux")]
    fn is_launcher(&self) -> bool {
        let is_it = |name: String| {
            (command::is_launcher(&name) || command::is_prefix(&name))
                && !super::INTERPRETERS.contains(&&*name)
        };
        let words = self.command.iter().flat_map(|it| it.split(' ')).take(2);
        words.map(program).any(is_it)
            || command::Launch::outermost(&self.words()).is_some_and(|it| it.package().is_some())
    }

    /// A server's helpers inherit its pipes too. A launcher is known, or was told what to start.
    #[cfg(target_os = "linux")]
    fn leads_to(&self, child: &Self) -> bool {
        let words: Vec<_> = self.command.iter().flat_map(|it| it.split(' ')).map(program).collect();
        let mut started =
            child.command.iter().take(2).flat_map(|it| it.split(' ').next()).map(program);
        command::is_shell(&self.name())
            || self.is_launcher()
            || started.any(|it| !it.is_empty() && words[1..].contains(&it))
    }

    /// A shell script's `cat` or `sleep` has its pipes too, for a moment.
    #[cfg(target_os = "linux")]
    fn is_a_step_of(&self, parent: &Self) -> bool {
        let name = self.name();
        let is_systems =
            |program: PathBuf| ["/bin", "/usr/bin"].iter().any(|place| program.starts_with(place));
        command::is_shell(&parent.name())
            && !(command::is_launcher(&name) || command::is_engine(&name))
            && fs::read_link(&self.executable).is_ok_and(is_systems)
            && !command::is_shell(&name)
    }

    pub(super) fn words(&self) -> Vec<&str> {
        self.command.iter().map(String::as_str).collect()
    }

    /// Of the real executable if that is a launcher, since npm and some servers rename themselves.
    /// Bun is one executable for all its jobs, and is called `node` when it stands in for that.
    pub(super) fn name(&self) -> String {
        let called = program(&self.command[0]);
        let real = self.executable.canonicalize().ok().map(|it| program(&it.to_string_lossy()));
        let is_renamed = !super::INTERPRETERS.contains(&&*called);
        real.filter(|it| is_renamed && command::is_launcher(it)).unwrap_or(called)
    }

    /// As it was called: a virtual environment's Python is a link, and knows its place by it.
    pub(super) fn program(&self) -> Option<PathBuf> {
        let search_path = self.environment().into_iter().find(|it| it.0 == "PATH").map(|it| it.1);
        find_program(&self.command[0], &self.folder, search_path.as_deref())
    }

    /// Empty where it cannot be seen, and is taken to be ours.
    pub(super) fn environment(&self) -> Vec<(String, String)> {
        let pairs = self.place.iter().flat_map(|place| strings_in(&place.join("environ")));
        pairs
            .filter_map(|pair| {
                pair.split_once('=').map(|(name, value)| (name.into(), value.into()))
            })
            .collect()
    }
}

#[cfg(target_os = "linux")]
fn only<T>(mut all: impl Iterator<Item = T>) -> Option<T> {
    all.next().filter(|_| all.next().is_none())
}

fn strings_in(path: &Path) -> Vec<String> {
    let bytes = fs::read(path).unwrap_or_default();
    String::from_utf8_lossy(&bytes).split_terminator('\0').map(String::from).collect()
}

pub fn find_program(name: &str, folder: &Path, search_path: Option<&str>) -> Option<PathBuf> {
    let search_path = search_path.map(Into::into).or_else(|| std::env::var_os("PATH"));
    let places: Vec<_> = match name.contains(['/', '\\']) {
        true => vec![PathBuf::new()],
        false => std::env::split_paths(&search_path?).collect(),
    };
    let names = [name.to_owned(), format!("{name}{}", std::env::consts::EXE_SUFFIX)];
    let mut paths =
        places.iter().flat_map(|place| names.iter().map(|it| folder.join(&*place).join(it)));
    paths.find(|path| path.is_file())
}

/// The program that a script's first line names.
pub(crate) fn interpreter_of(script: &Path) -> Option<String> {
    let mut start = Vec::new();
    File::open(Some(script).filter(|it| it.is_file())?)
        .ok()?
        .take(256)
        .read_to_end(&mut start)
        .ok()?;
    let line = String::from_utf8_lossy(start.strip_prefix(b"#!")?.split(|&it| it == b'\n').next()?);
    let mut words = line.split_whitespace();
    words.find(|word| !word.starts_with('-') && program(word) != "env").map(String::from)
}
