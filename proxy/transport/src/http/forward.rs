//! One request: check it, send it upstream, and hand the response back.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::http::uri::PathAndQuery;
use hyper::{Method, Request, Response, StatusCode, Version};
use mcpblame_observe::{Input, Peer};
use tokio_util::sync::CancellationToken;

use super::headers::{self, ClientOrigin, Persistence};
use super::pool::{Failure, Pool};
use super::request_body::RequestBody;
use super::response_body::{End, Open, ResponseBody};
use super::route::{Port, Route};
use crate::ExchangeTap;

type Reply = Response<Either<ResponseBody, Full<Bytes>>>;

/// With the status that the client is to get.
struct Refusal(StatusCode, String);

/// The client's connection is to close with no response, as the upstream's did.
#[derive(Debug, thiserror::Error)]
#[error("the upstream closed its connection")]
pub(super) struct HangUp;

/// The tap hears of the request at once, and not only when the future is first polled.
pub(super) fn forward(
    port: Arc<Port>,
    pool: Arc<Pool>,
    request: Request<Incoming>,
) -> impl Future<Output = Result<Reply, HangUp>> {
    let (route, (mut head, body)) = (port.route(), request.into_parts());
    let is_multiplexed = head.version == Version::HTTP_2;
    pool.link.is_multiplexed.store(is_multiplexed, Ordering::Relaxed);
    let client_origin = client_origin(&head);
    // A Streamable HTTP stream names its session, and has no `endpoint` event.
    let may_be_legacy_stream =
        head.method == Method::GET && !head.headers.contains_key("mcp-session-id");
    let admitted = admit(&route, &head, &client_origin).map(|()| {
        let exchange = prepare(&port, &route, &mut head, &client_origin);
        (pool.link.begin(exchange.clone()), exchange, port.in_flight.clone())
    });
    async move {
        let persist = |mut reply: Reply, persistence: Persistence| {
            let is_last = persistence == Persistence::Closes || port.stop.is_cancelled();
            let field = match persistence {
                _ if is_multiplexed => None,
                _ if is_last => Some((header::CONNECTION, HeaderValue::from_static("close"))),
                Persistence::Kept(hint) => hint.map(|it| (headers::KEEP_ALIVE, it)),
                Persistence::Closes => None,
            };
            reply.headers_mut().extend(field);
            Ok(reply)
        };
        let (open_exchange, exchange, in_flight) = match admitted {
            Ok(admitted) => admitted,
            Err(Refusal(status, reason)) => {
                route.tap.offer(Input::Refused(status.as_u16()), |it| it.extend(reason.bytes()));
                return persist(own_response(status, &reason), Persistence::Kept(None));
            }
        };
        let body = RequestBody::new(body, exchange.body(Peer::Client), pool.link.clone());
        let (response, connection) = match pool.send(&route, Request::from_parts(head, body)).await
        {
            Ok(answered) => answered,
            Err(failure) => return persist(fail(&exchange, failure)?, Persistence::Closes),
        };
        let persistence = Persistence::from_response(&response);
        let (mut head, body) = response.into_parts();
        let is_stream = headers::is_event_stream(&head.headers);
        exchange.respond(head.status, &head.headers, Some(connection.number));
        head.version = Version::HTTP_11;
        headers::strip_hop_by_hop(&mut head.headers);
        client_origin.redirect_here(&mut head.headers, &route.options.upstream);
        let is_plain = head.headers.get(header::CONTENT_ENCODING).is_none_or(|it| it == "identity");
        let rewrite_for = (may_be_legacy_stream && is_stream && is_plain).then_some(client_origin);
        if rewrite_for.is_some() {
            head.headers.remove(header::CONTENT_LENGTH);
        }
        let end = match is_stream {
            true => {
                End::Shutdown(Box::pin(CancellationToken::clone(&port.closing).cancelled_owned()))
            }
            false => End::Own { _in_flight: in_flight },
        };
        let open =
            Open { exchange: open_exchange, tapped: exchange.body(Peer::Server), connection, pool };
        let body = Either::Left(ResponseBody::new(body, route, open, end, rewrite_for));
        persist(Response::from_parts(head, body), persistence)
    }
}

fn fail(exchange: &ExchangeTap, Failure(end, cause): Failure) -> Result<Reply, HangUp> {
    tracing::debug!("{cause}");
    let status = end.own_status().and_then(|it| StatusCode::from_u16(it).ok());
    let response = status.map(|status| own_response(status, &cause));
    exchange.end(end, cause);
    response.ok_or(HangUp)
}

fn client_origin(head: &Parts) -> ClientOrigin {
    let authority = head.uri.authority().and_then(|it| HeaderValue::from_str(it.as_str()).ok());
    let host = authority.or_else(|| head.headers.get(header::HOST).cloned());
    ClientOrigin::new(host, head.headers.get("x-forwarded-proto").map(HeaderValue::as_bytes))
}

fn admit(route: &Route, head: &Parts, client_origin: &ClientOrigin) -> Result<(), Refusal> {
    let options = &route.options;
    let Some(target) = head.uri.path_and_query().filter(|_| head.method != Method::CONNECT) else {
        return Err(Refusal(
            StatusCode::METHOD_NOT_ALLOWED,
            "this is a reverse proxy, and opens no tunnels".into(),
        ));
    };
    let size = head
        .headers
        .iter()
        .map(|(name, value)| name.as_str().len() + value.len() + 4)
        .sum::<usize>();
    let size = size + target.as_str().len();
    if size > options.max_header_bytes {
        let reason = format!(
            "the request's head has {size} bytes, and --max-header-bytes is {}",
            options.max_header_bytes
        );
        return Err(Refusal(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, reason));
    }
    let host = client_origin.host.as_ref().map_or(&[][..], HeaderValue::as_bytes);
    let all = |name| head.headers.get_all(name).into_iter().map(HeaderValue::as_bytes);
    route
        .check(host, all(header::HOST), all(header::ORIGIN))
        .map_err(|reason| Refusal(StatusCode::FORBIDDEN, reason))
}

/// Tells the observer of the request, and readies its head for the upstream.
fn prepare(
    port: &Port,
    route: &Route,
    head: &mut Parts,
    client_origin: &ClientOrigin,
) -> Arc<ExchangeTap> {
    let upstream = &route.options.upstream;
    let target =
        head.uri.path_and_query().cloned().unwrap_or_else(|| PathAndQuery::from_static("/"));
    let kept = client_origin.host.clone().filter(|_| !route.rewrites_host);
    let host = kept.unwrap_or_else(|| upstream.host_header.clone());
    let hosts =
        [client_origin.host.as_ref().map_or(&[][..], HeaderValue::as_bytes), host.as_bytes()];
    let exchange =
        ExchangeTap::begin(&route.tap, head, target.as_str(), hosts, Some(port.closing.clone()));
    headers::strip_hop_by_hop(&mut head.headers);
    if head.version == Version::HTTP_2 {
        headers::join_cookies(&mut head.headers);
    }
    head.headers.insert(header::HOST, host);
    head.uri = upstream.target_for(&target).into();
    exchange
}

/// Plain text, so that no client takes it for the server's own JSON-RPC error.
fn own_response(status: StatusCode, message: &str) -> Reply {
    let mut response = Response::new(Either::Right(Full::from(format!("mcpblame: {message}\n"))));
    *response.status_mut() = status;
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}
