//! What a diagnosis is told, beside the records.

use std::str::FromStr;

use mcpblame_record::Suggestions;
use serde::Serialize;

use crate::coverage::Reading;
use crate::priors::{LATENCY_MARGINS, RELATIVE_MARGIN};

#[derive(Clone, Default)]
pub struct Options {
    pub expected: Vec<Expected>,
    pub reading: Reading,
    /// They take a pass through all the calls.
    pub leaves_out_charts: bool,
    pub suggest: Suggestions,
}

/// How much worse a canary may be, and still pass.
#[derive(Clone, Copy, Serialize)]
pub struct Margin {
    /// A rate may be `factor` times the others', and `points` more.
    pub factor: f64,
    pub points: f64,
    /// Calls may take this many times as long.
    pub latency: f64,
}

impl Default for Margin {
    fn default() -> Self {
        Self { factor: RELATIVE_MARGIN, points: 2.0, latency: LATENCY_MARGINS[0].0.into() }
    }
}

/// Errors that are no trouble, as `[TOOL=]TEXT`.
#[derive(Clone, Debug)]
pub struct Expected {
    whole: String,
}

impl FromStr for Expected {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim() {
            "" | "=" => Err(
                "give a part of the error's text, its class or its code; or TOOL= for all of a tool's",
            ),
            text => Ok(Self { whole: text.to_lowercase() }),
        }
    }
}

impl Expected {
    /// An error's own text may hold a `=`, so what stands before one is a tool only if it is this one.
    pub(crate) fn covers(
        &self,
        tool: Option<&str>,
        [message, class, code]: [Option<&str>; 3],
    ) -> bool {
        let of_tool = self
            .whole
            .split_once('=')
            .filter(|(named, _)| tool.is_some_and(|tool| tool.to_lowercase() == *named));
        let text = of_tool.map_or(&*self.whole, |it| it.1);
        message.unwrap_or_default().to_lowercase().contains(text)
            || [class, code].contains(&Some(text))
    }
}
