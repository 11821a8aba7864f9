//! What `gate` and `watch` are told of how to judge.

use std::time::Duration;

use clap::Args;
use mcpblame_analyze::coverage::Reading;
use mcpblame_analyze::{Expected, Margin, Options};

use crate::settings::values;

#[derive(Args, Clone)]
pub(crate) struct Judging {
    /// A canary is no worse if its rates are under 1.5 times the others', plus this many percentage points
    #[arg(long, value_name = "POINTS", default_value = "2", value_parser = values::points)]
    margin: f64,
    /// A canary is no worse if its calls take less than this many times as long as the others'
    #[arg(long, value_name = "FACTOR", default_value = "1.5", value_parser = values::factor)]
    latency_margin: f64,
    /// With no call for this long, a server or a replica is `unknown`, and a canary does not pass
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = values::positive_duration)]
    pub(crate) stale_after: Duration,
    /// An error that is no trouble: a part of its text, its class or its code. Repeat it for more
    #[arg(long, value_name = "[TOOL=]TEXT", allow_hyphen_values = true)]
    expect: Vec<Expected>,
}

impl Judging {
    pub(crate) fn margin(&self) -> Margin {
        Margin { points: 100.0 * self.margin, latency: self.latency_margin, ..Margin::default() }
    }

    pub(crate) fn options(&self, reading: Reading) -> Options {
        let reading = Reading { stale_after: self.stale_after, expects_traffic: true, ..reading };
        Options { expected: self.expect.clone(), reading, ..Options::default() }
    }
}
