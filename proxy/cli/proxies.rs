//! Starts, reconfigures and stops HTTP proxies, each with its recorder.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use mcpblame_observe::Config;
use mcpblame_store::{Destination, Role, Shipper};
use mcpblame_telemetry::Metrics;
use mcpblame_transport::http::{Proxy, Serving};
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::recorder::{Observed, Recorder};
use crate::settings::proxy::Server;

const FLUSH_TIME: Duration = Duration::from_secs(5);

struct Listening {
    server: Server,
    address: SocketAddr,
    serving: Serving,
    recorder: Recorder,
}

/// What a server's new settings need that is not there yet.
struct Prepared {
    proxy: Option<Proxy>,
    recorder: Option<Recorder>,
}

/// Proxies that are listening.
#[derive(Default)]
pub(crate) struct Running {
    listening: Vec<Listening>,
    /// Ports that have closed, while their last calls end.
    draining: Vec<JoinHandle<()>>,
    /// Recorders that get no new calls.
    retired: Vec<Recorder>,
    closing: Vec<std::thread::JoinHandle<()>>,
    shippers: BTreeMap<PathBuf, Shipper>,
    metrics: Option<Arc<Metrics>>,
    pub(crate) hurry: CancellationToken,
}

fn has_same_port(old: &Server, new: &Server) -> bool {
    old.listen == new.listen && (new.listen.port() != 0 || old.config.server == new.config.server)
}

/// A recorder that goes on remembers its sessions, and what their handshakes said.
fn records_alike(old: &Server, new: &Server) -> bool {
    let [old_upstream, new_upstream] =
        [old, new].map(|server| (server.options.upstream.host(), server.options.upstream.port()));
    old_upstream == new_upstream
        && old.outputs == new.outputs
        && old.config == Config { nonce: old.config.nonce.clone(), ..new.config.clone() }
}

impl Running {
    /// Call it inside the runtime. If one port is taken, nothing is served.
    pub(crate) fn start(
        servers: Vec<Server>,
        metrics: Option<Arc<Metrics>>,
    ) -> anyhow::Result<Self> {
        let mut running = Self { metrics, ..Self::default() };
        running.apply(servers).map(|()| running)
    }

    /// What clients are to be pointed at.
    pub(crate) fn urls(&self) -> Vec<String> {
        self.listening.iter().map(|it| url(it.address, &it.server)).collect()
    }

    pub(crate) fn grace(&self) -> Duration {
        self.listening.iter().map(|it| it.server.options.grace).max().unwrap_or_default()
    }

    /// Calls in flight end as they began. After an error, nothing has changed.
    pub(crate) fn apply(&mut self, servers: Vec<Server>) -> anyhow::Result<()> {
        let prepared = self.prepare(&servers)?;
        let mut before = std::mem::take(&mut self.listening);
        for (server, Prepared { proxy, recorder }) in servers.into_iter().zip(prepared) {
            let old = before.extract_if(.., |it| has_same_port(&it.server, &server)).next();
            if let Some(mut kept) = old {
                self.retired.extend(recorder.map(|it| std::mem::replace(&mut kept.recorder, it)));
                kept.serving.reconfigure(server.options.clone(), kept.recorder.tap.clone());
                self.listening.push(Listening { server, ..kept });
            } else if let Some((proxy, recorder)) = proxy.zip(recorder) {
                let (address, destination) = (proxy.address, server.outputs.destination.as_ref());
                let logs = destination.map_or("nowhere".into(), Destination::to_string);
                let (name, url) = (&server.config.server, url(address, &server));
                tracing::info!(server = %name, %url, %logs, "listening");
                let serving =
                    proxy.serve(server.options.clone(), recorder.tap.clone(), self.hurry.clone());
                self.listening.push(Listening { server, address, serving, recorder });
            }
        }
        self.retire(before);
        Ok(())
    }

    fn prepare(&mut self, servers: &[Server]) -> anyhow::Result<Vec<Prepared>> {
        let mut needs = Vec::new();
        for server in servers {
            let old = self.listening.iter().find(|it| has_same_port(&it.server, server));
            let proxy = old.is_none().then(|| Proxy::bind(server.listen)).transpose();
            let proxy = proxy.with_context(|| {
                format!("{} cannot listen on {}", server.config.server, server.listen)
            })?;
            needs.push((proxy, old.is_none_or(|it| !records_alike(&it.server, server))));
        }
        let prepare = |(server, (proxy, needs_recorder)): (_, (_, bool))| {
            let recorder = needs_recorder.then(|| self.start_recorder(server)).transpose()?;
            Ok(Prepared { proxy, recorder })
        };
        servers.iter().zip(needs).map(prepare).collect()
    }

    fn start_recorder(&mut self, server: &Server) -> anyhow::Result<Recorder> {
        let (outputs, metrics) = (server.outputs.clone(), self.metrics.as_ref());
        let folder = outputs.folder().map(|it| it.path.clone()).unwrap_or_default();
        if !self.shippers.contains_key(&folder) {
            let shipper = outputs.start_shipper(Role::Proxy, metrics)?;
            self.shippers.extend(shipper.map(|it| (folder.clone(), it)));
        }
        let shipper = self.shippers.get(&folder).map(|it| it.notifier.clone());
        let observed = Observed::Upstream(server.options.upstream.clone());
        Recorder::start(server.config.clone(), outputs, metrics, shipper, observed)
    }

    fn retire(&mut self, all: Vec<Listening>) {
        for Listening { serving, recorder, .. } in all {
            self.draining.push(serving.stop());
            self.retired.push(recorder);
        }
    }

    /// Closes each retired recorder when its last exchange has ended. It never returns.
    pub(crate) async fn tidy(&mut self) {
        while !self.retired.is_empty() {
            tokio::time::sleep(Duration::from_secs(1)).await;
            self.draining.retain(|it| !it.is_finished());
            self.closing.retain(|it| !it.is_finished());
            let unused = self.retired.extract_if(.., |it| it.tap.is_unused());
            self.closing.extend(unused.map(close_aside));
        }
        std::future::pending().await
    }

    pub(crate) async fn stop(&mut self) {
        let all = std::mem::take(&mut self.listening);
        self.retire(all);
        for task in self.draining.drain(..) {
            let _ = task.await;
        }
    }

    /// Drops the connections that are left, so that their calls too are recorded. The shippers go on.
    pub(crate) fn close(mut self, runtime: Runtime) -> Vec<Shipper> {
        runtime.shutdown_background();
        self.closing.extend(self.retired.into_iter().map(close_aside));
        self.closing.into_iter().for_each(|it| drop(it.join()));
        self.shippers.into_values().collect()
    }
}

/// One blocked log must not use up the others' time.
fn close_aside(recorder: Recorder) -> std::thread::JoinHandle<()> {
    std::thread::spawn(move || recorder.close(Instant::now() + FLUSH_TIME))
}

fn url(address: SocketAddr, server: &Server) -> String {
    format!("http://{address}{}", server.options.upstream.path_for_clients())
}
