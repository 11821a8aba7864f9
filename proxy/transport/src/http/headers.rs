//! The few changes that headers get on their way through.

use hyper::body::{Body, Incoming};
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::{HeaderMap, Response, Version};

use super::Upstream;

pub(super) const KEEP_ALIVE: HeaderName = HeaderName::from_static("keep-alive");
const HOP_BY_HOP: [&str; 8] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "transfer-encoding",
    "upgrade",
];

fn is_hop_by_hop(name: &HeaderName) -> bool {
    HOP_BY_HOP.contains(&name.as_str())
}

/// The items of a value that is a list.
fn tokens(value: &[u8]) -> impl Iterator<Item = &[u8]> {
    value.split(|&byte| byte == b',').map(<[u8]>::trim_ascii)
}

/// Drops what was meant for one connection only. The rest keeps its order.
pub fn strip_hop_by_hop(headers: &mut HeaderMap) {
    if !headers.keys().any(is_hop_by_hop) {
        return;
    }
    let options = headers.get_all(header::CONNECTION).iter().flat_map(|it| tokens(it.as_bytes()));
    // `Keep-Alive` goes anyway, and without it the usual list is empty and needs no allocation.
    let listed: Vec<_> = options
        .filter(|option| !option.eq_ignore_ascii_case(b"keep-alive"))
        .flat_map(HeaderName::from_bytes)
        .collect();
    // A length beside chunked framing is not the body's, and would let a second request hide in it.
    let is_chunked = headers.contains_key(header::TRANSFER_ENCODING);
    // `remove` would put the last field in the place of the one that it takes out.
    let old = std::mem::replace(headers, HeaderMap::with_capacity(headers.len()));
    for (name, value) in &old {
        // hyper takes off only the chunking, so any other transfer coding is still on the body.
        let is_still_true = name == header::TRANSFER_ENCODING && value.as_bytes().contains(&b',');
        let is_for_this_hop = is_hop_by_hop(name)
            || listed.contains(name)
            || (is_chunked && name == header::CONTENT_LENGTH);
        if is_still_true || !is_for_this_hop {
            headers.append(name, value.clone());
        }
    }
}

/// What a response says of its connection. An HTTP/1.1 client's connection shares that fate.
#[derive(PartialEq)]
pub(super) enum Persistence {
    /// With the `Keep-Alive` by which some clients close first.
    Kept(Option<HeaderValue>),
    Closes,
}

impl Persistence {
    pub(super) fn from_response(response: &Response<Incoming>) -> Self {
        let headers = response.headers();
        let says = |option: &[u8]| {
            let options = headers.get_all(header::CONNECTION).into_iter();
            options.flat_map(|it| tokens(it.as_bytes())).any(|it| it.eq_ignore_ascii_case(option))
        };
        let is_framed = response.body().size_hint().exact().is_some()
            || headers.contains_key(header::TRANSFER_ENCODING);
        let is_kept = match response.version() {
            Version::HTTP_2 => true,
            Version::HTTP_11 => is_framed && !says(b"close"),
            _ => is_framed && says(b"keep-alive"),
        };
        if is_kept { Self::Kept(headers.get(KEEP_ALIVE).cloned()) } else { Self::Closes }
    }
}

/// HTTP/2 may split the cookies over several fields, and HTTP/1.1 allows one.
pub(super) fn join_cookies(headers: &mut HeaderMap) {
    let cookies: Vec<_> =
        headers.get_all(header::COOKIE).iter().map(HeaderValue::as_bytes).collect();
    if let (2.., Ok(joined)) = (cookies.len(), HeaderValue::from_bytes(&cookies.join(&b"; "[..]))) {
        headers.insert(header::COOKIE, joined);
    }
}

pub fn is_event_stream(headers: &HeaderMap) -> bool {
    const EVENT_STREAM: &[u8] = b"text/event-stream";
    let start =
        headers.get(header::CONTENT_TYPE).and_then(|it| it.as_bytes().get(..EVENT_STREAM.len()));
    start.is_some_and(|it| it.eq_ignore_ascii_case(EVENT_STREAM))
}

/// The proxy's origin, as the client wrote it.
#[derive(Clone)]
pub(super) struct ClientOrigin {
    pub(super) host: Option<HeaderValue>,
    /// Something in front of us ended the client's TLS.
    is_tls: bool,
}

impl ClientOrigin {
    pub(super) fn new(host: Option<HeaderValue>, forwarded_scheme: Option<&[u8]>) -> Self {
        let scheme = forwarded_scheme.and_then(|it| it.get(.."https".len()));
        Self { host, is_tls: scheme.is_some_and(|it| it.eq_ignore_ascii_case(b"https")) }
    }

    /// `url` on our origin, if it is on the upstream's.
    pub(super) fn point_here(&self, url: &[u8], upstream: &Upstream) -> Option<String> {
        let rest = upstream.strip_from(std::str::from_utf8(url).ok()?)?;
        let scheme = if self.is_tls { "https" } else { "http" };
        Some(format!("{scheme}://{}{rest}", self.host.as_ref()?.to_str().ok()?))
    }

    pub(super) fn redirect_here(&self, headers: &mut HeaderMap, upstream: &Upstream) {
        if let Some(location) = headers.get_mut(header::LOCATION)
            && let Some(Ok(ours)) =
                self.point_here(location.as_bytes(), upstream).map(HeaderValue::try_from)
        {
            *location = ours;
        }
    }
}
