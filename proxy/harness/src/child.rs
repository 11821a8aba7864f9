//! A process that we start, talk to in lines, and must end: a stdio server, or a drill's agent.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::{self, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use mcpblame_observe::framing::{Frame, LineFramer};
use mcpblame_transport::stdio::locate;
use parking_lot::Mutex;
use tokio::sync::mpsc;

/// Of one message that is read whole.
pub(crate) const MESSAGE_BYTES: usize = 64 << 20;
/// After EOF, and again after SIGTERM. `docker run` needs the EOF to remove its container.
pub(crate) const GRACE: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(10);
const STDERR_BYTES: usize = 4096;

#[derive(Clone, Debug, Default)]
pub struct Program {
    pub command: Vec<OsString>,
    /// On top of our own.
    pub variables: Vec<(String, String)>,
    pub folder: Option<PathBuf>,
}

impl Program {
    pub fn new(command: Vec<OsString>) -> Self {
        Self { command, ..Self::default() }
    }

    pub fn words(&self) -> Vec<&str> {
        self.command.iter().map(|word| word.to_str().unwrap_or_default()).collect()
    }
}

pub(crate) enum ChildEvent {
    Line(Vec<u8>),
    /// With what to say of it.
    Oversize(String),
    /// Without a status, it has only closed its stdout.
    Ended(Option<ExitStatus>),
}

pub(crate) struct Child {
    process: process::Child,
    /// Through a thread, since a process that does not read would block us.
    stdin: Option<mpsc::Sender<Vec<u8>>>,
    stdout: mpsc::Receiver<ChildEvent>,
    stderr: Arc<Mutex<Vec<u8>>>,
}

impl Child {
    pub(crate) fn start(program: &Program) -> Result<Self, String> {
        let name = program.command.first().cloned().unwrap_or_default();
        let mut command = Command::new(locate::program(&name));
        command
            .args(program.command.iter().skip(1))
            .envs(program.variables.iter().cloned())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        match &program.folder {
            Some(folder) if !folder.is_dir() => {
                return Err(format!("there is no folder {}", folder.display()));
            }
            Some(folder) => drop(command.current_dir(folder)),
            None => {}
        }
        isolate(&mut command);
        let mut process = command.spawn().map_err(|error| locate::explain(&name, &error).1)?;

        let ((to_stdin, mut lines), (event, stdout)) =
            (mpsc::channel::<Vec<u8>>(1024), mpsc::channel(64));
        let stderr = Arc::<Mutex<Vec<u8>>>::default();
        if let (Some(mut stdin), Some(output), Some(errors)) =
            (process.stdin.take(), process.stdout.take(), process.stderr.take())
        {
            let tail = stderr.clone();
            thread::spawn(move || {
                std::iter::from_fn(|| lines.blocking_recv())
                    .try_for_each(|line| stdin.write_all(&line))
            });
            thread::spawn(move || read_lines(output, &event));
            thread::spawn(move || {
                each_chunk(errors, |chunk| {
                    let mut tail = tail.lock();
                    tail.extend_from_slice(chunk);
                    let excess = tail.len().saturating_sub(STDERR_BYTES);
                    tail.drain(..excess);
                    Ok(())
                })
            });
        }
        Ok(Self { process, stdin: Some(to_stdin), stdout, stderr })
    }

    /// If it cannot be sent, no reply comes, and that is the error.
    pub(crate) async fn send(&mut self, mut line: Vec<u8>) {
        line.push(b'\n');
        if let Some(stdin) = &self.stdin {
            let _ = stdin.send(line).await;
        }
    }

    pub(crate) fn close_stdin(&mut self) {
        self.stdin = None;
    }

    pub(crate) async fn receive(&mut self) -> ChildEvent {
        // A grandchild may hold the pipe open, so the exit is watched too.
        let mut has_exited = false;
        loop {
            match tokio::time::timeout(10 * POLL, self.stdout.recv()).await {
                Ok(Some(event)) => return event,
                Err(_) if !has_exited => has_exited = !matches!(self.process.try_wait(), Ok(None)),
                _ => break,
            }
        }
        self.wait(20 * POLL).await;
        ChildEvent::Ended(self.process.try_wait().ok().flatten())
    }

    async fn wait(&mut self, max: Duration) {
        let deadline = Instant::now() + max;
        while matches!(self.process.try_wait(), Ok(None)) && Instant::now() < deadline {
            tokio::time::sleep(POLL).await;
        }
    }

    /// Closes stdin and waits this long, before [`Self::end_now`].
    pub(crate) async fn end(mut self, grace: Duration) -> String {
        self.close_stdin();
        self.wait(grace).await;
        self.end_now().await
    }

    /// Sends SIGTERM, waits, and sends SIGKILL. Returns the end of its stderr.
    pub(crate) async fn end_now(mut self) -> String {
        let deadline = Instant::now() + GRACE;
        let mut is_any_left = signal_group(&self.process, Signal::Terminate);
        while is_any_left && Instant::now() < deadline {
            tokio::time::sleep(POLL).await;
            let _ = self.process.try_wait();
            is_any_left = signal_group(&self.process, Signal::Check);
        }
        if is_any_left {
            signal_group(&self.process, Signal::Kill);
        }
        let _ = self.process.kill().and_then(|()| self.process.wait());
        // The thread that reads stderr drops its handle at the end of the pipe.
        while Arc::strong_count(&self.stderr) > 1 && Instant::now() < deadline {
            tokio::time::sleep(POLL).await;
        }
        String::from_utf8_lossy(&self.stderr.lock()).into_owned()
    }
}

/// For one whose start was cut short.
impl Drop for Child {
    fn drop(&mut self) {
        if matches!(self.process.try_wait(), Ok(None)) {
            signal_group(&self.process, Signal::Kill);
            let _ = self.process.kill().and_then(|()| self.process.wait());
        }
    }
}

pub(crate) fn each_chunk(
    mut pipe: impl Read,
    mut each: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        match pipe.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Ok(length) => each(&buffer[..length])?,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}

/// It reads on after we have stopped listening, so that the process never blocks.
fn read_lines(stdout: impl Read, sender: &mpsc::Sender<ChildEvent>) {
    let deliver = |line: Frame<'_>| {
        let _ = sender.blocking_send(match line.oversize {
            true => ChildEvent::Oversize("the server sent a line of over 64 MiB".into()),
            false => ChildEvent::Line(line.bytes.to_vec()),
        });
    };
    let mut framer = LineFramer::default();
    let _ = each_chunk(stdout, |chunk| {
        framer.push(chunk, MESSAGE_BYTES, deliver);
        Ok(())
    });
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

enum Signal {
    /// Sends nothing.
    Check,
    Terminate,
    Kill,
}

/// Returns whether the group has any process left.
#[cfg(unix)]
fn signal_group(leader: &process::Child, signal: Signal) -> bool {
    use nix::sys::signal::{SIGKILL, SIGTERM, killpg};
    let signal = match signal {
        Signal::Check => None,
        Signal::Terminate => Some(SIGTERM),
        Signal::Kill => Some(SIGKILL),
    };
    killpg(nix::unistd::Pid::from_raw(leader.id() as i32), signal).is_ok()
}

#[cfg(not(unix))]
fn isolate(_: &mut Command) {}

/// There is no gentle way, and `taskkill` is the one that takes the whole tree.
#[cfg(not(unix))]
fn signal_group(leader: &process::Child, _: Signal) -> bool {
    let _ = Command::new("taskkill").args(["/T", "/F", "/PID", &leader.id().to_string()]).output();
    false
}
