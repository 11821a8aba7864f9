//! Follows a call that became a task, so that its result counts once and under its own tool.

use lru::LruCache;
use mcpblame_record::json::Json;
use mcpblame_record::{Flag, Moment, NoticeKind, Outcome, is_work};

use super::{Call, CallTracker, Caller, Carrier, SessionId};
use crate::digest::{cache, digest};
use crate::message::{Id, Message, PARAMS, Peer, RESULT};
use crate::outcome::Ending;
use crate::reply::Reply;
use crate::request::{Request, Work};

const MAX_TASKS: usize = 8192;
/// A longer request is not kept with its task, and so the task's error text is left out.
const REQUEST_BYTES: usize = 8 << 10;

#[derive(Default)]
struct Task {
    work: Work,
    caller: Caller,
    started: Moment,
    /// A message has shown its final state. Later ones repeat it.
    is_finished: bool,
}

/// Whether it is the method by which a server tells of a task unasked.
pub(super) fn is_push(method: &str) -> bool {
    matches!(method, "notifications/tasks" | "notifications/tasks/status")
}

pub(super) struct Tasks(LruCache<u64, Task>);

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

impl CallTracker {
    /// A client that is told how a task ended need never ask, so the notification stands for the call.
    pub(super) fn take_task_state(
        &mut self,
        session: Option<SessionId>,
        (method, params): (&str, Json<'_>),
        message: &Message<'_>,
        carrier: &Carrier,
    ) {
        let id = params.get("taskId").and_then(Json::as_text).map(digest);
        let task = id.and_then(|id| self.tasks.0.peek(&id)).filter(|task| !task.is_finished);
        let reply = Reply::from_result(params, params.pick(RESULT), message);
        let mut last = reply.clone();
        let Some((task, session)) = task.zip(session).filter(|_| last.take_final_task_state())
        else {
            return;
        };
        let parts = (&Id::read(Json::whole(b"null")), method, params.pick(PARAMS));
        let request = Request::read(parts, message, task.started, &self.config.limits, usize::MAX);
        let call = Call::new(session, Peer::Client, request, task.caller.clone());
        if matches!(last.outcome, Outcome::ToolError | Outcome::ProtocolError) {
            let failure = format!(
                "a task started by {} failed",
                task.work.tool.as_deref().unwrap_or("a call")
            );
            self.notice(NoticeKind::TaskFailed, Some(session), |_| failure);
        }
        self.unrecorded += 1;
        self.finish(Box::new(Call { build: carrier.build.clone(), ..call }), &Ending::Reply(reply));
    }
}
