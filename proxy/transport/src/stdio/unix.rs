//! Processes and signals on Linux and macOS.
//!
//! The child stays in our process group, so that Ctrl-C and a client's group kill reach it.

use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::mpsc::SyncSender;
use std::{io, thread};

use mcpblame_observe::ChildExit;
use nix::errno::Errno;
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::Signal::*;
use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, kill, raise, signal};
use nix::unistd::{Pid, dup2_stdin, dup2_stdout};

use super::event::{Event, Signal};
use super::tree::Tree;

/// The id of the process that was started. On Linux, orphans become our children too.
pub static CHILD: std::sync::OnceLock<i32> = std::sync::OnceLock::new();

const FORWARDED: [Signal; 6] = [SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2];

/// The signal mask that we were started with.
pub struct Signals(SigSet);

impl Signals {
    /// Call it before any thread starts: they inherit the mask. Handlers are not used, so that a
    /// signal which our parent ignores is still ignored in the child.
    pub fn hold() -> io::Result<Self> {
        // A log that outgrows `ulimit -f` must be an error, and not our death.
        let held: SigSet = FORWARDED.into_iter().chain([SIGXFSZ]).collect();
        Ok(Self(held.thread_swap_mask(SigmaskHow::SIG_BLOCK)?))
    }
}

pub(super) fn is_terminate(signal: Signal) -> bool {
    signal == SIGTERM
}

pub(super) struct Child {
    /// `None` once it has been reaped, and the number may be someone else's.
    pid: Option<Pid>,
    tree: Tree,
}

impl Child {
    /// Call it from the main thread: the parent-death signal comes when the spawning thread ends.
    #[allow(unsafe_code, clippy::zombie_processes)]
    pub(super) fn spawn(
        mut command: Command,
        Signals(mask): Signals,
        events: &SyncSender<Event>,
    ) -> io::Result<Self> {
        // Orphans then come to us and not to init, so they can still be found.
        #[cfg(target_os = "linux")]
        let _ = nix::sys::prctl::set_child_subreaper(true);
        // SAFETY: this installs no handler. With SIGCHLD ignored, the exit status would be lost.
        unsafe { signal(SIGCHLD, SigHandler::SigDfl) }?;
        let prepare = move || {
            #[cfg(target_os = "linux")]
            nix::sys::prctl::set_pdeathsig(SIGTERM)?;
            Ok(mask.thread_set_mask()?)
        };
        // SAFETY: `prepare` makes two system calls, and neither allocates nor takes a lock.
        let pid = Pid::from_raw(unsafe { command.pre_exec(prepare) }.spawn()?.id() as i32);
        CHILD.get_or_init(|| pid.as_raw());

        let for_signals = events.clone();
        thread::Builder::new().name("signals".into()).spawn(move || {
            let forwarded: SigSet = FORWARDED.into_iter().collect();
            while forwarded
                .wait()
                .is_ok_and(|signal| for_signals.send(Event::Signal(signal)).is_ok())
            {}
        })?;
        let events = events.clone();
        thread::Builder::new().name("reaper".into()).spawn(move || reap(pid, &events))?;
        Ok(Self { pid: Some(pid), tree: Tree::default() })
    }

    pub(super) fn note_exit(&mut self) {
        self.pid = None;
    }

    pub(super) fn signal(&self, signal: Signal) {
        let _ = self.pid.map(|pid| kill(pid, signal));
    }

    /// Launchers such as `npx` do not always pass a signal on.
    pub(super) fn terminate_tree(&mut self) {
        self.signal_tree(SIGTERM);
    }

    pub(super) fn kill_tree(&mut self) {
        // Twice, for a process that was being forked during the first.
        self.signal_tree(SIGKILL);
        self.signal_tree(SIGKILL);
    }

    fn signal_tree(&mut self, signal: Signal) {
        let descendants = self.tree.descendants(self.pid);
        self.signal(signal);
        for pid in descendants {
            let _ = kill(pid, signal);
        }
    }

    pub(super) fn has_leftovers(&mut self) -> bool {
        !self.tree.descendants(self.pid).is_empty()
    }
}

/// Reports the child's exit. On Linux it also reaps the orphans that come to us.
#[allow(unsafe_code)]
fn reap(child: Pid, events: &SyncSender<Event>) {
    let wanted = if cfg!(target_os = "linux") { -1 } else { child.as_raw() };
    loop {
        let mut status = 0;
        // SAFETY: `status` outlives the call. nix's wrapper loses a death by a real-time signal.
        match unsafe { libc::waitpid(wanted, &raw mut status, 0) } {
            -1 if Errno::last() == Errno::EINTR => {}
            -1 => return,
            pid if pid == child.as_raw() => {
                let exit = match libc::WIFSIGNALED(status) {
                    true => ChildExit::Signal(libc::WTERMSIG(status)),
                    false => ChildExit::Code(libc::WEXITSTATUS(status)),
                };
                let _ = events.send(Event::Exited(exit));
            }
            _ => {}
        }
    }
}

/// Ends this process the way the child ended.
pub fn exit_like(exit: ChildExit) -> ! {
    std::process::exit(match exit {
        ChildExit::Code(code) => code,
        ChildExit::Signal(number) => {
            // Dying of any other would leave a core file that points at the wrong program.
            if let Ok(signal @ (SIGTERM | SIGINT | SIGHUP | SIGKILL)) = Signal::try_from(number) {
                let _ = SigSet::from(signal).thread_unblock().and_then(|()| raise(signal));
            }
            128 + number
        }
    })
}

pub(super) fn file(pipe: impl Into<OwnedFd>) -> File {
    pipe.into().into()
}

/// Dropping the stdin or stdout that this gives really closes it, as the child's closing would.
pub(super) fn take_standard_streams() -> io::Result<[File; 3]> {
    let streams = [
        io::stdin().as_fd().try_clone_to_owned()?,
        io::stdout().as_fd().try_clone_to_owned()?,
        io::stderr().as_fd().try_clone_to_owned()?,
    ];
    if let Ok(null) = File::options().read(true).write(true).open("/dev/null") {
        dup2_stdin(&null)?;
        dup2_stdout(&null)?;
    }
    Ok(streams.map(File::from))
}

pub(super) fn has_input(pipe: &File) -> bool {
    poll(&mut [PollFd::new(pipe.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) != Ok(0)
}

pub(super) fn wait_until_ready(file: &File, is_write: bool) {
    let wanted = if is_write { PollFlags::POLLOUT } else { PollFlags::POLLIN };
    let _ = poll(&mut [PollFd::new(file.as_fd(), wanted)], PollTimeout::NONE);
}
