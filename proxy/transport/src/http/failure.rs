//! Why a request got no response, and whose doing that was.

use std::error::Error;
use std::io;

pub(super) type BoxError = Box<dyn Error + Send + Sync>;
type Cause = dyn Error + 'static;

/// As rustls words them. Through HTTP/2 only the text of its error reaches us.
const UNKNOWN_ISSUER: &str = "UnknownIssuer";
const CERTIFICATE_ALERTS: [&str; 3] =
    ["alert: UnknownCA", "alert: BadCertificate", "alert: Certificate"];

/// Something that we cannot do, and that says nothing about the upstream.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct OwnFault(pub(super) String);

fn chain(error: &Cause) -> impl Iterator<Item = &Cause> {
    std::iter::successors(Some(error), |&it| it.source())
}

fn find<E: Error + 'static>(error: &Cause) -> Option<&E> {
    chain(error).find_map(Cause::downcast_ref)
}

fn tls_advice(text: &str) -> Option<&'static str> {
    if text.contains(UNKNOWN_ISSUER) {
        return Some("add its CA to the system's store, or name it in SSL_CERT_FILE");
    }
    let is_refused = CERTIFICATE_ALERTS.iter().any(|it| text.contains(it));
    is_refused.then_some("it needs a valid certificate in --client-cert")
}

/// An error with all its causes. hyper's outermost says little.
pub(super) fn causes(error: &Cause) -> String {
    let mut parts: Vec<_> = chain(error).map(ToString::to_string).collect();
    parts.dedup();
    let causes = parts.join(": ");
    tls_advice(&causes).map_or_else(|| causes.clone(), |advice| format!("{causes} ({advice})"))
}

/// Our own limits, resources or settings stopped the request.
pub(super) fn is_ours(error: &Cause) -> bool {
    find::<OwnFault>(error).is_some()
        || find::<hyper::Error>(error).is_some_and(hyper::Error::is_parse_too_large)
        || find::<io::Error>(error).is_some_and(is_exhaustion)
        || tls_advice(&causes(error)).is_some()
}

fn is_exhaustion(error: &io::Error) -> bool {
    #[cfg(unix)]
    let codes = [nix::libc::EMFILE, nix::libc::ENFILE, nix::libc::ENOBUFS];
    // WSAEMFILE and WSAENOBUFS.
    #[cfg(not(unix))]
    let codes = [10024, 10055];
    error.kind() == io::ErrorKind::OutOfMemory
        || error.raw_os_error().is_some_and(|it| codes.contains(&it))
}

/// RFC 9113, 8.7: the stream was refused, or lay past the last one that a GOAWAY took on. hyper
/// cancels only a request whose body it has not begun to send.
pub(super) fn proves_unprocessed(error: &hyper::Error) -> bool {
    let is_proof = |it: &h2::Error| {
        it.is_remote() && (it.is_go_away() || it.reason() == Some(h2::Reason::REFUSED_STREAM))
    };
    error.is_canceled() || find(error).is_some_and(is_proof)
}

/// The server gave up on this request, and its connection goes on.
pub(super) fn is_reset_of_one_stream(error: &hyper::Error) -> bool {
    find(error).is_some_and(h2::Error::is_reset) && !proves_unprocessed(error)
}

/// The connection ended, as opposed to carrying something that is not HTTP.
pub(super) fn is_hang_up(error: &hyper::Error) -> bool {
    error.is_incomplete_message()
        || error.is_timeout()
        || find::<io::Error>(error).is_some()
        || find(error).is_some_and(h2::Error::is_io)
}
