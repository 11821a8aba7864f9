//! Reads the head of any HTTP/1 response to a POST, and readies it for the client.

use std::borrow::Cow;
use std::mem::MaybeUninit;

use httparse::{Header, ParserConfig, Status};
use mcpblame_observe::HeadWriter;

use super::framing::Framing;
use super::request::Request;
use super::{length, write_field};
use crate::http::headers::{is_hop_by_hop, names_event_stream, tokens};
use crate::http::pool::MOST_HEADERS;

const MOST_HEAD_BYTES: usize = 400 << 10;

pub(super) enum Reading {
    Final(Response),
    /// A 1xx response of this many bytes, which is meant for one connection.
    Interim(usize),
    Incomplete,
}

pub(super) struct Response {
    pub(super) head_bytes: usize,
    pub(super) framing: Framing,
    pub(super) is_stream: bool,
    pub(super) keeps_alive: bool,
    pub(super) says_close: bool,
}

/// For a final response, it tells the observer, and puts the client's head into `out`, without the
/// empty line.
pub(super) fn read(bytes: &[u8], request: &Request, out: &mut Vec<u8>) -> Result<Reading, String> {
    let mut fields = [MaybeUninit::uninit(); MOST_HEADERS];
    let mut head = httparse::Response::new(&mut []);
    // A proxy may mend these, and a client that dialled directly might have taken them.
    let parsed = ParserConfig::default()
        .allow_obsolete_multiline_headers_in_responses(true)
        .allow_spaces_after_header_name_in_responses(true)
        .parse_response_with_uninit_headers(&mut head, bytes, &mut fields);
    match (parsed.map_err(|error| format!("its head is not HTTP: {error}"))?, head.code) {
        (Status::Partial, _) if bytes.len() <= MOST_HEAD_BYTES => Ok(Reading::Incomplete),
        (Status::Partial, _) => Err("its head is too large".into()),
        (Status::Complete(size), Some(100 | 102..200)) => Ok(Reading::Interim(size)),
        (Status::Complete(size), Some(code @ 200..)) => {
            accept(&head, code, &bytes[..size], request, out).map(Reading::Final)
        }
        (_, code) => Err(format!("status {} is no answer to a POST", code.unwrap_or_default())),
    }
}

fn accept(
    head: &httparse::Response<'_, '_>,
    code: u16,
    raw: &[u8],
    request: &Request,
    out: &mut Vec<u8>,
) -> Result<Response, String> {
    let named = |name: &'static str| {
        head.headers.iter().filter(move |it| it.name.eq_ignore_ascii_case(name)).map(|it| it.value)
    };
    let is_listed = |name: &str| {
        named("connection").flat_map(tokens).any(|it| it.eq_ignore_ascii_case(name.as_bytes()))
    };
    let lists_others = named("connection").any(|it| !it.eq_ignore_ascii_case(b"keep-alive"));
    let (is_http_11, coding) =
        (head.version == Some(1), named("transfer-encoding").flat_map(tokens).last());
    let mut lengths = named("content-length").flat_map(tokens).map(length);
    let framing = match (coding, lengths.next()) {
        _ if code == 204 || code == 304 => Framing::Length(0),
        (Some(_), _) if !is_http_11 => return Err("HTTP/1.0 has no Transfer-Encoding".into()),
        (Some(last), _) if last.eq_ignore_ascii_case(b"chunked") => Framing::ChunkSize,
        (Some(_), _) | (None, None) => Framing::UntilClose,
        (None, Some(Some(first))) if lengths.all(|it| it == Some(first)) => Framing::Length(first),
        (None, Some(_)) => return Err("its Content-Length is not one number".into()),
    };

    // A line for each field, the status and the end, unless a value runs over several.
    let has_folds = memchr::memchr_iter(b'\n', raw).count() != head.headers.len() + 2;
    let digits = [code / 100, code / 10 % 10, code % 10].map(|digit| b'0' + digit as u8);
    let is_stream = named("content-type").next().is_some_and(names_event_stream);
    request.exchange.respond(is_stream, |copy| {
        let mut writer = HeadWriter::response(copy, &digits);
        head.headers.iter().for_each(|it| writer.header(it.name, &unfolded(it.value, has_folds)));
    });

    out.clear();
    for part in
        [b"HTTP/1.1 ", &digits[..], b" ", head.reason.unwrap_or_default().as_bytes(), b"\r\n"]
    {
        out.extend_from_slice(part);
    }
    // A length beside a transfer coding is not the body's, and would let a second response hide in it.
    let mut wants_length = coding.is_none();
    for &Header { name, value } in head.headers.iter() {
        let is = |wanted: &str| name.eq_ignore_ascii_case(wanted);
        if is("content-length") {
            if std::mem::take(&mut wants_length) {
                write_field(out, name, tokens(value).next().unwrap_or_default());
            }
        } else if !is("transfer-encoding")
            && (is_hop_by_hop(name) || (lists_others && is_listed(name)))
        {
            continue;
        } else if is("location")
            && let Some(ours) =
                request.dialled.point_here(value, &request.exchange.route.options.upstream)
        {
            write_field(out, name, &unfolded(ours.as_bytes(), has_folds));
        } else {
            write_field(out, name, &unfolded(value, has_folds));
        }
    }
    if framing == Framing::UntilClose {
        write_field(out, "transfer-encoding", b"chunked");
    }
    let says_close = lists_others && is_listed("close");
    let keeps_alive =
        framing != Framing::UntilClose && !says_close && (is_http_11 || is_listed("keep-alive"));
    Ok(Response { head_bytes: raw.len(), framing, is_stream, keeps_alive, says_close })
}

#[inline]
fn unfolded(value: &[u8], has_folds: bool) -> Cow<'_, [u8]> {
    if !has_folds {
        return value.into();
    }
    let lines: Vec<_> = value.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).collect();
    lines.join(&b' ').into()
}
