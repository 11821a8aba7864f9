//! An HTTP/2 upstream that is played by hand, frame by frame.

use std::io::Read;
use std::time::Duration;

use crate::support::*;

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RESET: u8 = 3;
const SETTINGS: u8 = 4;
const GOAWAY: u8 = 7;
const WINDOW_UPDATE: u8 = 8;
const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;
const INTERNAL_ERROR: u32 = 2;
const REFUSED_STREAM: u32 = 7;

struct Server(Wire);

impl Server {
    fn accept(upstream: &Listener) -> Self {
        Self::over(upstream.accept())
    }

    fn over(wire: Wire) -> Self {
        let mut server = Self(wire);
        server.0.0.read_exact(&mut [0; 24]).unwrap();
        // Windows of 1 GiB, so that the test need not mind them.
        server.send(SETTINGS, 0, 0, &[0, 4, 64, 0, 0, 0]);
        server.send(WINDOW_UPDATE, 0, 0, &[64, 0, 0, 0]);
        server
    }

    fn send(&mut self, kind: u8, flags: u8, stream: u32, payload: &[u8]) {
        let length = (payload.len() as u32).to_be_bytes();
        self.0.send([&length[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat());
    }

    /// The next request's stream and body.
    fn request(&mut self) -> (u32, Vec<u8>) {
        let mut body = Vec::new();
        loop {
            let mut head = [0; 9];
            self.0.0.read_exact(&mut head).unwrap();
            let mut payload = vec![0; u32::from_be_bytes([0, head[0], head[1], head[2]]) as usize];
            self.0.0.read_exact(&mut payload).unwrap();
            if head[3] == DATA {
                body.extend(payload);
                if head[4] & END_STREAM != 0 {
                    return (u32::from_be_bytes(head[5..].try_into().unwrap()), body);
                }
            }
        }
    }

    fn answer(&mut self, stream: u32, id: usize) {
        let (body, length) = (ok(id), ok(id).len().to_string());
        // In HPACK: the status 200, and a `content-length`.
        let head = [&[0x88, 0x0f, 0x0d, length.len() as u8], length.as_bytes()].concat();
        self.send(HEADERS, END_HEADERS, stream, &head);
        self.send(DATA, END_STREAM, stream, body.as_bytes());
    }

    fn go_away(&mut self, last_stream: u32) {
        self.send(GOAWAY, 0, 0, &[last_stream.to_be_bytes(), [0; 4]].concat());
    }
}

fn start() -> (Proxy, Listener) {
    Proxy::with_upstream(&["--upstream-http", "2"])
}

#[test]
fn a_request_that_was_not_processed_is_sent_again_and_recorded_once() {
    let (mut proxy, upstream) = start();
    let large = call(1).replace("open deals", &"x".repeat(1 << 20));
    let refusals: [fn(&mut Server, u32); 2] = [
        |server, _| server.go_away(0),
        |server, stream| server.send(RESET, 0, stream, &REFUSED_STREAM.to_be_bytes()),
    ];
    for (body, refuse) in [call(1), large].iter().flat_map(|it| refusals.map(|refuse| (it, refuse)))
    {
        std::thread::scope(|scope| {
            let client = scope.spawn(|| proxy.send(post(&[], body)).message());
            let mut first = Server::accept(&upstream);
            let (stream, _) = first.request();
            refuse(&mut first, stream);
            let mut second = Server::accept(&upstream);
            let (stream, again) = second.request();
            assert!(again == body.as_bytes());
            second.answer(stream, 1);
            assert_has(&text(&client.join().unwrap()), &["200 OK", &ok(1)]);
        });
    }
    proxy.stop();
    assert_eq!(proxy.logs.calls("outcome"), ["ok"; 4]);
}

#[test]
fn a_request_that_may_have_been_processed_is_not_sent_again() {
    let (mut proxy, upstream) = start();
    let endings: [fn(&mut Server, u32); 2] = [
        |server, stream| server.go_away(stream),
        |server, stream| server.send(RESET, 0, stream, &INTERNAL_ERROR.to_be_bytes()),
    ];
    for end in endings {
        let (mut client, mut server) = (proxy.send(post(&[], call(1))), Server::accept(&upstream));
        let (stream, _) = server.request();
        end(&mut server, stream);
        drop(server);
        assert_has(&client.head(), &["502 "]);
    }
    proxy.stop();
    assert!(upstream.try_accept().is_none());
    assert_eq!(proxy.logs.calls("flags"), ["[proxy_error]", "[identical_retry,proxy_error]"]);
}

#[test]
fn a_request_too_large_to_send_again_is_our_fault_and_no_builds() {
    let (mut proxy, upstream) = start();
    let huge = post(&[], call(1).replace("open deals", &"x".repeat(17 << 20)));
    std::thread::scope(|scope| {
        let client = scope.spawn(|| proxy.send(&huge).message());
        let mut server = Server::accept(&upstream);
        server.request();
        server.go_away(0);
        assert_has(&text(&client.join().unwrap()), &["502 ", "too large to keep"]);
    });
    proxy.stop();
    assert_eq!(proxy.logs.calls("flags"), ["[proxy_error,proxy_fault]"]);
}

#[test]
fn after_a_graceful_goaway_an_http1_client_keeps_its_connection() {
    let (proxy, upstream) = start();
    let mut client = Wire::connect(&proxy.address);
    for id in 1..=2 {
        client.send(post(&[], call(id)));
        let mut server = Server::accept(&upstream);
        let (stream, _) = server.request();
        server.go_away(stream);
        server.answer(stream, id);
        drop(server);
        assert_has(&text(&client.message()), &["200 OK", &ok(id)]);
        // Longer than the proxy takes to close a connection whose upstream has gone.
        std::thread::sleep(Duration::from_millis(400));
    }
}

/// An HTTP/2 client gives up on a call after `patience`, and tries again. Returns whether that came
/// on a new connection to the upstream, which answers no PING.
fn moves_after_a_cancel(patience: Duration) -> bool {
    use hyper_util::rt::{TokioExecutor, TokioIo};
    let (proxy, upstream) = start();
    let runtime = mcpblame_transport::runtime().unwrap();
    std::thread::scope(|scope| {
        let server = scope.spawn(|| {
            let mut first = Server::accept(&upstream);
            first.request();
            proxy.logs.wait_for_calls(1);
            // Either the next request is on its way here, or a connection is.
            std::thread::sleep(Duration::from_secs(1));
            let second = upstream.try_accept().map(Server::over);
            let has_moved = second.is_some();
            let mut server = second.unwrap_or(first);
            let (stream, _) = server.request();
            server.answer(stream, 1);
            (has_moved, server)
        });
        runtime.block_on(async {
            let socket = tokio::net::TcpStream::connect(&proxy.address).await.unwrap();
            let handshake = hyper::client::conn::http2::handshake;
            let (mut sender, connection) =
                handshake(TokioExecutor::new(), TokioIo::new(socket)).await.unwrap();
            tokio::spawn(connection);
            let mut send = || {
                let body = http_body_util::Full::new(bytes::Bytes::from(call(1)));
                sender
                    .send_request(hyper::Request::post("http://localhost/mcp").body(body).unwrap())
            };
            assert!(tokio::time::timeout(patience, send()).await.is_err());
            while proxy.logs.records("mcp_call").is_empty() {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            assert_eq!(tokio::time::timeout(TIMEOUT, send()).await.unwrap().unwrap().status(), 200);
        });
        server.join().unwrap().0
    })
}

#[test]
fn a_cancel_leaves_an_http2_client_on_its_upstream_connection() {
    assert!(!moves_after_a_cancel(Duration::from_secs(1)));
}

#[test]
fn the_next_try_of_an_http2_client_does_not_wait_on_a_connection_that_answers_no_ping() {
    assert!(moves_after_a_cancel(Duration::from_secs(13)));
}
