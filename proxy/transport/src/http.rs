//! A streaming reverse proxy for Streamable HTTP and HTTP+SSE.
//!
//! Only the origin is replaced. Each client's connection has its own to the upstream. There is no
//! deadline for a response or a quiet stream, redirects are not followed, and a request that may
//! have been processed is never sent again.

mod admin;
mod client;
mod connect;
mod endpoint;
mod failure;
mod forward;
mod guard;
mod headers;
mod last_words;
mod link;
mod listen;
mod pool;
mod request_body;
mod response_body;
mod route;
mod sockets;
mod tls;
mod upstream;

pub use admin::{Access, Admin, Page};
pub use client::{ClientResponse, HttpClient};
pub use connect::UpstreamHttp;
pub use guard::Allowed;
pub use headers::{is_event_stream, strip_hop_by_hop};
pub use listen::{Proxy, Serving};
pub use route::{HostHeader, Options};
pub use tls::Tls;
pub use upstream::{Upstream, UpstreamError};
