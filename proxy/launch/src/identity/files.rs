//! Tells source files from programs, and hashes them.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

const MAX_HASHED_BYTES: u64 = 1 << 30;
pub(super) const SOURCE_ENDINGS: &[&str] =
    &["R", "cjs", "dart", "exs", "jl", "js", "lua", "mjs", "mts", "pl", "py", "rb", "swift", "ts"];

pub(super) fn is_source(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| SOURCE_ENDINGS.iter().any(|ending| extension == *ending))
        && path.is_file()
}

/// A CRC-32 tells builds apart, and SHA-256 would keep a short session waiting for a large file.
pub(super) fn short_hash(path: &Path) -> Option<String> {
    path.metadata().ok().filter(|it| it.is_file() && it.len() <= MAX_HASHED_BYTES)?;
    let mut summed = flate2::CrcWriter::new(std::io::sink());
    std::io::copy(&mut BufReader::with_capacity(32 << 10, File::open(path).ok()?), &mut summed)
        .ok()?;
    Some(format!("{:08x}", summed.crc().sum()))
}
