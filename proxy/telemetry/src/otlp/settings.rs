//! The standard `OTEL_*` variables. As their specification asks, a value that makes no sense is
//! warned of and gives way to the default.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

use mcpblame_observe::Masked;
use mcpblame_record::Record;
use mcpblame_store::remote::variable;
use percent_encoding::percent_decode_str;

use super::span;

const DEFAULT_ENDPOINT: &str = "http://localhost:4318";

pub(super) struct Settings {
    pub(super) url: String,
    pub(super) resource: BTreeMap<String, String>,
    pub(super) sampler: Sampler,
    pub(super) timeout: Duration,
    pub(super) delay: Duration,
    pub(super) queued_spans: usize,
    pub(super) batch_spans: usize,
}

impl Settings {
    pub(super) fn read(given: Option<&str>, origin: &Record) -> Option<Self> {
        let under = |base: &str| match base.trim_end_matches('/') {
            whole if whole.ends_with("/v1/traces") => whole.to_owned(),
            base => format!("{base}/v1/traces"),
        };
        let exporters = variable("OTEL_TRACES_EXPORTER").map(|it| it.to_lowercase());
        let names_us = exporters.map(|list| list.split(',').any(|it| it.trim() == "otlp"));
        let is_disabled =
            variable("OTEL_SDK_DISABLED").is_some_and(|it| it.eq_ignore_ascii_case("true"));
        let url = match given {
            Some("off") => return None,
            Some(base) => under(base),
            None if is_disabled || names_us == Some(false) => return None,
            None => variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
                .or_else(|| variable("OTEL_EXPORTER_OTLP_ENDPOINT").map(|it| under(&it)))
                .or_else(|| names_us.map(|_| under(DEFAULT_ENDPOINT)))?,
        };

        let mut resource = BTreeMap::from([("service.name".to_owned(), "mcpblame".to_owned())]);
        resource.extend(
            origin
                .instance
                .iter()
                .map(|instance| ("service.instance.id".into(), instance.to_string())),
        );
        resource.extend(pairs("OTEL_RESOURCE_ATTRIBUTES"));
        resource.extend(variable("OTEL_SERVICE_NAME").map(|name| ("service.name".into(), name)));
        let queued_spans = number("OTEL_BSP_MAX_QUEUE_SIZE", 2048).max(1);
        let timeout = Some(number(&exporter_variable("TIMEOUT"), 10_000)).filter(|&it| it > 0);
        Some(Self {
            url,
            resource,
            sampler: Sampler::read(),
            timeout: Duration::from_millis(timeout.unwrap_or(u32::MAX).into()),
            delay: Duration::from_millis(number("OTEL_BSP_SCHEDULE_DELAY", 5000)),
            queued_spans,
            batch_spans: number("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 512).clamp(1, queued_spans),
        })
    }
}

/// The name of the variable that holds an exporter's setting: the one for traces, if that is set.
pub(super) fn exporter_variable(setting: &str) -> String {
    let own = format!("OTEL_EXPORTER_OTLP_TRACES_{setting}");
    if variable(&own).is_some() { own } else { format!("OTEL_EXPORTER_OTLP_{setting}") }
}

/// `key=value,key=value`, percent-encoded.
pub(super) fn pairs(name: &str) -> Vec<(String, String)> {
    let decode = |text: &str| percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
    let list = variable(name).unwrap_or_default();
    let pairs = list.split(',').filter(|it| !it.trim().is_empty()).filter_map(|pair| {
        let pair = pair.split_once('=').map(|(key, value)| (decode(key), decode(value)));
        if pair.is_none() {
            tracing::warn!("{name} has a part that is not KEY=VALUE, which is left out");
        }
        pair
    });
    pairs.collect()
}

fn number<T: FromStr>(name: &str, default: T) -> T {
    let Some(text) = variable(name) else { return default };
    text.parse().unwrap_or_else(|_| {
        tracing::warn!("{name} is not a number, so its default holds");
        default
    })
}

pub(super) struct Sampler {
    follows_parent: bool,
    share: f64,
}

impl Sampler {
    fn read() -> Self {
        let name = variable("OTEL_TRACES_SAMPLER")
            .unwrap_or("parentbased_always_on".into())
            .to_lowercase();
        let share = match name.trim_start_matches("parentbased_") {
            "always_on" => 1.0,
            "always_off" => 0.0,
            "traceidratio" => number("OTEL_TRACES_SAMPLER_ARG", 1.0),
            _ => {
                tracing::warn!("OTEL_TRACES_SAMPLER {name} is not known, so its default holds");
                return Self { follows_parent: true, share: 1.0 };
            }
        };
        Self { follows_parent: name.starts_with("parentbased_"), share }
    }

    pub(super) fn keeps(&self, call: &Masked) -> bool {
        match call.trace() {
            Some(trace) if self.follows_parent => trace.parent.is_sampled,
            _ if self.share >= 1.0 => true,
            // The right half of a trace id is the part that is random.
            _ => {
                ((u128::from_be_bytes(span::ids(call).0) as u64) as f64)
                    < self.share * u64::MAX as f64
            }
        }
    }
}
