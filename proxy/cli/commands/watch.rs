//! `mcpblame watch`: diagnoses the logs as they arrive, and tells of each change once.

mod pages;
mod reader;
mod state;
mod watcher;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use clap::Args;
use mcpblame_analyze::watch::Window;
use mcpblame_record::Selection;
use mcpblame_store::derived_name;
use mcpblame_telemetry::WatchMetrics;
use mcpblame_telemetry::webhook::Webhook;
use mcpblame_transport::http::{Admin, Allowed};
use mcpblame_transport::runtime;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tracing::level_filters::LevelFilter;

use crate::flags::judging::Judging;
use crate::flags::logs::Sources;
use crate::flags::webhook::WebhookFlags;
use crate::logging;
use crate::output::{Format, Status};
use crate::service::{self, Signals};
use crate::settings::{log_dir, values};
use reader::Reader;
use state::{Message, State};
use watcher::Watcher;

const ADMIN: &str = "Serving";

#[derive(Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    sources: Sources,
    /// Only this server. Repeat it for more
    #[arg(long, value_name = "NAME")]
    server: Vec<String>,
    /// How much of the past is kept and compared. It is less where that would be over 300,000 calls
    #[arg(long, value_name = "TIME", default_value = "6h", value_parser = values::positive_duration)]
    window: Duration,
    /// How often to look
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = values::positive_duration)]
    every: Duration,
    #[command(flatten)]
    judging: Judging,
    #[command(flatten)]
    webhook: WebhookFlags,
    /// Where it notes what it has told, so that a restart repeats nothing [default: under watch/ in the log folder]
    #[arg(long, value_name = "FILE", value_parser = values::path)]
    state: Option<PathBuf>,
    /// How to print each message, and what goes to stderr
    #[arg(long, default_value = "text")]
    format: Format,

    /// Serve the page, its JSON, metrics and the gate here. A port alone is on loopback
    #[arg(long, value_name = "ADDR", value_parser = values::address, help_heading = ADMIN)]
    admin: Option<SocketAddr>,
    /// A Host to accept besides addresses and loopback names, or *. Repeat it for more
    #[arg(long, value_name = "HOST", value_delimiter = ',', value_parser = values::host, help_heading = ADMIN)]
    allow_host: Vec<String>,
    /// Ask for this token. Off loopback, errors and tenants are served only with one
    #[arg(long, value_name = "TOKEN", env = "MCPBLAME_ADMIN_TOKEN", hide_env_values = true, help_heading = ADMIN)]
    admin_token: Option<String>,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let (logs, webhook) = (arguments.sources.to_follow()?, arguments.webhook.resolve()?);
    if logs.has_stdin() {
        bail!("watch follows files, folders and buckets, and cannot take stdin");
    }
    let audience = format!(
        "{:?} {:?} {:?}",
        arguments.sources.paths()?,
        arguments.server,
        webhook.as_ref().map(|it| it.1)
    );
    let usual_path = || Some(log_dir()?.join("watch").join(derived_name(&audience) + ".state"));
    let path = arguments
        .state
        .clone()
        .or_else(usual_path)
        .context("there is no home folder: give --state")?;
    let watcher = Arc::new(Watcher {
        window: Window::new(arguments.window).into(),
        state: State::open(path)?.into(),
        latest: None.into(),
        metrics: Default::default(),
        judging: arguments.judging.clone(),
        unread: Default::default(),
    });
    logging::start(LevelFilter::INFO, arguments.format);
    if arguments.admin.is_some_and(|it| !it.ip().is_loopback()) && token(arguments).is_none() {
        tracing::warn!("--admin is off loopback with no --admin-token, so it serves no diagnosis");
    }

    let (runtime, (sender, mut looks)) = (runtime()?, mpsc::channel(1));
    let reader = Reader {
        watcher: watcher.clone(),
        selection: Selection { servers: arguments.server.clone(), ..Selection::default() },
        window: arguments.window,
        every: arguments.every,
        format: arguments.format,
        posts: webhook.is_some(),
    };
    let outcome = runtime.block_on(async {
        let mut signals = Signals::new().context("cannot set up signals")?;
        arguments
            .admin
            .map(|address| service::serve(admin(arguments, &watcher), address))
            .transpose()?;
        std::thread::Builder::new()
            .name("reader".into())
            .spawn(move || reader.follow(&logs, &sender))?;
        let posting = async {
            while looks.recv().await.is_some() {
                if let Some((webhook, _)) = &webhook {
                    post(&watcher, webhook).await;
                }
            }
        };
        tokio::select! {
            () = signals.next() => Ok(Status::Clean),
            () = posting => bail!("a bug in mcpblame has stopped it from reading the logs"),
        }
    });
    runtime.shutdown_background();
    outcome
}

/// A Secret that was made from a file ends in a newline.
fn token(arguments: &Arguments) -> Option<String> {
    arguments.admin_token.as_deref().map(str::trim).filter(|it| !it.is_empty()).map(String::from)
}

fn admin(arguments: &Arguments, watcher: &Arc<Watcher>) -> Admin {
    let (for_metrics, for_pages) = (watcher.clone(), watcher.clone());
    Admin {
        allowed: Allowed { hosts: arguments.allow_host.clone(), origins: Vec::new() },
        leaving: CancellationToken::new(),
        metrics: Arc::new(move || {
            let waiting_messages = for_metrics.state.lock().outbox.len();
            WatchMetrics { waiting_messages, ..for_metrics.metrics.lock().clone() }.page()
        }),
        pages: Some(Arc::new(move |request, access| pages::answer(&for_pages, &request, access))),
        token: token(arguments),
    }
}

/// In order. What the webhook does not take waits for the next look.
async fn post(watcher: &Watcher, webhook: &Webhook) {
    let next = || watcher.state.lock().outbox.front().cloned();
    while let Some(Message { text, details }) = next() {
        let posted = webhook.post(&text, &details).await;
        let was_failing =
            std::mem::replace(&mut watcher.metrics.lock().is_webhook_failing, posted.is_err());
        if let Err(cause) = posted {
            if !was_failing {
                tracing::warn!(
                    "the webhook was not told: {cause}. The message waits, and is tried again"
                );
            }
            return;
        }
        let mut state = watcher.state.lock();
        state.outbox.pop_front();
        state.save_or_warn();
    }
}
