//! Tells a plain request from any other, and readies its head for the upstream.

use std::mem::MaybeUninit;
use std::sync::Arc;

use httparse::{Header, Status};
use hyper::header::HeaderValue;
use hyper::http::uri::PathAndQuery;
use mcpblame_observe::HeadWriter;

use super::{length, write_field};
use crate::http::Route;
use crate::http::exchange::Exchange;
use crate::http::headers::{Dialled, is_hop_by_hop};

const MOST_FIELDS: usize = 64;
const MOST_HEAD_BYTES: usize = 16 << 10;

pub(super) enum Reading {
    Plain(Request),
    Incomplete,
    Unusual,
}

pub(super) struct Request {
    pub(super) head_bytes: usize,
    pub(super) body_bytes: u64,
    pub(super) dialled: Dialled,
    pub(super) exchange: Arc<Exchange>,
}

/// For a plain request, it tells the observer, and puts the upstream's head into `out`.
pub(super) fn read(bytes: &[u8], route: &Arc<Route>, out: &mut Vec<u8>) -> Reading {
    if bytes.is_empty() {
        return Reading::Incomplete;
    }
    let mut fields = [MaybeUninit::uninit(); MOST_FIELDS];
    let mut head = httparse::Request::new(&mut []);
    let most = MOST_HEAD_BYTES.min(route.options.max_header_bytes / 2);
    match head.parse_with_uninit_headers(bytes, &mut fields) {
        Ok(Status::Complete(size)) if size <= most => {
            accept(&head, size, route, out).map_or(Reading::Unusual, Reading::Plain)
        }
        Ok(Status::Partial) if bytes.len() <= most => Reading::Incomplete,
        _ => Reading::Unusual,
    }
}

fn accept(
    head: &httparse::Request<'_, '_>,
    head_bytes: usize,
    route: &Arc<Route>,
    out: &mut Vec<u8>,
) -> Option<Request> {
    let is_plain = |it: &&str| it.starts_with('/') && it.is_ascii() && !it.contains('#');
    let target = head
        .path
        .filter(|_| head.method == Some("POST") && head.version == Some(1))
        .filter(is_plain)?;
    let named = |name: &'static str| {
        head.headers.iter().filter(move |it| it.name.eq_ignore_ascii_case(name)).map(|it| it.value)
    };
    let only = |name| {
        let mut values = named(name);
        values.next().filter(|_| values.next().is_none())
    };
    let (host, body_bytes) = (only("host")?, length(only("content-length")?)?);
    if named("expect").next().is_some()
        || route.check(host, named("host"), named("origin")).is_err()
    {
        return None;
    }
    let upstream = &route.options.upstream;
    let sent_host = if route.rewrites_host { upstream.host_header.as_bytes() } else { host };

    out.clear();
    out.extend_from_slice(b"POST ");
    if matches!(target.as_bytes().get(1), None | Some(b'?')) {
        out.extend(upstream.target_for(&PathAndQuery::try_from(target).ok()?).as_str().bytes());
    } else {
        out.extend_from_slice(target.as_bytes());
    }
    out.extend_from_slice(b" HTTP/1.1\r\n");
    for &Header { name, value } in head.headers.iter() {
        if !is_hop_by_hop(name) {
            write_field(
                out,
                name,
                if name.eq_ignore_ascii_case("host") { sent_host } else { value },
            );
        } else if !name.eq_ignore_ascii_case("connection")
            || !value.eq_ignore_ascii_case(b"keep-alive")
        {
            return None;
        }
    }
    out.extend_from_slice(b"\r\n");

    let dialled =
        Dialled::new(Some(HeaderValue::from_bytes(host).ok()?), named("x-forwarded-proto").next());
    let exchange = Exchange::begin(route, |copy| {
        let mut writer = HeadWriter::request(copy, "POST", target, [host, sent_host]);
        head.headers.iter().for_each(|it| writer.header(it.name, it.value));
    });
    Some(Request { head_bytes, body_bytes, dialled, exchange })
}
