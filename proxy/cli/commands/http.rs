//! `mcpblame http`: a reverse proxy for one server, or for each in a `--config` file.

mod arguments;

use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use mcpblame_store::Destination;
use mcpblame_transport::http::Proxy;
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::Status;
use crate::diagnostics::{self, LogLevel};
use crate::recorder::Recorder;
use crate::settings::{ConfigFile, Invocation};
pub(crate) use arguments::{Arguments, Server, check_setting};

const FLUSH_TIME: Duration = Duration::from_secs(5);

pub(crate) fn run(arguments: Arguments, invocation: &Invocation) -> anyhow::Result<Status> {
    let all = for_each_server(arguments, invocation)?;
    let recording = &all[0].recording;
    diagnostics::start(recording.log_level.unwrap_or(LogLevel::Info), recording.stderr_format);
    let servers = all.iter().map(Arguments::resolve).collect::<anyhow::Result<Vec<_>>>()?;
    check_ports(&servers)?;

    let runtime = runtime()?;
    let running = runtime.block_on(async {
        let mut signals = Signals::new().context("cannot set up signals")?;
        let mut running = Running::start(servers)?;
        signals.next().await;
        tracing::info!("stopping once the calls in flight are over");
        let hurry = running.hurry.clone();
        tokio::spawn(async move {
            signals.next().await;
            hurry.cancel();
        });
        running.stop().await;
        anyhow::Ok(running)
    })?;
    running.close(runtime);
    Ok(Status::Clean)
}

pub(crate) fn runtime() -> anyhow::Result<Runtime> {
    // Forwarding is a few system calls a request. A second thread would add more than it shares.
    Builder::new_current_thread().enable_all().build().context("cannot start the runtime")
}

fn for_each_server(
    arguments: Arguments,
    invocation: &Invocation,
) -> anyhow::Result<Vec<Arguments>> {
    let Some(path) = &arguments.recording.config else { return Ok(vec![arguments]) };
    let file = ConfigFile::read(path)?;
    let names = file.servers.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", ");
    let layers: Vec<_> = match &arguments.recording.server {
        _ if file.servers.is_empty() => vec![&file.top],
        Some(wanted) => {
            file.servers.iter().filter(|(name, _)| name == wanted).map(|it| &it.1).collect()
        }
        None => file.servers.iter().map(|(_, layer)| layer).collect(),
    };
    if layers.is_empty() {
        bail!("{} has no such server. It has: {names}", path.display());
    }
    if layers.len() > 1 && arguments.names_one_server() {
        bail!("--upstream and --listen are for one server: choose it with --server, from: {names}");
    }
    let layered = layers.into_iter().map(|layer| {
        let (mut arguments, labels) = invocation.over::<Arguments>("http", layer)?;
        arguments.recording.label.splice(..0, labels);
        Ok(arguments)
    });
    layered.collect()
}

fn check_ports(servers: &[Server]) -> anyhow::Result<()> {
    for (index, server) in
        servers.iter().enumerate().filter(|(_, server)| server.listen.port() != 0)
    {
        let (name, upstream) = (&server.config.server, &server.options.upstream);
        if let Some(other) = servers[..index].iter().find(|other| other.listen == server.listen) {
            bail!(
                "{} and {name} both listen on {}: give each its own `listen`",
                other.config.server,
                server.listen
            );
        }
        let is_own_address = server.listen.ip().is_unspecified()
            || upstream.host() == "localhost"
            || upstream.host().trim_matches(['[', ']']).parse() == Ok(server.listen.ip());
        if upstream.is_loopback() && is_own_address && upstream.port() == server.listen.port() {
            bail!(
                "{name} would forward to itself on port {}: give --listen another port",
                upstream.port()
            );
        }
    }
    Ok(())
}

/// Proxies that are listening.
pub(crate) struct Running {
    pub(crate) urls: Vec<String>,
    recorders: Vec<Recorder>,
    tasks: JoinSet<()>,
    stop: CancellationToken,
    hurry: CancellationToken,
}

impl Running {
    /// Call it inside the runtime. If one port is taken, nothing is served.
    pub(crate) fn start(servers: Vec<Server>) -> anyhow::Result<Self> {
        let bind = |server: &Server| {
            let proxy = Proxy::bind(server.listen, server.options.clone());
            proxy.with_context(|| {
                format!("{} cannot listen on {}", server.config.server, server.listen)
            })
        };
        let proxies = servers.iter().map(bind).collect::<anyhow::Result<Vec<_>>>()?;
        let (urls, recorders, tasks, stop, hurry) = Default::default();
        let mut running = Self { urls, recorders, tasks, stop, hurry };
        for (proxy, Server { config, destination, queue_bytes, .. }) in
            proxies.into_iter().zip(servers)
        {
            let (server, url) = (config.server.clone(), proxy.url()?);
            let logs = destination.as_ref().map_or("nowhere".into(), Destination::to_string);
            let recorder = Recorder::start(config, destination, queue_bytes)?;
            running.tasks.spawn(proxy.serve(
                recorder.tap.clone(),
                running.stop.clone(),
                running.hurry.clone(),
            ));
            tracing::info!(%server, %url, %logs, "listening");
            running.urls.push(url);
            running.recorders.push(recorder);
        }
        Ok(running)
    }

    pub(crate) async fn stop(&mut self) {
        self.stop.cancel();
        while self.tasks.join_next().await.is_some() {}
    }

    /// Drops the connections that are left, so that their calls too are recorded.
    pub(crate) fn close(self, runtime: Runtime) {
        runtime.shutdown_background();
        let deadline = Instant::now() + FLUSH_TIME;
        // Side by side: one blocked log must not use up the others' time.
        std::thread::scope(|scope| {
            for recorder in self.recorders {
                scope.spawn(move || recorder.close(deadline));
            }
        });
    }
}

#[cfg(unix)]
pub(crate) struct Signals([tokio::signal::unix::Signal; 3]);

#[cfg(unix)]
impl Signals {
    pub(crate) fn new() -> std::io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        // With a handler, a log that outgrows `ulimit -f` is an error and not our death.
        let too_large = signal(SignalKind::from_raw(nix::libc::SIGXFSZ))?;
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?, too_large]))
    }

    pub(crate) async fn next(&mut self) {
        let [terminate, interrupt, _] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}

#[cfg(not(unix))]
pub(crate) struct Signals;

#[cfg(not(unix))]
impl Signals {
    pub(crate) fn new() -> std::io::Result<Self> {
        Ok(Self)
    }

    pub(crate) async fn next(&mut self) {
        let _ = tokio::signal::ctrl_c().await;
    }
}
