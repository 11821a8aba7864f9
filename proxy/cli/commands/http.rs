//! `mcpblame http`: a reverse proxy for one server, or for each in a `--config` file.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use mcpblame_observe::memory::MEMORY;
use mcpblame_telemetry::Metrics;
use mcpblame_transport::runtime;
use tokio_util::sync::CancellationToken;
use tracing::level_filters::LevelFilter;

use crate::logging;
use crate::output::{Format, Status};
use crate::proxies::Running;
use crate::service::{self, Hangups, Signals};
use crate::settings::proxy::{Arguments, Server};
use crate::settings::{ConfigFile, Invocation, Layer};

const SHIPPING_TIME: Duration = Duration::from_secs(4);
const FIXED_KEYS: &str = "admin, max_label_values, stop_delay, log_level, stderr_format and ship";

/// The values of those keys.
type Fixed = (Option<SocketAddr>, usize, Duration, Option<LevelFilter>, Format, BTreeSet<String>);

/// All that the command line and the file say.
struct Settings {
    servers: Vec<Server>,
    /// Also holds what is for the whole process.
    first: Arguments,
    memory_limit: usize,
}

impl Settings {
    fn resolve(mut all: Vec<Arguments>) -> anyhow::Result<Self> {
        let servers = all.iter().map(Arguments::resolve).collect::<anyhow::Result<Vec<_>>>()?;
        check_ports(&servers)?;
        check_spools(&servers)?;
        let memory_limit =
            all.iter().map(|it| it.recording.memory_limit()).max().unwrap_or_default();
        Ok(Self { servers, first: all.swap_remove(0), memory_limit })
    }

    /// With the trust store, so that a bad one is found while the old one can still stay.
    fn read_again(invocation: &Invocation) -> anyhow::Result<Self> {
        let (arguments, _) = invocation.over::<Arguments>("http", &Layer::new())?;
        let settings = Self::resolve(for_each_server(arguments, invocation)?)?;
        for server in settings.servers.iter().filter(|it| it.options.upstream.is_tls()) {
            server.options.tls.read_trust_store().map_err(anyhow::Error::msg)?;
        }
        Ok(settings)
    }

    fn fixed(&self) -> Fixed {
        let Arguments { admin, max_label_values, stop_delay, recording, .. } = &self.first;
        let buckets: BTreeSet<_> =
            self.servers.iter().filter_map(|it| it.outputs.ship.clone()).collect();
        (
            *admin,
            *max_label_values,
            *stop_delay,
            recording.log_level,
            recording.stderr_format,
            buckets,
        )
    }
}

async fn reload(running: &mut Running, invocation: &Invocation) -> anyhow::Result<Fixed> {
    let invocation = invocation.clone();
    let settings = tokio::task::spawn_blocking(move || Settings::read_again(&invocation)).await??;
    let fixed = settings.fixed();
    running.apply(settings.servers)?;
    MEMORY.set_limit(settings.memory_limit);
    Ok(fixed)
}

pub(crate) fn run(arguments: Arguments, invocation: &Invocation) -> anyhow::Result<Status> {
    let all = for_each_server(arguments, invocation)?;
    let recording = &all[0].recording;
    logging::start(recording.log_level.unwrap_or(LevelFilter::INFO), recording.stderr_format);
    let settings = Settings::resolve(all)?;
    let (fixed, Settings { servers, first, memory_limit }) = (settings.fixed(), settings);
    MEMORY.set_limit(memory_limit);

    let leaving = CancellationToken::new();
    let metrics = first.admin.map(|_| Metrics::new(first.max_label_values));
    let hosts = servers.iter().flat_map(|it| it.options.allowed.hosts.clone()).collect();

    let forwarding = runtime()?;
    let (running, grace_ends) = forwarding.block_on(async {
        let mut signals = Signals::new().context("cannot set up signals")?;
        let mut hangups = Hangups::new().context("cannot set up signals")?;
        let mut running = Running::start(servers, metrics.clone())?;
        if let Some((address, metrics)) = first.admin.zip(metrics) {
            service::start_admin(address, hosts, metrics, leaving.clone())?;
        }
        loop {
            tokio::select! {
                () = signals.first_or(&leaving) => break,
                () = running.tidy() => {}
                () = hangups.next() => match reload(&mut running, invocation).await {
                    Ok(new) if new == fixed => tracing::info!("reloaded the settings"),
                    Ok(_) => tracing::warn!("reloaded the settings, but {FIXED_KEYS} change only with a restart"),
                    Err(error) => tracing::error!("the old settings stay: {error:#}"),
                },
            }
        }
        tracing::info!("stopping once the calls in flight are over");
        let hurry = running.hurry.clone();
        tokio::spawn(async move {
            signals.second().await;
            hurry.cancel();
        });
        running.hurry.run_until_cancelled(tokio::time::sleep(first.stop_delay)).await;
        let grace_ends = Instant::now() + running.grace();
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
        if let Some(other) = servers
            .iter()
            .find(|other| shares(other, server) && other.outputs.ship != server.outputs.ship)
        {
            let [one, other] = [server, other].map(|it| &it.config.server);
            bail!("{one} and {other} share a log folder, so they must have the same `ship`");
        }
    }
    Ok(())
}
