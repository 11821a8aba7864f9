//! Processes on Windows. There are no signals to pass on: a job object ends the whole tree when
//! this process goes, however that happens.

use std::fs::File;
use std::io;
use std::os::windows::io::{AsHandle, OwnedHandle};
use std::process::Command;
use std::sync::mpsc::SyncSender;

use mcpblame_observe::ChildExit;
use win32job::{ExtendedLimitInfo, Job};

use super::event::{Event, Signal};

pub struct Signals;

impl Signals {
    pub fn hold() -> io::Result<Self> {
        Ok(Self)
    }
}

pub(super) fn is_terminate(signal: Signal) -> bool {
    match signal {}
}

pub(super) struct Child;

impl Child {
    pub(super) fn spawn(
        mut command: Command,
        _: Signals,
        events: &SyncSender<Event>,
    ) -> io::Result<Self> {
        // We join the job ourselves, so that the child is in it from its first instruction.
        // A daemon or a sign-in browser that asks to leave the job may, as it could without us.
        let mut limits = ExtendedLimitInfo::new();
        let job =
            Job::create_with_limit_info(limits.limit_kill_on_job_close().limit_breakaway_ok());
        match job.and_then(|job| job.assign_current_process().map(|()| job)) {
            Ok(job) => std::mem::forget(job),
            Err(error) => tracing::warn!("the server may outlive this process: {error}"),
        }
        let (mut child, events) = (command.spawn()?, events.clone());
        std::thread::Builder::new().name("reaper".into()).spawn(move || {
            let code = child.wait().ok().and_then(|status| status.code());
            let _ = events.send(Event::Exited(ChildExit::Code(code.unwrap_or(1))));
        })?;
        Ok(Self)
    }

    pub(super) fn note_exit(&mut self) {}

    pub(super) fn signal(&self, signal: Signal) {
        match signal {}
    }

    pub(super) fn terminate_tree(&mut self) {}

    pub(super) fn kill_tree(&mut self) {}

    pub(super) fn has_leftovers(&mut self) -> bool {
        false
    }
}

pub fn exit_like(exit: ChildExit) -> ! {
    std::process::exit(match exit {
        ChildExit::Code(code) => code,
        ChildExit::Signal(number) => 128 + number,
    })
}

pub(super) fn file(pipe: impl Into<OwnedHandle>) -> File {
    pipe.into().into()
}

/// As files, because the standard streams refuse bytes that are not UTF-8 on a console.
pub(super) fn take_standard_streams() -> io::Result<[File; 3]> {
    let streams = [
        io::stdin().as_handle().try_clone_to_owned()?,
        io::stdout().as_handle().try_clone_to_owned()?,
        io::stderr().as_handle().try_clone_to_owned()?,
    ];
    Ok(streams.map(File::from))
}

/// The relay's own progress has to tell.
pub(super) fn has_input(_: &File) -> bool {
    false
}

pub(super) fn wait_until_ready(_: &File, _: bool) {
    std::thread::sleep(std::time::Duration::from_millis(1));
}
