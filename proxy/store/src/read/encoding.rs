//! Undoes what was done to a text file: compression, and the encodings that Windows saves in.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::{UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

const BUFFER_BYTES: usize = 128 << 10;

type Stream<'a> = Box<dyn Read + 'a>;

fn peek<'a>(mut stream: Stream<'a>) -> io::Result<(Vec<u8>, Stream<'a>)> {
    let mut start = Vec::new();
    stream.by_ref().take(4).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(io::Cursor::new(start).chain(stream))))
}

/// The stream as UTF-8, and whether it was that already. Content decides, not the file's name.
pub(super) fn open<'a>(stream: impl Read + 'a) -> io::Result<(impl BufRead + 'a, bool)> {
    let (start, stream) = peek(Box::new(stream))?;
    let (start, stream) = match start[..] {
        [0x1F, 0x8B, ..] => peek(Box::new(MultiGzDecoder::new(stream)))?,
        [0x28, 0xB5, 0x2F, 0xFD] => peek(Box::new(zstd::Decoder::new(stream)?))?,
        _ => (start, stream),
    };
    let encoding = match start[..] {
        [0xFF, 0xFE, ..] | [1..=255, 0, 1..=255, 0] => Some(UTF_16LE),
        [0xFE, 0xFF, ..] | [0, 1..=255, 0, 1..=255] => Some(UTF_16BE),
        _ => None,
    };
    let stream: Stream<'a> = match encoding {
        Some(_) => Box::new(DecodeReaderBytesBuilder::new().encoding(encoding).build(stream)),
        None => stream,
    };
    Ok((BufReader::with_capacity(BUFFER_BYTES, stream), encoding.is_none()))
}
