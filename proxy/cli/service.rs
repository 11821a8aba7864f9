//! What the commands that run until they are told to stop have in common.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::Context;
use mcpblame_record::display::pluralize;
use mcpblame_store::Shipper;
use mcpblame_telemetry::Metrics;
use mcpblame_transport::http::{Admin, Allowed};
use mcpblame_transport::runtime;
#[cfg(windows)]
use tokio::signal::windows;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

pub(crate) fn start_admin(
    address: SocketAddr,
    hosts: Vec<String>,
    metrics: Arc<Metrics>,
    leaving: CancellationToken,
) -> anyhow::Result<()> {
    let allowed = Allowed { hosts, origins: Vec::new() };
    let metrics = Arc::new(move || metrics.page());
    serve(Admin { allowed, leaving, metrics, pages: None, token: None }, address).map(drop)
}

pub(crate) fn serve(admin: Admin, address: SocketAddr) -> anyhow::Result<SocketAddr> {
    let bound =
        admin.start(address).with_context(|| format!("--admin cannot listen on {address}"))?;
    tracing::info!(admin = %format!("http://{bound}/metrics"), "serving probes and metrics");
    Ok(bound)
}

/// Until all is shipped, the deadline, or a second signal.
pub(crate) async fn finish_shipping(
    shippers: Vec<Shipper>,
    deadline: Instant,
    signals: &mut Signals,
) {
    let closing = shippers.into_iter().map(|shipper| {
        let (sender, closed) = oneshot::channel();
        std::thread::spawn(move || {
            shipper.close(deadline);
            sender.send(shipper.status.stats().backlog_files)
        });
        closed
    });
    let mut left = 0;
    for closed in closing.collect::<Vec<_>>() {
        tokio::select! {
            files = closed => left += files.unwrap_or(0),
            () = signals.second() => return,
        }
    }
    if left > 0 {
        let files = pluralize(left, "file");
        tracing::warn!(
            "{files} not shipped. The next start on this folder ships them, and so does `mcpblame ship`"
        );
    }
}

/// The kernel sends process 1 only the signals that it handles, so in a container a command that
/// handles none could not be stopped.
pub(crate) fn end_on_signal_as_process_one() {
    const TERMINATED: i32 = 128 + 15;
    if std::process::id() == 1 {
        std::thread::spawn(|| -> anyhow::Result<()> {
            runtime()?.block_on(async {
                Signals::new()?.next().await;
                std::process::exit(TERMINATED)
            })
        });
    }
}

/// Over all runtimes. After `drain`, the kubelet's SIGTERM is still the first, and hurries nothing.
static FIRST_SIGNAL: OnceLock<Instant> = OnceLock::new();
/// A terminal sends Ctrl-C to a whole group, and a launcher in it such as `npx` passes its own on.
const ECHO_TIME: Duration = Duration::from_millis(300);

impl Signals {
    pub(crate) async fn first_or(&mut self, leaving: &CancellationToken) {
        if leaving.run_until_cancelled(self.next()).await.is_some() {
            FIRST_SIGNAL.get_or_init(Instant::now);
        }
        leaving.cancel();
    }

    /// For a command that has processes to end when its terminal goes.
    pub(crate) async fn next_or_hangup(&mut self) {
        let Ok(mut hangups) = Hangups::new() else { return self.next().await };
        tokio::select! {
            () = self.next() => {}
            () = hangups.next() => {}
        }
    }

    pub(crate) async fn second(&mut self) {
        loop {
            self.next().await;
            if FIRST_SIGNAL.get_or_init(Instant::now).elapsed() > ECHO_TIME {
                return;
            }
        }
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

#[cfg(unix)]
pub(crate) struct Hangups(tokio::signal::unix::Signal);

#[cfg(unix)]
impl Hangups {
    pub(crate) fn new() -> std::io::Result<Self> {
        tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup()).map(Self)
    }

    pub(crate) async fn next(&mut self) {
        self.0.recv().await;
    }
}

#[cfg(windows)]
pub(crate) struct Signals(
    windows::CtrlC,
    windows::CtrlBreak,
    windows::CtrlClose,
    windows::CtrlShutdown,
);

#[cfg(windows)]
impl Signals {
    pub(crate) fn new() -> std::io::Result<Self> {
        Ok(Self(
            windows::ctrl_c()?,
            windows::ctrl_break()?,
            windows::ctrl_close()?,
            windows::ctrl_shutdown()?,
        ))
    }

    pub(crate) async fn next(&mut self) {
        tokio::select! {
            _ = self.0.recv() => {}
            _ = self.1.recv() => {}
            _ = self.2.recv() => {}
            _ = self.3.recv() => {}
        }
    }
}

#[cfg(not(unix))]
pub(crate) struct Hangups;

#[cfg(not(unix))]
impl Hangups {
    pub(crate) fn new() -> std::io::Result<Self> {
        Ok(Self)
    }

    pub(crate) async fn next(&mut self) {
        std::future::pending().await
    }
}
