//! Points an HTTP+SSE `endpoint` event that names the upstream back at the proxy.
//!
//! Clients refuse an endpoint on another origin. Only an event whose data starts like a URL is held
//! back, and a message starts with a brace, so no message ever waits.

/// Far more than an `endpoint` event needs. A longer event is let go as it is.
const HELD_BYTES: usize = 16 << 10;
const LINE_START_BYTES: usize = 32;

#[derive(Default)]
pub(super) struct EndpointRewriter {
    line_start: Vec<u8>,
    after_cr: bool,
    is_endpoint: bool,
    /// The event from its URL on.
    held: Vec<u8>,
}

impl EndpointRewriter {
    /// What may be sent now. `rewrite` gives the URL to send in place of another, if any.
    pub(super) fn push(
        &mut self,
        bytes: &[u8],
        rewrite: impl Fn(&[u8]) -> Option<String>,
    ) -> Vec<u8> {
        let mut out = Vec::with_capacity(bytes.len());
        for &byte in bytes {
            let starts_url =
                matches!(byte, b'h' | b'H' | b'/') && matches!(self.line(), b"data:" | b"data: ");
            if starts_url || !self.held.is_empty() { &mut self.held } else { &mut out }.push(byte);
            let ends_event = self.advance(byte);
            if ends_event && std::mem::take(&mut self.is_endpoint) {
                let end = self.held.iter().position(|byte| b"\r\n".contains(byte)).unwrap_or(0);
                if let Some(ours) = rewrite(&self.held[..end]) {
                    self.held.splice(..end, ours.into_bytes());
                }
            }
            if ends_event || self.held.len() > HELD_BYTES {
                out.append(&mut self.held);
            }
        }
        out
    }

    /// At the end of the stream.
    pub(super) fn finish(self) -> Vec<u8> {
        self.held
    }

    fn line(&self) -> &[u8] {
        self.line_start.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(&self.line_start)
    }

    /// Returns whether the byte ends an event.
    fn advance(&mut self, byte: u8) -> bool {
        let follows_cr = std::mem::replace(&mut self.after_cr, byte == b'\r');
        if !b"\r\n".contains(&byte) {
            if self.line_start.len() < LINE_START_BYTES {
                self.line_start.push(byte);
            }
            return false;
        }
        if let Some(name) = self.line().strip_prefix(b"event:") {
            self.is_endpoint = name.trim_ascii() == b"endpoint";
        }
        let was_blank = self.line_start.is_empty() && !(follows_cr && byte == b'\n');
        self.line_start.clear();
        was_blank
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rewritten(stream: &str, chunk_size: usize) -> String {
        let mut rewriter = EndpointRewriter::default();
        let rewrite = |url: &[u8]| {
            Some(format!("http://us{}", str::from_utf8(url.strip_prefix(b"http://up")?).unwrap()))
        };
        let chunks = stream.as_bytes().chunks(chunk_size);
        let mut out: Vec<u8> = chunks.flat_map(|chunk| rewriter.push(chunk, rewrite)).collect();
        out.extend(rewriter.finish());
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn only_an_endpoint_on_the_upstream_changes_however_the_stream_is_cut() {
        let stream = ": hi\n\nevent: endpoint\ndata: ORIGIN/m?s=1\n\ndata:ORIGIN/n\nevent:endpoint\n\n\
                      data: http://up/other\n\nevent: endpoint\ndata: /relative\n\ndata: http://up/unfinished";
        for ending in ["\n", "\r\n", "\r"] {
            let stream = stream.replace('\n', ending);
            for size in 1..40 {
                assert_eq!(
                    rewritten(&stream.replace("ORIGIN", "http://up"), size),
                    stream.replace("ORIGIN", "http://us")
                );
            }
        }
    }

    #[test]
    fn half_a_message_is_not_held_back() {
        let half = b"event: message\ndata: {\"result\":\"http";
        assert_eq!(EndpointRewriter::default().push(half, |_| None), half);
    }
}
