//! Finds a response's data among its framing, and its end. Chunks pass on as they came, so they are
//! read strictly: the client must not see the end anywhere else.

use memchr::memchr;

/// For a chunk's size with its extensions, and for each trailer.
const MOST_LINE_BYTES: usize = 16 << 10;

/// What comes next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Framing {
    /// With none left, the body has ended.
    Length(u64),
    UntilClose,
    ChunkSize,
    ChunkData(u64),
    ChunkEnd,
    Trailer,
    Broken,
}

impl Framing {
    pub(super) fn has_ended(self) -> bool {
        self == Self::Length(0)
    }

    /// What ends the body in good order from here, if anything can.
    pub(super) fn early_end(self) -> Option<&'static [u8]> {
        match self {
            Self::UntilClose | Self::ChunkSize => Some(b"0\r\n\r\n"),
            Self::ChunkEnd => Some(b"\r\n0\r\n\r\n"),
            Self::Trailer => Some(b"\r\n"),
            _ => None,
        }
    }

    /// Returns how many of `bytes` may pass. A line that is not whole waits for its rest.
    pub(super) fn pass(&mut self, bytes: &[u8], mut data: impl FnMut(&[u8])) -> usize {
        let mut rest = bytes;
        while !rest.is_empty() && !self.has_ended() && *self != Self::Broken {
            let mut take = |most: u64| {
                let (piece, after) = rest.split_at(most.min(rest.len() as u64) as usize);
                data(piece);
                rest = after;
                most - piece.len() as u64
            };
            *self = match *self {
                Self::UntilClose => {
                    take(u64::MAX);
                    Self::UntilClose
                }
                Self::Length(left) => Self::Length(take(left)),
                Self::ChunkData(left) => match take(left) {
                    0 => Self::ChunkEnd,
                    left => Self::ChunkData(left),
                },
                _ => match memchr(b'\n', &rest[..rest.len().min(MOST_LINE_BYTES)]) {
                    Some(end) => self
                        .after_line(&rest[..=end])
                        .inspect(|_| rest = &rest[end + 1..])
                        .unwrap_or(Self::Broken),
                    None if rest.len() < MOST_LINE_BYTES => break,
                    None => Self::Broken,
                },
            };
        }
        bytes.len() - rest.len()
    }

    fn after_line(self, line: &[u8]) -> Option<Self> {
        let text = line.strip_suffix(b"\r\n").filter(|text| !text.contains(&b'\r'))?;
        match (self, text.first()) {
            (Self::ChunkEnd, None) => Some(Self::ChunkSize),
            (Self::Trailer, None) => Some(Self::Length(0)),
            (Self::Trailer, Some(_)) => Some(Self::Trailer),
            (Self::ChunkSize, Some(first)) if first.is_ascii_hexdigit() => {
                match httparse::parse_chunk_size(line).ok()? {
                    httparse::Status::Complete((_, 0)) => Some(Self::Trailer),
                    httparse::Status::Complete((_, size)) => Some(Self::ChunkData(size)),
                    httparse::Status::Partial => None,
                }
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The data, how many bytes passed, and the state after them.
    fn in_pieces(stream: &[u8], size: usize) -> (Vec<u8>, usize, Framing) {
        let (mut framing, mut data, mut passed) = (Framing::ChunkSize, Vec::new(), 0);
        for end in (size..stream.len()).step_by(size).chain([stream.len()]) {
            passed += framing.pass(&stream[passed..end], |piece| data.extend(piece));
        }
        (data, passed, framing)
    }

    #[test]
    fn where_reads_end_makes_no_difference() {
        let body = b"3;x=1\r\n0\r\n\r\nA \r\n0123456789\r\n0\r\nSum: 1\r\n\r\n";
        let stream = [&body[..], b"HTTP/1.1 200"].concat();
        for size in 1..=stream.len() {
            assert_eq!(
                in_pieces(&stream, size),
                (b"0\r\n0123456789".to_vec(), body.len(), Framing::Length(0))
            );
        }
    }

    #[test]
    fn framing_that_a_client_might_read_otherwise_does_not_pass() {
        let long = format!("1;{}\r\n", "x".repeat(MOST_LINE_BYTES));
        for bad in [
            "\r\n",
            "1\n",
            "+1\r\n",
            "0x1\r\n",
            "1;a\rb\r\n",
            "1;a\nb\r\n",
            "10000000000000000\r\n",
            &long,
        ] {
            let stream = format!("1\r\na\r\n{bad}");
            assert_eq!(
                in_pieces(stream.as_bytes(), 5),
                (b"a".to_vec(), 6, Framing::Broken),
                "{bad}"
            );
        }
        assert_eq!(in_pieces(b"1\r\nab\r\n", 1), (b"a".to_vec(), 4, Framing::Broken));
    }
}
