//! Undoes `Content-Encoding` on the observer's copy, a small piece at a time.

use std::io::{self, Write};

use flate2::write::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};

use crate::memory::Charge;

/// Input is fed in slices this small, so that a bomb is noticed before it has filled memory.
const SLICE_BYTES: usize = 512;
/// RFC 9659 lets an HTTP peer refuse windows above 8 MiB. This allows 32.
const ZSTD_WINDOW_LOG: u32 = 25;
/// Its context and block buffers. The window's pages are touched only as output fills them.
const ZSTD_BASE_BYTES: usize = 256 << 10;
const MAX_LAYERS: usize = 3;

/// The body cannot be read: an unknown or damaged encoding, or more output than allowed.
#[derive(Debug)]
pub(crate) struct Undecodable;

/// Refuses output past `room`.
#[derive(Default)]
struct Capped {
    bytes: Vec<u8>,
    room: usize,
}

impl Write for Capped {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.room = self.room.checked_sub(bytes.len()).ok_or(io::ErrorKind::FileTooLarge)?;
        self.bytes.extend_from_slice(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

trait Codec: Write + Send {
    fn output(&mut self) -> &mut Capped;
}

macro_rules! codecs {
    ($($codec:ty),*) => {$(
        impl Codec for $codec {
            fn output(&mut self) -> &mut Capped {
                self.get_mut()
            }
        }
    )*};
}

codecs!(
    MultiGzDecoder<Capped>,
    ZlibDecoder<Capped>,
    DeflateDecoder<Capped>,
    brotli_decompressor::DecompressorWriter<Capped>,
    zstd::stream::write::Decoder<'static, Capped>
);

enum Layer {
    /// `deflate` should have a zlib header, and some servers leave it out. The first byte tells.
    UnseenDeflate,
    /// zstd is written in C, and so has a charge.
    Ready(Box<dyn Codec>, Option<Charge>),
}

/// The layers in the order in which they come off. None for a plain body.
pub(crate) struct Decoder(Vec<Layer>);

impl Decoder {
    pub(crate) fn new(content_encoding: &str) -> Result<Self, Undecodable> {
        let mut layers = Vec::new();
        for name in content_encoding.rsplit(',') {
            let output = Capped::default();
            layers.push(match name.trim().to_ascii_lowercase().as_str() {
                "" | "chunked" | "identity" | "none" | "utf-8" => continue,
                _ if layers.len() == MAX_LAYERS => return Err(Undecodable),
                "gzip" | "x-gzip" => Layer::Ready(Box::new(MultiGzDecoder::new(output)), None),
                "deflate" => Layer::UnseenDeflate,
                "br" => Layer::Ready(
                    Box::new(brotli_decompressor::DecompressorWriter::new(output, 4096)),
                    None,
                ),
                "zstd" => {
                    let mut zstd =
                        zstd::stream::write::Decoder::new(output).or(Err(Undecodable))?;
                    zstd.window_log_max(ZSTD_WINDOW_LOG).or(Err(Undecodable))?;
                    let mut charge = Charge::default();
                    charge.add_up_to(ZSTD_BASE_BYTES, ZSTD_BASE_BYTES);
                    Layer::Ready(Box::new(zstd), Some(charge))
                }
                _ => return Err(Undecodable),
            });
        }
        Ok(Self(layers))
    }

    pub(crate) fn is_plain(&self) -> bool {
        self.0.is_empty()
    }

    /// `each` takes plain bytes and returns how many more the message in progress may have.
    pub(crate) fn push(
        &mut self,
        bytes: &[u8],
        mut room: usize,
        each: &mut dyn FnMut(&[u8]) -> usize,
    ) -> Result<(), Undecodable> {
        decode(&mut self.0, bytes, &mut room, each)
    }
}

fn decode(
    layers: &mut [Layer],
    bytes: &[u8],
    room: &mut usize,
    each: &mut dyn FnMut(&[u8]) -> usize,
) -> Result<(), Undecodable> {
    let Some((layer, inner)) = layers.split_first_mut() else {
        *room = each(bytes);
        return Ok(());
    };
    for slice in bytes.chunks(SLICE_BYTES) {
        if matches!(layer, Layer::UnseenDeflate) {
            *layer = Layer::Ready(
                if slice[0] & 0x8F == 0x08 {
                    Box::new(ZlibDecoder::new(Capped::default()))
                } else {
                    Box::new(DeflateDecoder::new(Capped::default()))
                },
                None,
            );
        }
        if let Layer::Ready(codec, charge) = layer {
            codec.output().room = *room;
            let written = codec.write_all(slice).and_then(|()| codec.flush());
            let output = std::mem::take(&mut codec.output().bytes);
            charge
                .iter_mut()
                .for_each(|charge| charge.add_up_to(output.len(), 1 << ZSTD_WINDOW_LOG));
            // Events that came before the damage still count.
            decode(inner, &output, room, each)?;
            written.or(Err(Undecodable))?;
        }
    }
    Ok(())
}
