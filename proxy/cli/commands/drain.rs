//! `mcpblame drain`: a preStop hook. A native sidecar gets SIGTERM only after its server has gone,
//! which is too late to send the clients elsewhere.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use clap::Args;
use mcpblame_transport::http::HttpClient;
use mcpblame_transport::runtime;
use tokio::time::timeout;

use crate::output::Status;
use crate::settings::values;

const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Args)]
pub(crate) struct Arguments {
    /// The proxy's --admin port, on loopback
    #[arg(value_name = "ADDR", value_parser = values::address)]
    admin: SocketAddr,
}

pub(crate) fn run(Arguments { admin }: &Arguments) -> anyhow::Result<Status> {
    let client = HttpClient::new(format!("http://{admin}").parse()?).map_err(|it| anyhow!(it))?;
    let answer = runtime()?
        .block_on(async { timeout(TIMEOUT, client.post_json("/drain", "{}".into())).await });
    let status = answer
        .with_context(|| format!("{admin} did not answer"))?
        .map_err(|it| anyhow!(it))?
        .status()
        .as_u16();
    ensure!(status == 200, "{admin} answered {status}: name a proxy's --admin port, on loopback");
    Ok(Status::Clean)
}
