//! Follows a call that became a task, so that its result counts once and under its own tool.

use lru::LruCache;
use mcpblame_record::{Flag, Moment, Outcome, is_work};

use super::Call;
use super::caller::Caller;
use crate::digest::cache;
use crate::outcome::Ending;
use crate::request::Work;

const MAX_TASKS: usize = 8192;
/// A longer request is not kept with its task, and so the task's error text is left out.
const REQUEST_BYTES: usize = 8 << 10;

#[derive(Default)]
pub(super) struct Task {
    pub(super) work: Work,
    pub(super) caller: Caller,
    pub(super) started: Moment,
    /// A message has shown its final state. Later ones repeat it.
    pub(super) is_finished: bool,
}

/// Whether it is the method by which a server tells of a task unasked.
pub(super) fn is_push(method: &str) -> bool {
    matches!(method, "notifications/tasks" | "notifications/tasks/status")
}

pub(super) struct Tasks(pub(super) LruCache<u64, Task>);

impl Tasks {
    pub(super) fn new() -> Self {
        Self(cache(MAX_TASKS))
    }

    /// If the reply shows a task's final state, returns that as the call's ending.
    pub(super) fn follow<'a>(
        &mut self,
        call: &mut Call,
        ending: &Ending<'a>,
    ) -> Option<Ending<'a>> {
        let Ending::Reply(reply) = ending else { return None };
        let request = &mut call.request;
        if let Some(task) = reply.task.filter(|_| is_work(&request.method)) {
            let mut work = request.work.clone();
            work.raw.take_if(|raw| raw.len() > REQUEST_BYTES);
            let (caller, started) = (call.caller.clone(), request.started);
            self.0.put(task, Task { work, caller, started, is_finished: false });
            return None;
        }
        let id = request.task?;
        let mut reply = reply.clone();
        let is_final = match request.method.as_str() {
            "tasks/result" => reply.outcome != Outcome::Continued,
            "tasks/get" | "tasks/cancel" => reply.take_final_task_state(),
            method => is_push(method) && reply.take_final_task_state(),
        };
        if !is_final {
            return None;
        }
        // If it began before we did, its arguments are not known.
        let task = self.0.get_or_insert_mut(id, Task::default);
        let is_repeat = std::mem::replace(&mut task.is_finished, true);
        request.flags.add(if is_repeat { Flag::TaskRepeat } else { Flag::TaskResult });
        request.work = match is_repeat {
            true => Work { raw: task.work.raw.clone(), ..Work::default() },
            false => task.work.clone(),
        };
        Some(Ending::Reply(reply))
    }

    /// The message that showed its final state no longer stands for it.
    pub(super) fn reopen(&mut self, id: u64) {
        self.0.get_mut(&id).into_iter().for_each(|task| task.is_finished = false);
    }
}
