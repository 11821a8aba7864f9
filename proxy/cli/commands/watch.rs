//! `mcpblame watch`: diagnoses the logs as they arrive, and tells of each change once.

mod messages;
mod outbox;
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
use mcpblame_store::{derived_name, key};
use mcpblame_telemetry::WatchMetrics;
use mcpblame_transport::http::{Admin, Allowed};
use mcpblame_transport::runtime;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tracing::level_filters::LevelFilter;
use url::Url;

use crate::flags::judging::Judging;
use crate::flags::logs::Sources;
use crate::flags::webhook::WebhookFlags;
use crate::logging;
use crate::output::{Format, Status};
use crate::service::{self, Signals};
use crate::settings::{log_dir, values};
use messages::Composer;
use reader::Reader;
use state::WatchState;
use watcher::Watcher;

const ADMIN: &str = "Serving";

#[derive(Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    sources: Sources,
    /// Only this server. Repeat it for more
    #[arg(long, value_name = "NAME")]
    server: Vec<String>,
    /// How much of the past is told of. The week before that shows what is usual
    #[arg(long, value_name = "TIME", default_value = "6h", value_parser = values::positive_duration)]
    window: Duration,
    /// How often to look
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = values::positive_duration)]
    every: Duration,
    /// How long trouble must stay away for its incident to end
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = values::duration)]
    end_after: Duration,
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
    /// Where people reach that port, for the link in each message [default: the address of --admin]
    #[arg(long, value_name = "URL", env = "MCPBLAME_PAGE_URL", value_parser = page_url, help_heading = ADMIN)]
    page_url: Option<Url>,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let (logs, webhook) = (arguments.sources.to_follow()?, arguments.webhook.resolve()?);
    if logs.has_stdin() {
        bail!("watch follows files, folders and buckets, and cannot take stdin");
    }
    let audience = format!(
        "{} {} {}",
        key::list(arguments.sources.paths()?.iter().map(|path| path.display())),
        key::list(&arguments.server),
        key::optional(webhook.as_ref().map(|(_, url)| url))
    );
    let usual_path = || Some(log_dir()?.join("watch").join(derived_name(&audience) + ".state"));
    let path = arguments
        .state
        .clone()
        .or_else(usual_path)
        .context("there is no home folder: give --state")?;
    logging::start(LevelFilter::INFO, arguments.format);
    let watcher = Arc::new(Watcher {
        window: Window::new(arguments.window).into(),
        state: WatchState::open(path.clone())?.into(),
        latest: None.into(),
        metrics: Default::default(),
        judging: arguments.judging.clone(),
        end_after: arguments.end_after,
        has_buckets: logs.has_buckets(),
        shortfall: Default::default(),
        logs: arguments.sources.as_arguments()?,
    });
    if arguments.admin.is_some_and(|it| !it.ip().is_loopback()) && token(arguments).is_none() {
        tracing::warn!("--admin is off loopback with no --admin-token, so it serves no diagnosis");
    }

    let (runtime, (sender, looks)) = (runtime()?, mpsc::channel(1));
    let outcome = runtime.block_on(async {
        let mut signals = Signals::new().context("cannot set up signals")?;
        let serve = |address| service::serve(admin(arguments, &watcher), address);
        let bound = arguments.admin.map(serve).transpose()?;
        let reader = Reader {
            watcher: watcher.clone(),
            selection: Selection { servers: arguments.server.clone(), ..Selection::default() },
            window: arguments.window,
            every: arguments.every,
            format: arguments.format,
            past_path: logs.has_buckets().then(|| state::beside(&path, "past")),
            composer: Composer {
                service: webhook.as_ref().map(|(webhook, _)| webhook.service),
                page: arguments.page_url.clone().or(bound.and_then(|it| own_url(arguments, it))),
                logs: watcher.logs.clone(),
            },
        };
        std::thread::Builder::new()
            .name("reader".into())
            .spawn(move || reader.follow(&logs, &sender))?;
        let posting =
            outbox::deliver(&watcher, webhook.as_ref().map(|(webhook, _)| webhook), looks);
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

fn page_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    let url = url.ok_or("expected a URL that starts with http:// or https://")?;
    let is_bare = url.query().is_none() && url.password().is_none();
    is_bare.then_some(url).ok_or("it goes into every message, so it must hold no token or password")
}

/// On all interfaces, it has only the names that it was given.
fn own_url(arguments: &Arguments, bound: SocketAddr) -> Option<Url> {
    let name = arguments.allow_host.iter().rfind(|name| *name != "*");
    let place = match bound.ip().is_unspecified() {
        true => format!("{}:{}", name?, bound.port()),
        false => bound.to_string(),
    };
    Url::parse(&format!("http://{place}/")).ok()
}
