//! Sends requests of our own to one origin, with the proxy's trust store and corporate proxy.

use std::error::Error;

use bytes::Bytes;
use hyper::header::{CONTENT_TYPE, HeaderMap, HeaderValue, LOCATION};
use hyper::{Method, Response};
use url::Url;

use super::connect::{Connector, UpstreamHttp};
use super::failure::BoxError;
use super::tls::Tls;
use super::upstream::Upstream;

const MAX_REDIRECTS: usize = 5;

pub type ClientResponse = Response<reqwest::Body>;

/// Its errors name the origin, and never the path or the query, which may hold a key.
pub struct HttpClient {
    connector: Connector,
    client: reqwest::Client,
}

fn build(connector: &Connector) -> Result<reqwest::Client, BoxError> {
    let builder = reqwest::Client::builder()
        .user_agent(concat!("mcpblame/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .http1_only();
    let builder = if connector.upstream.is_loopback() { builder.no_proxy() } else { builder };
    Ok(builder.tls_backend_preconfigured(connector.tls_config()?).build()?)
}

impl HttpClient {
    pub fn new(upstream: Upstream) -> Result<Self, String> {
        let connector = Connector::new(upstream, UpstreamHttp::One, Tls::default());
        let client = build(&connector).map_err(|error| connector.unreachable(&*error))?;
        Ok(Self { connector, client })
    }

    /// `target` is a path and a query.
    pub async fn send(
        &self,
        method: Method,
        target: &str,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<ClientResponse, String> {
        // A balancer may pin a session to a connection, whose task needs a turn to come free.
        tokio::task::yield_now().await;
        let request = self.client.request(method, self.connector.upstream.origin() + target);
        let sent = request.headers(headers).body(body).send().await;
        sent.map(Response::from).map_err(|error| {
            // The two outer errors only say that a request failed, and to which URL.
            let error = error.without_url();
            self.connector.unreachable(error.source().and_then(Error::source).unwrap_or(&error))
        })
    }

    pub async fn post_json(&self, target: &str, body: String) -> Result<ClientResponse, String> {
        let headers =
            HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        self.send(Method::POST, target, headers, body.into()).await
    }

    /// Sends it through any redirects, which move `target`. Unlike a browser's, a POST stays one.
    pub async fn follow(
        &self,
        method: Method,
        target: &mut String,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<ClientResponse, String> {
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send(method.clone(), target, headers.clone(), body.clone()).await?;
            let location = response.headers().get(LOCATION).and_then(|it| it.to_str().ok());
            match (response.status().as_u16(), location) {
                (301 | 307 | 308, Some(location)) => *target = self.resolve(target, location)?,
                _ => return Ok(response),
            }
        }
        Err("the server keeps redirecting".into())
    }

    /// Credentials are for one origin, so a redirect or an endpoint may not leave it.
    pub fn resolve(&self, base: &str, reference: &str) -> Result<String, String> {
        let upstream = &self.connector.upstream;
        let url = Url::parse(&(upstream.origin() + base)).and_then(|base| base.join(reference));
        let target = url.ok().and_then(|url| upstream.strip_from(url.as_str()).map(String::from));
        target.ok_or_else(|| {
            format!("the server points to another origin, {reference}: give that as the URL")
        })
    }
}
