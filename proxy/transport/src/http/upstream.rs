//! The server's URL.

use std::net::IpAddr;
use std::str::FromStr;

use hyper::Uri;
use hyper::header::HeaderValue;
use hyper::http::uri::{Authority, PathAndQuery, Scheme};
use mcpblame_observe::mask::MIN_SECRET_BYTES;

/// None of them repeats the URL, which may hold a key.
#[derive(Debug, thiserror::Error)]
pub enum UpstreamError {
    #[error("the URL must start with http:// or https://")]
    Scheme,
    #[error("the URL is not valid: {0}")]
    Invalid(String),
    #[error(
        "the URL must not hold a user or password: have the client send an Authorization header"
    )]
    Credentials,
}

#[derive(Clone, Debug)]
pub struct Upstream {
    pub(super) scheme: Scheme,
    pub(super) authority: Authority,
    pub(super) host_header: HeaderValue,
    pub(super) target: PathAndQuery,
}

impl FromStr for Upstream {
    type Err = UpstreamError;

    fn from_str(url: &str) -> Result<Self, UpstreamError> {
        let (scheme, _) = url.trim().split_once("://").ok_or(UpstreamError::Scheme)?;
        let schemes = [Scheme::HTTP, Scheme::HTTPS];
        let scheme = schemes.into_iter().find(|it| it == scheme).ok_or(UpstreamError::Scheme)?;
        let uri =
            url.trim().parse::<Uri>().map_err(|error| UpstreamError::Invalid(error.to_string()))?;
        let authority = uri.authority().filter(|it| !it.host().is_empty()).cloned();
        let authority = authority.ok_or_else(|| UpstreamError::Invalid("it has no host".into()))?;
        if authority.as_str().contains('@') {
            return Err(UpstreamError::Credentials);
        }
        if authority.as_str() != authority.host()
            && authority.port_u16().is_none_or(|port| port == 0)
        {
            return Err(UpstreamError::Invalid("the port must be from 1 to 65535".into()));
        }
        let target = format!(
            "{}{}",
            uri.path(),
            uri.query().map(|query| format!("?{query}")).unwrap_or_default()
        );
        let target = target.parse().map_err(|_| UpstreamError::Invalid("its path".into()))?;
        let host_header =
            authority.as_str().parse().map_err(|_| UpstreamError::Invalid("its host".into()))?;
        Ok(Self { scheme, authority, host_header, target })
    }
}

impl Upstream {
    pub fn host(&self) -> &str {
        self.authority.host()
    }

    pub fn port(&self) -> u16 {
        self.authority.port_u16().unwrap_or(if self.is_tls() { 443 } else { 80 })
    }

    pub fn is_loopback(&self) -> bool {
        is_local(self.host())
    }

    /// Its path and query.
    pub fn target(&self) -> &str {
        self.target.as_str()
    }

    /// The path at which a client reaches this server through the proxy.
    pub fn path_for_clients(&self) -> &str {
        if self.target.query().is_some() { "/" } else { self.target.path() }
    }

    /// The parts of the URL that may be a key, and that a server may repeat in an error.
    pub fn secrets(&self) -> Vec<String> {
        let pairs = self.target.query().into_iter().flat_map(|query| query.split('&'));
        let values = pairs.map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
        let is_no_word = |value: &&str| {
            value.len() >= 10
                && value.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase())
        };
        let segments = self.target.path().split('/').filter(is_no_word);
        values
            .filter(|value| value.len() >= MIN_SECRET_BYTES)
            .chain(segments)
            .map(String::from)
            .collect()
    }

    pub fn is_tls(&self) -> bool {
        self.scheme == Scheme::HTTPS
    }

    pub(super) fn origin(&self) -> String {
        format!("{}://{}", self.scheme, self.authority)
    }

    /// A client's path and query go through as they came. Only `/` stands for our own.
    pub(super) fn target_for(&self, requested: &PathAndQuery) -> PathAndQuery {
        match (requested.path(), requested.query()) {
            ("/", None) => self.target.clone(),
            ("/", Some(query)) => {
                let joint = if self.target.query().is_some() { '&' } else { '?' };
                format!("{}{joint}{query}", self.target)
                    .parse()
                    .unwrap_or_else(|_| requested.clone())
            }
            _ => requested.clone(),
        }
    }

    /// If `url` is on the upstream's origin, what follows the origin.
    pub(super) fn strip_from<'u>(&self, url: &'u str) -> Option<&'u str> {
        let (scheme, rest) = url.split_once("//")?;
        ["", "http:", "https:"].iter().find(|it| it.eq_ignore_ascii_case(scheme))?;
        let (authority, after) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let authority: Authority = authority.parse().ok()?;
        let is_same_host = authority.host().eq_ignore_ascii_case(self.host())
            || (self.is_loopback() && is_local(authority.host()));
        // Behind TLS termination, a server often names itself with the wrong scheme.
        let is_same_port = match authority.port_u16() {
            Some(port) => port == self.port(),
            None => {
                self.port() == 443 || (self.port() == 80 && !scheme.eq_ignore_ascii_case("https:"))
            }
        };
        (is_same_host && is_same_port).then_some(after)
    }
}

fn address(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse::<IpAddr>().ok().map(|it| it.to_canonical())
}

pub(super) fn is_loopback_name(host: &str) -> bool {
    let last_label = host.trim_end_matches('.').rsplit('.').next().unwrap_or_default();
    last_label.eq_ignore_ascii_case("localhost") || address(host).is_some_and(|it| it.is_loopback())
}

/// Servers print `0.0.0.0` as their address, and dialling it reaches this machine.
fn is_local(host: &str) -> bool {
    is_loopback_name(host) || address(host).is_some_and(|it| it.is_unspecified())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_upstreams_own_origin_is_recognised() {
        let local: Upstream = "http://127.0.0.1:8000/mcp".parse().unwrap();
        assert_eq!(local.strip_from("HTTP://localhost:8000/a?b"), Some("/a?b"));
        assert_eq!(local.strip_from("//0.0.0.0:8000"), Some(""));
        for other in [
            "http://127.0.0.1:80001/",
            "http://127.0.0.1/",
            "/a//127.0.0.1:8000",
            "http://idp:8000/",
        ] {
            assert_eq!(local.strip_from(other), None, "{other}");
        }
        let hosted: Upstream = "https://crm.example".parse().unwrap();
        assert_eq!(hosted.strip_from("http://CRM.example/mcp/"), Some("/mcp/"));
        assert_eq!(hosted.strip_from("https://crm.example.evil/"), None);
    }
}
