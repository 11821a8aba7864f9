//! The fault relay for a stdio server. Each bridge that connects gets a server of its own.

use std::io;
use std::sync::Arc;

use mcpblame_observe::{ChildExit, Input, Peer};
use mcpblame_transport::{Tap, TapStream};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::RwLock;
use tokio::time::{Instant, sleep_until};

use super::bridge::END_OF_INPUT;
use super::injector::{Action, Decision, RequestKind, Scope};
use super::state::RelayState;
use crate::child::{Child, ChildEvent, Program};

pub(super) async fn serve(listener: TcpListener, state: Arc<RelayState>, program: Program) {
    let servers = Arc::new(Servers { program, ending: RwLock::default() });
    while let Some(Ok((socket, peer))) = state.over.run_until_cancelled(listener.accept()).await {
        let scope = Scope { name: peer.to_string(), is_session: true };
        state.tasks.spawn(connection(socket, state.clone(), servers.clone(), scope));
    }
}

struct Servers {
    program: Program,
    /// Held while one is being ended. The next waits for that, since it may need the same lock or port.
    ending: RwLock<()>,
}

async fn connection(
    mut socket: TcpStream,
    state: Arc<RelayState>,
    servers: Arc<Servers>,
    scope: Scope,
) {
    let mut token = vec![0; state.token.len()];
    state.over.run_until_cancelled(socket.read_exact(&mut token)).await;
    if token != state.token.as_bytes() || socket.set_nodelay(true).is_err() {
        return;
    }
    drop(servers.ending.write().await);
    let started = (state.taps)()
        .map_err(|it| it.to_string())
        .and_then(|tap| Ok((tap, Child::start(&servers.program)?)));
    let (tap, server) = match started {
        Ok(started) => started,
        Err(cause) => return state.injector().give_up(cause),
    };
    tap.note(Input::Started, "");
    let copies = [Peer::Client, Peer::Server].map(TapStream::for_pipe);
    let mut relay = StdioRelay {
        state: &state,
        scope,
        tap,
        copies,
        server,
        held: Vec::new(),
        may_end: false,
        death: None,
    };
    let ended = state.over.run_until_cancelled(relay.relay(&mut socket)).await;
    let _ending = servers.ending.read().await;
    drop(socket);
    let code = ended.and_then(Result::ok).flatten();
    if code.is_none() {
        relay.tap.note(Input::StopAsked, "");
    }
    relay.tap.note(Input::Exited(ChildExit::Code(code.unwrap_or(0))), "");
    let stderr = relay.server.end(crate::child::GRACE).await;
    if let Some(how) = relay.death {
        let last_line = stderr.lines().rfind(|it| !it.trim().is_empty());
        let said = last_line.map(|it| format!(". Its stderr ended with: {it}")).unwrap_or_default();
        state.injector().give_up(format!("the server itself ended ({how}){said}"));
    }
}

struct StdioRelay<'a> {
    state: &'a RelayState,
    scope: Scope,
    tap: Tap,
    /// Of what the agent sent, and of what it got.
    copies: [TapStream; 2],
    server: Child,
    /// Delayed replies, each with its time.
    held: Vec<(Instant, Vec<u8>)>,
    may_end: bool,
    /// How it ended, if nobody had asked it to.
    death: Option<String>,
}

impl StdioRelay<'_> {
    /// Returns the server's exit code as the agent saw it, or `None` if the agent went first.
    async fn relay(&mut self, socket: &mut TcpStream) -> io::Result<Option<i32>> {
        let (from_agent, mut to_agent) = socket.split();
        let (mut requests, mut exit_code) = (BufReader::new(from_agent).split(b'\n'), None);
        while exit_code.is_none() || !self.held.is_empty() {
            let due = self.held.first().map(|it| it.0);
            let (action, line) = tokio::select! {
                request = requests.next_segment() => match request? {
                    Some(request) => (self.request(request).await, Vec::new()),
                    None => return Ok(None),
                },
                event = self.server.receive(), if exit_code.is_none() => match event {
                    ChildEvent::Line(line) => (self.state.injector().reply(&self.scope, &line), line),
                    ChildEvent::Oversize(cause) => {
                        self.state.injector().give_up(cause);
                        return Ok(None);
                    }
                    ChildEvent::Ended(status) => {
                        let how = status.map_or("it closed its stdout".into(), |it| it.to_string());
                        self.death = Some(how).filter(|_| !self.may_end);
                        exit_code = Some(status.and_then(|it| it.code()).unwrap_or(1));
                        continue;
                    }
                },
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {
                    let (_, line) = self.held.remove(0);
                    (self.state.injector().reply(&self.scope, &line), line)
                }
            };
            let (bytes, is_last) = self.apply(action, line);
            self.copies[1].copy(&self.tap, &bytes);
            to_agent.write_all(&bytes).await?;
            if is_last {
                self.state.injector().disconnect(&self.scope);
                return Ok(Some(1));
            }
        }
        Ok(exit_code)
    }

    async fn request(&mut self, line: Vec<u8>) -> Action {
        if line == END_OF_INPUT {
            self.tap.note(Input::Closed(Peer::Client), "");
            self.server.close_stdin();
            self.may_end = true;
        } else if !line.trim_ascii().is_empty() {
            self.copies[0].copy(&self.tap, &[&line[..], b"\n"].concat());
            let decision = self.state.injector().request(&self.scope, &line);
            match decision {
                Decision::Forward(mut request, request_kind) => {
                    // In JSON it is white space, and some servers would begin another message there.
                    request.iter_mut().filter(|it| **it == b'\r').for_each(|it| *it = b' ');
                    self.may_end = request_kind == RequestKind::EraProbe;
                    self.server.send(request).await
                }
                Decision::Answer(action) => return action,
            }
        }
        Action::Drop
    }

    /// The bytes for the agent, and whether the server is gone after them.
    fn apply(&mut self, action: Action, line: Vec<u8>) -> (Vec<u8>, bool) {
        let ended = |lines: Vec<Vec<u8>>| ([lines.join(&b'\n'), b"\n".into()].concat(), false);
        match action {
            Action::Pass => ended(vec![line]),
            Action::Send(lines) => ended(lines),
            Action::Hold(time) => {
                self.held.push((Instant::now() + time, line));
                self.held.sort_by_key(|it| it.0);
                (Vec::new(), false)
            }
            Action::Drop => (Vec::new(), false),
            Action::Cut(half) => (half, true),
            Action::Status(..) | Action::LoseSession => (Vec::new(), true),
        }
    }
}
