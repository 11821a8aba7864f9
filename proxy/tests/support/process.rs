use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

#[cfg(unix)]
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use super::{ANSWERING, Logs, TIMEOUT, wait_until};

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_mcpblame");
/// The variable that names the home folder.
pub(crate) const HOME: &str = if cfg!(windows) { "USERPROFILE" } else { "HOME" };
/// It reads to the end, and then writes the file `replies`.
pub(crate) const CONVERSING: &str = r#"cat > "$0/requests"; cat "$0/replies""#;
/// It answers each line with the next one of that file.
pub(crate) const RECITING: &str = r#"while read -r line; do IFS= read -r reply <&3; printf '%s\n' "$reply"; done 3< "$0/replies""#;

/// Without the developer's settings, home folder or HTTP proxy.
pub(crate) fn mcpblame() -> Command {
    clean(BINARY)
}

pub(crate) fn clean(program: &str) -> Command {
    let mut command = Command::new(program);
    let kept = ["PATH", "PATHEXT", "SystemRoot", "TEMP"].into_iter();
    command.env_clear().envs(kept.filter_map(|name| Some((name, std::env::var_os(name)?))));
    command
}

/// Runs under a shell's `ulimit` with these options.
pub(crate) fn limited(options: &str, command: &Command) -> Command {
    let mut shell = clean("sh");
    shell
        .args(["-c", &format!("ulimit {options} && exec \"$0\" \"$@\""), BINARY])
        .args(command.get_args());
    shell
}

/// `sh -c SCRIPT` behind the wrapper. The script's `$0` is the folder beside the logs.
pub(crate) fn wrapped(logs: &Logs, flags: &[&str], script: &str) -> Command {
    let mut command = mcpblame();
    command.arg("stdio").arg("--log-dir").arg(&logs.path).args(flags);
    let modes = [(ANSWERING, "answer"), (CONVERSING, "converse"), (RECITING, "recite")];
    let mode = modes.iter().find(|it| it.0 == script).map_or("this test needs sh", |it| it.1);
    command.arg("--").args(server_command(script, mode)).arg(logs.beside(""));
    command
}

/// `sh -c SCRIPT`, or where there is no `sh` the stand-in in a mode that does the same.
pub(crate) fn server_command(script: &str, mode: &str) -> Vec<String> {
    match cfg!(unix) {
        true => vec!["sh".into(), "-c".into(), script.into()],
        false => vec![stand_in().display().to_string(), mode.into()],
    }
}

pub(crate) fn stand_in() -> PathBuf {
    Path::new(BINARY)
        .with_file_name("examples")
        .join(format!("stand-in{}", std::env::consts::EXE_SUFFIX))
}

/// The server reads to the end, then writes `replies`. Both sides must get their bytes unchanged.
pub(crate) fn converse(
    flags: &[&str],
    requests: impl AsRef<[u8]>,
    replies: impl AsRef<[u8]>,
) -> Logs {
    let logs = Logs::new();
    fs::write(logs.beside("replies"), &replies).unwrap();
    let ran = run(&mut wrapped(&logs, flags, CONVERSING), &requests);
    assert!(ran.stdout == replies.as_ref(), "the client got other bytes");
    assert!(
        fs::read(logs.beside("requests")).unwrap() == requests.as_ref(),
        "the server got other bytes"
    );
    assert_eq!((ran.code(), ran.stderr.as_str()), (0, ""));
    logs
}

pub(crate) struct Ran {
    pub(crate) status: ExitStatus,
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: String,
}

impl Ran {
    pub(crate) fn code(&self) -> i32 {
        self.status.code().unwrap()
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8(self.stdout.clone()).unwrap()
    }

    pub(crate) fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.stdout)
            .unwrap_or_else(|_| panic!("{}{}", self.text(), self.stderr))
    }
}

pub(crate) fn run(command: &mut Command, stdin: impl AsRef<[u8]>) -> Ran {
    let mut running = Running::start(command);
    let (mut pipe, stdin) = (running.stdin.take().unwrap(), stdin.as_ref().to_vec());
    thread::spawn(move || pipe.write_all(&stdin));
    running.wait()
}

/// Killed when dropped, and by a watchdog if a test blocks on it.
pub(crate) struct Running {
    child: Arc<Mutex<Child>>,
    pub(crate) stdin: Option<ChildStdin>,
    pub(crate) stdout: Option<BufReader<ChildStdout>>,
    stderr: Arc<Mutex<Vec<u8>>>,
    stderr_reader: Option<JoinHandle<()>>,
}

impl Running {
    pub(crate) fn start(command: &mut Command) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let (stdin, stdout, mut pipe) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take().unwrap());
        let (child, stderr) = (Arc::new(Mutex::new(child)), Arc::<Mutex<Vec<u8>>>::default());
        let (watched, collected) = (Arc::downgrade(&child), stderr.clone());
        thread::spawn(move || {
            thread::sleep(2 * TIMEOUT);
            let _ = watched.upgrade().map(|child| child.lock().unwrap().kill());
        });
        let stderr_reader = thread::spawn(move || {
            let mut buffer = [0; 8192];
            while let Ok(length @ 1..) = pipe.read(&mut buffer) {
                collected.lock().unwrap().extend(&buffer[..length]);
            }
        });
        Self {
            child,
            stdin,
            stdout: stdout.map(BufReader::new),
            stderr,
            stderr_reader: Some(stderr_reader),
        }
    }

    pub(crate) fn pid(&self) -> i32 {
        self.child.lock().unwrap().id() as i32
    }

    pub(crate) fn send(&mut self, line: &str) {
        self.stdin.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    pub(crate) fn line(&mut self) -> String {
        let mut line = String::new();
        self.stdout.as_mut().unwrap().read_line(&mut line).unwrap();
        line.trim_end().to_owned()
    }

    /// Makes calls of an `ANSWERING` server, one at a time.
    pub(crate) fn make_calls(&mut self, ids: std::ops::Range<usize>) {
        for id in ids {
            self.send(&super::call(id));
            assert!(self.line().starts_with(&format!("{{\"id\":{id},")));
        }
    }

    pub(crate) fn kill(&mut self) -> Ran {
        self.child.lock().unwrap().kill().unwrap();
        self.wait()
    }

    #[cfg(unix)]
    pub(crate) fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid()), signal).unwrap();
    }

    pub(crate) fn stderr(&self) -> String {
        String::from_utf8_lossy(&self.stderr.lock().unwrap()).into_owned()
    }

    /// Without its code, of which a debug build maps tens of megabytes.
    #[cfg(target_os = "linux")]
    pub(crate) fn peak_mebibytes(&self) -> usize {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let kibibytes = |name| {
            let line = status.lines().find_map(|line| line.strip_prefix(name)).unwrap();
            line.trim_end_matches("kB").trim().parse::<usize>().unwrap()
        };
        (kibibytes("VmHWM:") - kibibytes("RssFile:")) >> 10
    }

    /// Stdin stays open.
    pub(crate) fn wait(&mut self) -> Ran {
        let mut stdout = Vec::new();
        self.stdout.take().into_iter().for_each(|mut pipe| drop(pipe.read_to_end(&mut stdout)));
        let mut status = None;
        wait_until("the process ends", || {
            status = self.child.lock().unwrap().try_wait().unwrap();
            status.is_some()
        });
        self.stderr_reader.take().unwrap().join().unwrap();
        Ran { status: status.unwrap(), stdout, stderr: self.stderr() }
    }

    pub(crate) fn close(&mut self) -> Ran {
        self.stdin = None;
        self.wait()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let mut child = self.child.lock().unwrap();
        let _ = child.kill().and_then(|()| child.wait());
    }
}

/// A zombie that nobody reaps is as good as gone.
#[cfg(unix)]
pub(crate) fn is_alive(pid: &str) -> bool {
    let is_zombie =
        fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| stat.contains(") Z "));
    kill(Pid::from_raw(pid.parse().unwrap()), None).is_ok() && !is_zombie
}
