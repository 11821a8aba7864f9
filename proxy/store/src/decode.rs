//! Opens a stream of text. Its content decides how, and not the file's name.

use std::io::{self, Read};

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

pub(crate) const NOT_UTF_8: &str = "the text is not UTF-8, nor UTF-16 with a byte order mark";

/// Undoes gzip and zstd, and gives UTF-8 for whatever a byte order mark names. Also tells whether the
/// text has no such mark, which other readers would trip over.
pub(crate) fn open<'a>(stream: impl Read + 'a) -> io::Result<(Box<dyn Read + 'a>, bool)> {
    let (start, stream) = peek(Box::new(stream))?;
    let (start, stream) = match start[..] {
        [0x1F, 0x8B, ..] => peek(Box::new(MultiGzDecoder::new(stream)))?,
        [0x28, 0xB5, 0x2F, 0xFD, ..] => peek(Box::new(zstd::Decoder::new(stream)?))?,
        _ => (start, stream),
    };
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(stream);
    Ok((Box::new(text), Encoding::for_bom(&start).is_none()))
}

fn peek<'a>(mut stream: Box<dyn Read + 'a>) -> io::Result<(Vec<u8>, Box<dyn Read + 'a>)> {
    let mut start = Vec::new();
    stream.by_ref().take(4).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(io::Cursor::new(start).chain(stream))))
}
