//! A stdio server that we start, and must end.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::process::{self, Command, Stdio};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use mcpblame_observe::framing::{Frame, LineFramer};
use serde_json::Value;
use tokio::sync::mpsc;

use super::ClientError;
use super::link::{Fault, MESSAGE_BYTES, messages};
use crate::stdio::locate;

/// After EOF, and again after SIGTERM. `docker run` needs the EOF to remove its container.
const GRACE: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(10);
const STDERR_BYTES: usize = 4096;

pub(super) struct Child {
    process: process::Child,
    /// Through a thread, since a server that does not read would block us.
    to_server: Option<SyncSender<String>>,
    from_server: mpsc::Receiver<Result<Value, Fault>>,
    stderr: Arc<Mutex<Vec<u8>>>,
}

impl Child {
    pub(super) fn start(command: &[OsString]) -> Result<Self, ClientError> {
        let program = command.first().cloned().unwrap_or_default();
        let mut launch = Command::new(locate::program(&program));
        launch
            .args(command.iter().skip(1))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        isolate(&mut launch);
        let mut process =
            launch.spawn().map_err(|error| ClientError(locate::explain(&program, &error).1))?;

        let ((to_server, lines), (sender, from_server)) =
            (sync_channel::<String>(64), mpsc::channel(64));
        let stderr = Arc::<Mutex<Vec<u8>>>::default();
        if let (Some(mut stdin), Some(stdout), Some(pipe)) =
            (process.stdin.take(), process.stdout.take(), process.stderr.take())
        {
            let tail = stderr.clone();
            thread::spawn(move || {
                lines.iter().try_for_each(|line| stdin.write_all(line.as_bytes()))
            });
            thread::spawn(move || read_messages(stdout, &sender));
            thread::spawn(move || {
                each_chunk(pipe, |chunk| {
                    let mut tail = tail.lock().unwrap_or_else(PoisonError::into_inner);
                    tail.extend_from_slice(chunk);
                    let excess = tail.len().saturating_sub(STDERR_BYTES);
                    tail.drain(..excess);
                })
            });
        }
        Ok(Self { process, to_server: Some(to_server), from_server, stderr })
    }

    /// If it cannot be sent, no reply comes, and that is the error.
    pub(super) fn send(&mut self, message: &Value) {
        let _ = self.to_server.as_ref().map(|lines| lines.try_send(format!("{message}\n")));
    }

    pub(super) async fn receive(&mut self) -> Result<Value, Fault> {
        // A grandchild may hold the pipe open, so the exit is watched too.
        let mut has_exited = false;
        loop {
            match tokio::time::timeout(10 * POLL, self.from_server.recv()).await {
                Ok(Some(message)) => return message,
                Err(_) if !has_exited => has_exited = !matches!(self.process.try_wait(), Ok(None)),
                _ => break,
            }
        }
        self.wait(20 * POLL).await;
        let status = self.process.try_wait().ok().flatten();
        Err(Fault::Ended(status.map_or("the server closed its stdout".into(), |it| {
            format!("the server ended ({it})")
        })))
    }

    async fn wait(&mut self, most: Duration) {
        let deadline = Instant::now() + most;
        while matches!(self.process.try_wait(), Ok(None)) && Instant::now() < deadline {
            tokio::time::sleep(POLL).await;
        }
    }

    /// Closes stdin, waits, sends SIGTERM, waits, and sends SIGKILL. Returns the end of its stderr.
    pub(super) async fn end(mut self) -> String {
        self.to_server = None;
        self.wait(GRACE).await;
        let deadline = Instant::now() + GRACE;
        let mut is_any_left = signal_group(&self.process, Some(false));
        while is_any_left && Instant::now() < deadline {
            tokio::time::sleep(POLL).await;
            let _ = self.process.try_wait();
            is_any_left = signal_group(&self.process, None);
        }
        if is_any_left {
            signal_group(&self.process, Some(true));
        }
        let _ = self.process.kill().and_then(|()| self.process.wait());
        String::from_utf8_lossy(&self.stderr.lock().unwrap_or_else(PoisonError::into_inner))
            .into_owned()
    }
}

fn each_chunk(mut pipe: impl Read, mut each: impl FnMut(&[u8])) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        match pipe.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Ok(length) => each(&buffer[..length]),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}

/// Noise is skipped. It reads on after we have stopped listening, so that the server never blocks.
fn read_messages(stdout: impl Read, sender: &mpsc::Sender<Result<Value, Fault>>) {
    let deliver = |line: Frame<'_>| {
        if line.oversize {
            let _ = sender
                .blocking_send(Err(Fault::Fatal("the server sent a line of over 64 MiB".into())));
        }
        for message in messages(line.bytes).into_iter().flatten() {
            let _ = sender.blocking_send(Ok(message));
        }
    };
    let mut framer = LineFramer::default();
    let _ = each_chunk(stdout, |chunk| framer.push(chunk, MESSAGE_BYTES, deliver));
    framer.finish(deliver);
}

/// A process group of its own lets us end all that a launcher such as `npx` starts.
#[cfg(unix)]
#[allow(unsafe_code)]
fn isolate(command: &mut Command) {
    use std::os::unix::process::CommandExt;
    command.process_group(0);
    // SAFETY: one system call, which neither allocates nor takes a lock.
    #[cfg(target_os = "linux")]
    unsafe {
        command.pre_exec(|| Ok(nix::sys::prctl::set_pdeathsig(nix::sys::signal::SIGTERM)?));
    }
}

/// SIGKILL, SIGTERM, or with `None` no signal. Returns whether the group has any process left.
#[cfg(unix)]
fn signal_group(leader: &process::Child, kills: Option<bool>) -> bool {
    use nix::sys::signal::{SIGKILL, SIGTERM, killpg};
    killpg(
        nix::unistd::Pid::from_raw(leader.id() as i32),
        kills.map(|it| if it { SIGKILL } else { SIGTERM }),
    )
    .is_ok()
}

#[cfg(not(unix))]
fn isolate(_: &mut Command) {}

/// There is no gentle way, and `taskkill` is the one that takes the whole tree.
#[cfg(not(unix))]
fn signal_group(leader: &process::Child, _: Option<bool>) -> bool {
    let _ = Command::new("taskkill").args(["/T", "/F", "/PID", &leader.id().to_string()]).output();
    false
}
