//! One request to the collector, and what its answer means.

use std::io::Write;
use std::time::Duration;

use bytes::Bytes;
use flate2::write::GzEncoder;
use mcpblame_store::remote::{self, variable};
use mcpblame_transport::http::Upstream;
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use opentelemetry_proto::tonic::common::v1::InstrumentationScope;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span};
use prost::Message;
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Certificate, Client, Identity, Url};
use tokio::runtime::Runtime;

use super::settings::{Settings, exporter_variable, pairs};
use super::span::attribute;

const MAX_ANSWER_BYTES: usize = 64 << 10;
const MAX_RETRY_SECONDS: u64 = 60;

pub(super) struct Collector {
    client: Client,
    runtime: Runtime,
    url: Url,
    resource: Resource,
    is_json: bool,
    compresses: bool,
}

pub(super) struct Refusal {
    pub(super) cause: String,
    /// The least pause, if another try may succeed.
    pub(super) retry_after: Option<Duration>,
    /// If it took the others.
    pub(super) rejected: Option<u64>,
}

impl Collector {
    pub(super) fn new(settings: &Settings) -> Result<Self, String> {
        let runtime = remote::runtime().map_err(|error| error.to_string())?;
        let url =
            Url::parse(&settings.url).ok().filter(|it| ["http", "https"].contains(&it.scheme()));
        let url = url
            .ok_or("the collector's endpoint is not a URL that starts with http:// or https://")?;
        let name = exporter_variable("PROTOCOL");
        let (is_json, content_type) = match variable(&name).map(|it| it.to_lowercase()).as_deref() {
            None | Some("http/protobuf") => (false, "application/x-protobuf"),
            Some("http/json") => (true, "application/json"),
            Some(other) => {
                return Err(format!(
                    "{name} is {other}: use http/protobuf or http/json, usually on port 4318"
                ));
            }
        };
        let compresses = variable(&exporter_variable("COMPRESSION"))
            .is_some_and(|it| it.eq_ignore_ascii_case("gzip"));
        let mut headers = headers()?;
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
        headers.extend(
            compresses.then_some((header::CONTENT_ENCODING, HeaderValue::from_static("gzip"))),
        );
        let client = client(settings, &url, headers)?;
        let attributes = settings
            .resource
            .iter()
            .map(|(key, value)| attribute(key, Value::StringValue(value.clone())));
        let resource = Resource { attributes: attributes.collect(), ..Resource::default() };
        Ok(Self { client, runtime, url, resource, is_json, compresses })
    }

    pub(super) fn encode(&self, spans: Vec<Span>) -> Bytes {
        let (name, version) = ("mcpblame".into(), env!("CARGO_PKG_VERSION").into());
        let scope = Some(InstrumentationScope { name, version, ..Default::default() });
        let scope_spans = vec![ScopeSpans { scope, spans, ..Default::default() }];
        let all = ResourceSpans {
            resource: Some(self.resource.clone()),
            scope_spans,
            ..Default::default()
        };
        let request = ExportTraceServiceRequest { resource_spans: vec![all] };
        let body = match self.is_json {
            true => serde_json::to_vec(&request).unwrap_or_default(),
            false => request.encode_to_vec(),
        };
        if !self.compresses {
            return body.into();
        }
        let mut packed = GzEncoder::new(Vec::new(), flate2::Compression::fast());
        packed.write_all(&body).and_then(|()| packed.finish()).unwrap_or_default().into()
    }

    pub(super) fn post(&self, body: Bytes) -> Result<(), Refusal> {
        let origin = self.url.origin().ascii_serialization();
        let refusal = |cause: String, retry_after, rejected| Refusal {
            cause: format!("{origin} {cause}"),
            retry_after,
            rejected,
        };
        self.runtime.block_on(async {
            let sent = self.client.post(self.url.clone()).body(body).send().await;
            let mut response = sent.map_err(|error| {
                refusal(
                    format!("cannot be reached: {}", remote::cause(&error.without_url())),
                    Some(Duration::ZERO),
                    None,
                )
            })?;
            let status = response.status();
            if !status.is_success() {
                let asked = response
                    .headers()
                    .get(header::RETRY_AFTER)
                    .and_then(|it| it.to_str().ok()?.parse().ok());
                let pause = Duration::from_secs(asked.unwrap_or(0).min(MAX_RETRY_SECONDS));
                let may_pass = [429, 502, 503, 504].contains(&status.as_u16());
                return Err(refusal(format!("answered {status}"), may_pass.then_some(pause), None));
            }
            let mut answer = Vec::new();
            while answer.len() < MAX_ANSWER_BYTES
                && let Ok(Some(piece)) = response.chunk().await
            {
                answer.extend(piece);
            }
            match self.rejected_in(&answer) {
                None | Some(0) => Ok(()),
                Some(count) => {
                    Err(refusal(format!("rejected {count} of a batch"), None, Some(count)))
                }
            }
        })
    }

    fn rejected_in(&self, answer: &[u8]) -> Option<u64> {
        if !self.is_json {
            let answer = ExportTraceServiceResponse::decode(answer).ok()?;
            return answer.partial_success?.rejected_spans.try_into().ok();
        }
        let answer: serde_json::Value = serde_json::from_slice(answer).ok()?;
        let count = &answer["partialSuccess"]["rejectedSpans"];
        count.as_u64().or_else(|| count.as_str()?.parse().ok())
    }
}

fn headers() -> Result<HeaderMap, String> {
    let name = exporter_variable("HEADERS");
    let field = |(key, value): (String, String)| {
        Some((HeaderName::try_from(key).ok()?, HeaderValue::try_from(value).ok()?))
    };
    let headers: Option<_> = pairs(&name).into_iter().map(field).collect();
    headers.ok_or_else(|| format!("{name} holds a name or a value that cannot be in a header"))
}

fn client(settings: &Settings, url: &Url, headers: HeaderMap) -> Result<Client, String> {
    let file = |setting: &str| {
        let name = exporter_variable(setting);
        let read =
            |path: String| std::fs::read(&path).map_err(|error| format!("{name}: {path}: {error}"));
        variable(&name).map(read).transpose()
    };
    let cause = |error: reqwest::Error| remote::cause(&error);
    let mut builder = Client::builder()
        .user_agent(concat!("mcpblame/", env!("CARGO_PKG_VERSION")))
        .default_headers(headers)
        .timeout(settings.timeout)
        // The headers hold keys, which are for this endpoint alone.
        .redirect(reqwest::redirect::Policy::none())
        // Between batches nothing runs that would notice a connection closing.
        .pool_max_idle_per_host(0);
    if url.origin().ascii_serialization().parse().is_ok_and(|it: Upstream| it.is_loopback()) {
        builder = builder.no_proxy();
    }
    if let Some(pem) = file("CERTIFICATE")? {
        builder = builder.tls_certs_only(Certificate::from_pem_bundle(&pem).map_err(cause)?);
    } else if url.scheme() == "http" {
        // Loading the system's takes milliseconds, and fails in an image that has none.
        builder = builder.tls_certs_only([]);
    }
    if let Some((certificate, key)) = file("CLIENT_CERTIFICATE")?.zip(file("CLIENT_KEY")?) {
        builder =
            builder.identity(Identity::from_pem(&[certificate, key].join(&b'\n')).map_err(cause)?);
    }
    builder.build().map_err(cause)
}
