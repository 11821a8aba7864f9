//! The two ways in which traffic passes: a stdio relay and an HTTP proxy.
//!
//! Neither parses MCP. Each forwards bytes, and leaves a copy in a [`Tap`] for the observer's
//! thread. Nothing that happens on that thread can hold the traffic up.

pub mod http;
pub mod stdio;
mod tap;

pub use tap::{BodyTap, ExchangeTap, Tap, TapStream};

/// Forwarding is a few system calls a request. A second thread would add more than it shares.
pub fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

/// The usual soft limit is 1,024, or 256 on macOS.
pub fn allow_many_descriptors() {
    #[cfg(unix)]
    {
        use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};
        // macOS refuses more than 10,240, whatever it calls its hard limit.
        if let Ok((soft, hard)) = getrlimit(RLIMIT_NOFILE) {
            let mut wanted =
                [1 << 20, 10_240].into_iter().map(|max| hard.min(max)).filter(|&it| it > soft);
            let _ = wanted.any(|limit| setrlimit(RLIMIT_NOFILE, limit, hard).is_ok());
        }
    }
}
