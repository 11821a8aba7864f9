//! `mcpblame ship`: moves a log folder that others write into a bucket.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail};
use clap::Args;
use mcpblame_record::display::pluralize;
use mcpblame_store::{Folder, Monitor, Role, Shipper, ship_once, shown_url};
use mcpblame_telemetry::Metrics;
use mcpblame_transport::runtime;
use serde_json::json;
use tokio_util::sync::CancellationToken;
use tracing::level_filters::LevelFilter;

use crate::logging;
use crate::output::{self, Format, Status};
use crate::service::{self, Signals};
use crate::settings::{LOG_DIR_VARIABLE, values};

const SIDECAR_HEADING: &str = "As a sidecar";

#[derive(Args)]
pub(crate) struct Arguments {
    /// The log folder. What the bucket has taken is deleted from it
    #[arg(value_name = "DIR", env = LOG_DIR_VARIABLE, value_parser = values::path)]
    folder: PathBuf,
    /// s3://BUCKET/PREFIX, gs://BUCKET/PREFIX or az://CONTAINER/PREFIX
    #[arg(
        value_name = "URL",
        env = "MCPBLAME_SHIP",
        hide_env_values = true,
        required_unless_present = "every"
    )]
    url: Option<String>,
    /// How to print the result, or with --every the messages
    #[arg(long, default_value = "text")]
    format: Format,

    /// Look again at this interval, until SIGTERM
    #[arg(long, value_name = "TIME", value_parser = values::positive_duration, help_heading = SIDECAR_HEADING)]
    every: Option<Duration>,
    /// How long to go on trying after SIGTERM
    #[arg(long, value_name = "TIME", default_value = "20s", value_parser = values::duration, help_heading = SIDECAR_HEADING)]
    grace: Duration,
    /// Serve /healthz, /readyz and /metrics here. Calls are counted as they are shipped
    #[arg(long, value_name = "ADDR", requires = "every", value_parser = values::address, help_heading = SIDECAR_HEADING)]
    admin: Option<SocketAddr>,
    /// Builds, and tools, that each server has in metrics. More are counted as (other)
    #[arg(long, value_name = "N", default_value = "200", value_parser = values::count, help_heading = SIDECAR_HEADING)]
    max_label_values: usize,
}

impl Arguments {
    pub(crate) fn stays(&self) -> bool {
        self.every.is_some()
    }
}

pub(crate) fn run(arguments: Arguments) -> anyhow::Result<Status> {
    let Arguments { folder, url, format, every, grace, admin, max_label_values } = arguments;
    // A sidecar that exits keeps its pod from starting, so no URL is warned of as a wrong one is.
    let url = url.unwrap_or_default();
    let folder = Folder { path: folder, file_mode: Folder::OWNER_ONLY };
    let Some(every) = every else { return once(folder, url, format) };
    logging::start(LevelFilter::INFO, format);
    runtime()?.block_on(async {
        let mut signals = Signals::new().context("cannot set up signals")?;
        let (metrics, leaving) = (Metrics::new(max_label_values), CancellationToken::new());
        tracing::info!(logs = %folder.path.display(), url = %shown_url(&url), "shipping");
        let counting = admin.map(|_| metrics.clone() as Arc<dyn Monitor>);
        let shipper = Shipper::start(folder, url, Role::Alone(every), counting)?;
        metrics.add_shipper(&shipper.status);
        if let Some(address) = admin {
            service::start_admin(address, Vec::new(), metrics, leaving.clone())?;
        }
        signals.first_or(&leaving).await;
        service::finish_shipping(vec![shipper], Instant::now() + grace, &mut signals).await;
        Ok(Status::Clean)
    })
}

fn once(folder: Folder, url: String, format: Format) -> anyhow::Result<Status> {
    if !folder.path.is_dir() {
        bail!("{} is not a folder", folder.path.display());
    }
    let shown = shown_url(&url);
    let files = ship_once(folder, url).map_err(|cause| {
        anyhow!("cannot ship to {shown}: {cause}. What was not shipped is still there")
    })?;
    match format {
        Format::Text => output::print(&format!("Shipped {}.\n", pluralize(files, "file")))?,
        Format::Json => output::print_json(&json!({"shipped_files": files}))?,
    }
    Ok(Status::Clean)
}
