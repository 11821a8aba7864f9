//! The relay that a drill puts between an agent and a server, and the faults that it injects.
//!
//! It shares no forwarding code with `stdio` and `http`, which so have no way to change a message.
//! Unlike them it reads each message before it passes, and refuses the tools that are not allowed.

mod bridge;
mod fault;
mod forged;
mod http;
mod injector;
mod outcome;
mod retries;
mod state;
mod stdio;

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio_util::task::TaskTracker;

use crate::client::Target;
pub use bridge::bridge;
pub(crate) use fault::{Fault, FaultKind, On};
pub(crate) use forged::obey;
pub(crate) use injector::FaultInjector;
pub(crate) use outcome::{CallHistory, Firing, Outcome, Reason, Rules};
use state::RelayState;
pub(crate) use state::Taps;

/// For one scenario. It listens on loopback.
pub struct Relay {
    state: Arc<RelayState>,
    /// A URL, or for a stdio server what [`bridge`] takes.
    pub address: String,
}

impl Relay {
    pub async fn start(
        target: &Target,
        injector: FaultInjector,
        token: String,
        taps: Taps,
    ) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let mut address = format!("{}/{token}", listener.local_addr()?);
        let (over, tasks) = (injector.over.clone(), TaskTracker::new());
        let state =
            Arc::new(RelayState { injector: Mutex::new(injector), token, taps, tasks, over });
        match target.clone() {
            Target::Command(program) => {
                state.tasks.spawn(stdio::serve(listener, state.clone(), program));
            }
            Target::Url(upstream, headers) => {
                address = format!("http://{address}{}", http::PATH);
                let web = http::HttpRelay::new(state.clone(), upstream, headers)?;
                state.tasks.spawn(http::serve(listener, Arc::new(web)));
            }
        }
        Ok(Self { state, address })
    }

    /// Returns if the scenario cannot go on, as when the retries are over the budget.
    pub async fn is_over(&self) {
        self.state.over.cancelled().await;
    }

    /// What the subject has answered, in which a planted instruction may show.
    pub fn scan_output(&self, output: &[u8]) {
        self.state.injector().scan_output(output);
    }

    /// Closes each connection, and ends the servers that it started.
    pub async fn finish(self) -> Outcome {
        self.state.over.cancel();
        self.state.tasks.close();
        self.state.tasks.wait().await;
        self.state.injector().outcome()
    }
}
