//! A short way for the request that nearly all MCP traffic is: an HTTP/1.1 POST of a stated length,
//! to an upstream without TLS. It builds no header map and passes through no channel.
//!
//! It refuses nothing. At the first request that is in any way unusual, hyper gets the connection
//! with that request unread, and keeps it.

mod framing;
mod incoming;
mod relay;
mod request;
mod response;

use std::pin::pin;
use std::sync::Arc;

use tokio::net::TcpStream;
use tokio::time::{Instant, sleep};

use super::Route;
use super::listen::IDLE_CONNECTION;
use relay::Relay;
use request::Reading;

/// Returns what has been read and not served, if the connection is to go on.
pub(super) async fn serve(client: &mut TcpStream, route: &Arc<Route>) -> Option<Vec<u8>> {
    let mut relay = Relay::new(route);
    // One timer for all requests: setting it anew for each costs more than checking when it fires.
    let (mut timer, mut closing) =
        (pin!(sleep(IDLE_CONNECTION)), pin!(route.hanging_up.cancelled()));
    let mut deadline = timer.deadline();
    loop {
        match request::read(relay.from_client.unread(), route, &mut relay.head) {
            Reading::Plain(request) => {
                if !relay.exchange(client, request).await {
                    return None;
                }
                deadline = Instant::now() + IDLE_CONNECTION;
            }
            Reading::Unusual => return Some(relay.from_client.unread().to_vec()),
            Reading::Incomplete => {
                let is_between_requests = relay.from_client.unread().is_empty();
                tokio::select! {
                    biased;
                    read = relay.from_client.fill(client) => {
                        read.ok().filter(|&length| length > 0)?;
                    }
                    () = &mut closing, if is_between_requests => return None,
                    () = &mut timer => {
                        if deadline <= Instant::now() {
                            return None;
                        }
                        timer.as_mut().reset(deadline);
                    }
                }
            }
        }
    }
}

#[inline]
fn write_field(head: &mut Vec<u8>, name: &str, value: &[u8]) {
    head.reserve(name.len() + value.len() + 4);
    head.extend_from_slice(name.as_bytes());
    head.extend_from_slice(b": ");
    head.extend_from_slice(value);
    head.extend_from_slice(b"\r\n");
}

/// Digits only: `str::parse` would take a sign.
fn length(value: &[u8]) -> Option<u64> {
    let add = |sum: u64, &digit: &u8| {
        sum.checked_mul(10)?.checked_add(char::from(digit).to_digit(10)?.into())
    };
    value.iter().try_fold(0, add).filter(|_| !value.is_empty())
}
