//! `mcpblame http`: a reverse proxy for one server, or for each in a `--config` file.

mod arguments;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use mcpblame_store::{Destination, Metrics, Role, Shipper, Watchers};
use mcpblame_transport::http::Proxy;
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::Status;
use crate::diagnostics::{self, LogLevel};
use crate::recorder::{Observed, Recorder};
use crate::service::{self, Signals};
use crate::settings::{ConfigFile, Invocation};
pub(crate) use arguments::{Arguments, Server, check_setting};

const FLUSH_TIME: Duration = Duration::from_secs(5);
const SHIPPING_TIME: Duration = Duration::from_secs(4);

pub(crate) fn run(arguments: Arguments, invocation: &Invocation) -> anyhow::Result<Status> {
    let all = for_each_server(arguments, invocation)?;
    let recording = &all[0].recording;
    diagnostics::start(recording.log_level.unwrap_or(LogLevel::Info), recording.stderr_format);
    let servers = all.iter().map(Arguments::resolve).collect::<anyhow::Result<Vec<_>>>()?;
    check_ports(&servers)?;
    check_spools(&servers)?;

    let (first, leaving) = (&all[0], CancellationToken::new());
    let metrics = first.admin.map(|_| Metrics::new(first.max_label_values));
    let hosts = servers.iter().flat_map(|it| it.options.allowed.hosts.clone()).collect();
    let grace = servers.iter().map(|it| it.options.grace).max().unwrap_or_default();

    let forwarding = runtime()?;
    let (running, grace_ends) = forwarding.block_on(async {
        let mut signals = Signals::new().context("cannot set up signals")?;
        let mut running = Running::start(servers, metrics.as_ref())?;
        if let Some((address, metrics)) = first.admin.zip(metrics) {
            service::start_admin(address, hosts, metrics, leaving.clone())?;
        }
        signals.first_or(&leaving).await;
        tracing::info!("stopping once the calls in flight are over");
        let hurry = running.hurry.clone();
        tokio::spawn(async move {
            signals.second().await;
            hurry.cancel();
        });
        running.hurry.run_until_cancelled(tokio::time::sleep(first.stop_delay)).await;
        let grace_ends = Instant::now() + grace;
        running.stop().await;
        let is_hurried = running.hurry.is_cancelled();
        anyhow::Ok((running, if is_hurried { Instant::now() } else { grace_ends }))
    })?;
    let shippers = running.close(forwarding);
    // What the calls have left of the grace period is for a bucket that is slow or down.
    let deadline = grace_ends.max(Instant::now() + SHIPPING_TIME);
    runtime()?.block_on(async {
        service::finish_shipping(shippers, deadline, &mut Signals::new()?).await;
        Ok(Status::Clean)
    })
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

fn check_spools(servers: &[Server]) -> anyhow::Result<()> {
    let shares = |a: &Server, b: &Server| {
        a.outputs.folder().is_some() && a.outputs.folder() == b.outputs.folder()
    };
    for server in servers {
        if let Some(other) =
            servers.iter().find(|it| shares(it, server) && it.outputs.ship != server.outputs.ship)
        {
            let [one, other] = [server, other].map(|it| &it.config.server);
            bail!("{one} and {other} share a log folder, so they must have the same `ship`");
        }
    }
    Ok(())
}

/// Proxies that are listening.
pub(crate) struct Running {
    pub(crate) urls: Vec<String>,
    recorders: Vec<Recorder>,
    shippers: BTreeMap<PathBuf, Shipper>,
    tasks: JoinSet<()>,
    stop: CancellationToken,
    hurry: CancellationToken,
}

impl Running {
    /// Call it inside the runtime. If one port is taken, nothing is served.
    pub(crate) fn start(servers: Vec<Server>, metrics: Option<&Metrics>) -> anyhow::Result<Self> {
        let bind = |server: &Server| {
            let proxy = Proxy::bind(server.listen, server.options.clone());
            proxy.with_context(|| {
                format!("{} cannot listen on {}", server.config.server, server.listen)
            })
        };
        let proxies = servers.iter().map(bind).collect::<anyhow::Result<Vec<_>>>()?;
        let (urls, recorders, shippers, tasks, stop, hurry) = Default::default();
        let mut running = Self { urls, recorders, shippers, tasks, stop, hurry };
        for (proxy, Server { config, outputs, options, .. }) in proxies.into_iter().zip(servers) {
            let (server, url) = (config.server.clone(), proxy.url()?);
            let logs =
                outputs.destination.as_ref().map_or("nowhere".into(), Destination::to_string);
            let folder = outputs.folder().map(|it| it.path.clone()).unwrap_or_default();
            if !running.shippers.contains_key(&folder) {
                let shipper = outputs.start_shipper(Role::Proxy, metrics)?;
                running.shippers.extend(shipper.map(|it| (folder.clone(), it)));
            }
            let shipper = running.shippers.get(&folder).map(|it| it.nudge.clone());
            let address = (options.upstream.host().to_owned(), options.upstream.port());
            let watchers = Watchers { metrics: metrics.cloned(), shipper };
            let recorder = Recorder::start(config, outputs, watchers, Observed::Upstream(address))?;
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

    /// Drops the connections that are left, so that their calls too are recorded. The shippers go on.
    pub(crate) fn close(self, runtime: Runtime) -> Vec<Shipper> {
        runtime.shutdown_background();
        let deadline = Instant::now() + FLUSH_TIME;
        // Side by side: one blocked log must not use up the others' time.
        std::thread::scope(|scope| {
            for recorder in self.recorders {
                scope.spawn(move || recorder.close(deadline));
            }
        });
        self.shippers.into_values().collect()
    }
}
