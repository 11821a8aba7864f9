//! Acts on notifications: cancels, progress, changed lists and tasks' states.

use mcpblame_record::json::Json;
use mcpblame_record::{NoticeKind, Outcome, SessionKind, text};

use super::caller::SessionId;
use super::pending::CallId;
use super::{Call, CallTracker, Carrier};
use crate::digest::digest;
use crate::message::{Id, Message, PARAMS, Peer, RESULT};
use crate::outcome::Ending;
use crate::reply::Reply;
use crate::request::{self, Request};

impl CallTracker {
    pub(super) fn notify(
        &mut self,
        session: Option<SessionId>,
        from: Peer,
        method: &str,
        params: Option<Json<'_>>,
    ) {
        if method == "notifications/cancelled" {
            let id = params.and_then(|params| params.get("requestId")).map(Id::read);
            if let Some(call) =
                session.zip(id).and_then(|(it, id)| self.cancelled_call(it, from, &id))
            {
                self.end_call(call, &Ending::Cancelled);
            }
        } else if method == "notifications/progress" && from == Peer::Server {
            let token = params.and_then(|it| it.get("progressToken")?.as_text()).map(digest);
            if session.zip(token).is_some_and(|(session, token)| self.is_spent(session, token)) {
                let message = "the server sent progress for a request that already had its reply";
                self.notice(NoticeKind::LateProgress, session, |_| message.into());
            }
        } else if !request::is_known_method(method) {
            let message = || format!("the {} sent {}", from.word(), text::name(method));
            self.notice(NoticeKind::UnknownMethod, session, |_| message());
        } else if method.ends_with("/list_changed") && from == Peer::Server {
            if method.starts_with("notifications/tools/") {
                self.forget_tool_list(session);
            }
            self.notice(NoticeKind::ListChanged, session, |_| text::name(method).into());
        }
    }

    /// A later request may use a progress token again.
    fn is_spent(&self, session: SessionId, token: u64) -> bool {
        let has_it =
            |id| self.pending.get(id).is_some_and(|it| it.request.progress_token == Some(token));
        self.sessions.get(session).is_some_and(|it| it.has_spent(token))
            && !self.pending.in_session(session).into_iter().any(has_it)
    }

    fn cancelled_call(&self, session: SessionId, from: Peer, id: &Id) -> Option<CallId> {
        let has_one_sender = self.sessions.get(session)?.kind != SessionKind::Derived;
        let own = self.pending.named(session, from, id, has_one_sender);
        // A server may end a subscription by cancelling the client's request.
        own.or_else(|| {
            let theirs = self.pending.named(session, from.other(), id, has_one_sender)?;
            self.pending.get(theirs)?.request.is_subscription().then_some(theirs)
        })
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
