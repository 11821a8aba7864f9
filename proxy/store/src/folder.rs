//! A log folder: what its files are called, and who may read them.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use mcpblame_observe::Masked;
use mcpblame_record::{Event, Timestamp};
use sha2::{Digest, Sha256};

pub(crate) const CONTRACTS: &str = "contracts";
pub(crate) const JOURNAL: &str = "journal";
/// Holds the time up to which retention has removed records.
pub(crate) const PRUNED: &str = "pruned-until";
pub(crate) const LEFTOVER: &str = "leftover";
/// Query engines skip a name that starts like this.
pub(crate) const SUMMARIES: &str = "_summaries";
pub(crate) const WRITERS: &str = "writers";
const SLUG_BYTES: usize = 64;
const ENDINGS: &[&str] = &[".jsonl", ".ndjson", ".parquet"];
const COMPRESSED_ENDINGS: &[&str] = &[".gz", ".zst", ".zstd"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Folder {
    pub path: PathBuf,
    /// Of new files, on Unix. Folders also get the search bit for whoever may read.
    pub file_mode: u32,
}

impl Folder {
    pub const OWNER_ONLY: u32 = 0o600;

    /// The log folder that `file` is part of. New files there take its permissions.
    pub(crate) fn holding(file: &Path) -> Self {
        let parent = file.parent().unwrap_or(file);
        let levels = match file_name(parent) {
            JOURNAL | LEFTOVER => 1,
            partition if partition.starts_with("date=") => 2,
            _ => 0,
        };
        let path = parent.ancestors().nth(levels).unwrap_or(parent).to_owned();
        Self { path, file_mode: mode_of(file).unwrap_or(Self::OWNER_ONLY) | Self::OWNER_ONLY }
    }

    /// The folder at `relative`, made if need be.
    pub fn make(&self, relative: impl AsRef<Path>) -> io::Result<PathBuf> {
        let path = self.path.join(relative);
        if path.is_dir() {
            return Ok(path);
        }
        if let Some(parent) = self.path.parent() {
            fs::create_dir_all(parent)?;
        }
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(
            &mut builder,
            self.file_mode | (self.file_mode & 0o444) >> 2,
        );
        builder.recursive(true).create(&path)?;
        Ok(path)
    }

    /// A cache is usually in the log folder, which must not come to be with wider permissions. So all
    /// the folders above it that are missing become their owner's alone too.
    pub(crate) fn make_private(path: &Path) -> io::Result<Self> {
        let all = Self { path: PathBuf::new(), file_mode: Self::OWNER_ONLY };
        Ok(Self { path: all.make(path)?, ..all })
    }

    /// Whether it holds logs of this server, going by the names of its files.
    pub fn has_server(&self, server: &str) -> bool {
        entries(&self.path).iter().any(|it| is_log_of(it, server))
            || self.path.join(contracts_of(server)).is_dir()
    }

    /// Adds a JSONL log of one server, whole or not at all.
    pub fn add_log(&self, server: &str, records: &[Masked]) -> io::Result<()> {
        let mut lines = Vec::new();
        records.iter().for_each(|record| record.write_line(&mut lines));
        let make = |path: &Path| self.options().create_new(true).open(path);
        let mut file = tempfile::Builder::new().make_in(self.make("")?, make)?;
        file.write_all(&lines)?;
        file.as_file().sync_all()?;
        let paths = (1..).map(|it| self.path.join(log_name(server, &crate::now().date(), it)));
        Ok(file
            .persist_noclobber(paths.into_iter().find(|it| !it.exists()).unwrap_or_default())
            .map(drop)?)
    }

    pub(crate) fn options(&self) -> OpenOptions {
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, self.file_mode);
        options.read(true).write(true).create(true).truncate(false);
        options
    }

    /// Every `EVENT/date=DATE` folder.
    pub(crate) fn partitions(&self) -> Vec<(Event, PathBuf)> {
        let tables =
            Event::ALL.iter().map(|&event| (event, entries(&self.path.join(event.word()))));
        let all =
            tables.flat_map(|(event, paths)| paths.into_iter().map(move |path| (event, path)));
        all.filter(|(_, path)| file_name(path).starts_with("date=")).collect()
    }

    /// The key of tenants' hashes, made on first use. Every process on this folder gets the same.
    pub fn hash_key(&self) -> io::Result<Vec<u8>> {
        let path = self.make("")?.join("hash.key");
        let owner_only = Self { file_mode: Self::OWNER_ONLY, ..self.clone() };
        let mut file = owner_only.options().open(&path).or_else(|_| File::open(&path))?;
        file.lock()?;
        let mut key = Vec::new();
        file.read_to_end(&mut key)?;
        if key.trim_ascii().is_empty() {
            key = random_hex(32).into_bytes();
            file.write_all(&key)?;
        }
        Ok(key.trim_ascii().to_vec())
    }
}

fn mode_of(_path: &Path) -> Option<u32> {
    #[cfg(unix)]
    return fs::metadata(_path)
        .ok()
        .map(|metadata| std::os::unix::fs::MetadataExt::mode(&metadata) & 0o666);
    #[cfg(not(unix))]
    None
}

/// Where a server's contracts are, relative to the log folder. Two names may have one slug.
pub(crate) fn contracts_of(server: &str) -> PathBuf {
    Path::new(CONTRACTS).join(format!("{}-{}", slug(server), &derived_name(server)[..6]))
}

/// One of the records in `DIR/contracts/SERVER-HASH/`.
pub(crate) fn is_kept_contract(path: &Path) -> bool {
    let name = file_name(path);
    name.starts_with("c1_")
        && name.ends_with(".json")
        && path.ancestors().nth(2).is_some_and(|it| it.ends_with(CONTRACTS))
}

/// Sorted. A folder that is missing or unreadable has none.
pub fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// Removes the folder that `file` was in, if that is empty now and its day is over.
pub(crate) fn remove_partition_if_past(file: &Path) {
    let is_past = |partition: &&Path| {
        file_name(partition).strip_prefix("date=").is_some_and(|date| *date < *crate::now().date())
    };
    let _ = file.parent().filter(is_past).map(fs::remove_dir);
}

pub(crate) fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// A server's name as part of a file name, on any system.
pub(crate) fn slug(server: &str) -> String {
    let safe = |c: char| if c.is_ascii_alphanumeric() || "._-".contains(c) { c } else { '_' };
    let slug: String = server.chars().map(safe).take(SLUG_BYTES).collect();
    // `*.jsonl` does not match a leading dot, and jq would take a leading dash for a flag.
    let slug = slug.trim_start_matches(['.', '-', '_']);
    if slug.is_empty() { "server".to_owned() } else { slug.to_owned() }
}

pub(crate) fn log_name(server: &str, date: &str, number: u32) -> String {
    format!("{}-{date}-{number}.jsonl", slug(server))
}

/// The date in a name that `log_name` made. Other files in the folder are not ours to touch.
pub(crate) fn date_of_log(name: &str) -> Option<&str> {
    slug_and_date(name).map(|(_, date)| date)
}

pub(crate) fn slug_and_date(name: &str) -> Option<(&str, &str)> {
    let (rest, number) = name.strip_suffix(".jsonl")?.rsplit_once('-')?;
    let (slug, date) = rest.split_at_checked(rest.len().checked_sub("-0000-00-00".len())?)?;
    let date = date.strip_prefix('-')?;
    let fits =
        |(byte, model): (u8, u8)| if model == b'0' { byte.is_ascii_digit() } else { byte == model };
    (number.parse::<u32>().is_ok() && date.bytes().zip(*b"0000-00-00").all(fits))
        .then_some((slug, date))
}

/// Also as logrotate renames them.
pub(crate) fn has_log_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let plain =
        COMPRESSED_ENDINGS.iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(&name);
    let unrotated = plain.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.' || c == '-');
    ENDINGS.iter().any(|ending| unrotated.ends_with(ending))
}

pub fn random_hex(bytes: usize) -> String {
    let mut random = vec![0; bytes];
    getrandom::fill(&mut random).expect("the system has a source of random numbers");
    hex::encode(&random)
}

/// Names a file after what it is made from, so that making it twice leaves one.
pub fn derived_name(source: &str) -> String {
    hex::encode(&Sha256::digest(source)[..10])
}

pub(crate) fn is_derived_name(name: &str) -> bool {
    name.len() == 20 && name.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Eight digits that sort as the times do.
pub(crate) fn time_prefix(time: Timestamp) -> String {
    format!("{:08x}", (time.micros() / 1_000_000).clamp(0, u32::MAX.into()))
}

/// Whether a Parquet file has a name from `derived_name`.
pub(crate) fn is_our_table_file(name: &str) -> bool {
    let stem = name.strip_suffix(".parquet").and_then(|stem| stem.split_once('-'));
    stem.is_some_and(|(hash, _)| is_derived_name(hash))
}

/// Going by its name.
pub(crate) fn is_log_of(path: &Path, server: &str) -> bool {
    slug_and_date(file_name(path)).is_some_and(|(own, _)| own == slug(server))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_server_name_makes_a_plain_file_name_that_we_recognise() {
        for server in
            ["../../etc/passwd", "@scope/name", "localhost:80", "", "-", "漢字", &"x".repeat(999)]
        {
            let name = log_name(server, "2026-03-02", 12);
            assert!(
                name.starts_with(|c: char| c.is_ascii_alphanumeric()) && !name.contains('/'),
                "{name}"
            );
            assert_eq!(date_of_log(&name), Some("2026-03-02"));
        }
        assert_eq!(date_of_log("agent-logs-2026-02-17.jsonl"), None);
    }
}
