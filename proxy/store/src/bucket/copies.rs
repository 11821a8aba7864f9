//! Brings a bucket's logs into a local cache, where every reader and DuckDB can have them.
//! A sealed file never changes, so a second question about the same day fetches only what is new.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use futures_util::{StreamExt, TryStreamExt, stream};
use mcpblame_record::{Event, Selection, Timestamp};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStoreExt};

use super::{Bucket, with_timeout};
use crate::folder::{self, Folder, has_log_name};
use crate::{Progress, remote};

const CONCURRENCY: usize = 16;
const KEPT_TIME: Duration = Duration::from_secs(24 * 3600);
const DAY_MICROS: i64 = 86_400_000_000;
/// Sessions, and what a hash stands for, are filed under the day on which they began.
const MAX_SESSION_DAYS: i64 = 30;
/// A listing is given the time of this many bytes: about a million names.
const LISTING_BYTES: u64 = 16 << 20;
const COPY_ENDING: &str = ".copy";

pub(crate) struct Fetched {
    pub(crate) url: String,
    pub(crate) copy: Result<PathBuf, String>,
}

/// Fails only if the bucket cannot be listed, or the cache cannot be written.
pub(crate) fn fetch(
    url: &str,
    period: &Selection,
    written_since: Option<SystemTime>,
    cache: &std::path::Path,
    progress: &Progress,
) -> Result<Vec<Fetched>, String> {
    if url.contains('*') {
        return Err("a bucket takes no glob: name a prefix, and use --since and --until".into());
    }
    let runtime = remote::runtime().map_err(|error| error.to_string())?;
    let bucket = Bucket::open(url, true)?;
    let owned =
        |path: &std::path::Path| Folder { path: path.into(), file_mode: Folder::OWNER_ONLY };
    // Its parent is usually the log folder, which must not come to be with wider permissions.
    let _ = cache.parent().map(|parent| owned(parent).make(""));
    let cache = owned(cache);
    cache.make("").and_then(tempfile::tempfile_in).map_err(|error| {
        format!("cannot keep copies in {}: {error}. Set MCPBLAME_CACHE_DIR", cache.path.display())
    })?;
    let fetched = runtime.block_on(async {
        let mut objects = list(&bucket, period).await?;
        objects.retain(|object| Some(object.last_modified.into()) >= written_since);
        progress.expect(objects.iter().map(|object| object.size).sum());
        let fetches = objects.iter().map(async |object| {
            let url = bucket.url_of(&object.location);
            // A name of our own, because whoever can write to the bucket chooses the key.
            let version =
                format!("{url} {} {:?} {}", object.size, object.e_tag, object.last_modified);
            let path = cache.path.join(folder::derived_name(&version) + COPY_ENDING);
            let copy = download(&bucket, object, &cache, &path).await.map(|()| path);
            progress.advance(object.size);
            Fetched { url, copy }
        });
        Ok(stream::iter(fetches).buffer_unordered(CONCURRENCY).collect().await)
    });
    runtime.shutdown_background();
    sweep(&cache);
    fetched
}

async fn list(bucket: &Bucket, period: &Selection) -> Result<Vec<ObjectMeta>, String> {
    let (mut level, mut objects) = (vec![bucket.prefix.clone()], Vec::new());
    while !level.is_empty() {
        let listings = level.iter().map(|prefix| {
            with_timeout(LISTING_BYTES, bucket.store.list_with_delimiter(Some(prefix)))
        });
        let listings: Vec<_> =
            stream::iter(listings).buffer_unordered(CONCURRENCY).try_collect().await?;
        level.clear();
        for listing in listings {
            level.extend(
                listing.common_prefixes.into_iter().filter(|it| is_wanted(it, None, period)),
            );
            objects.extend(listing.objects);
        }
    }
    let is_log = |key: &Path| key.filename().is_some_and(has_log_name);
    if objects.is_empty() && is_log(&bucket.prefix) {
        return Ok(vec![with_timeout(0, bucket.store.head(&bucket.prefix)).await?]);
    }
    objects.retain(|listed| {
        let uploaded = Timestamp::from_micros(listed.last_modified.timestamp_micros());
        is_log(&listed.location) && is_wanted(&listed.location, Some(uploaded), period)
    });
    Ok(objects)
}

/// Whether a file, or a folder if it has no time, may hold what a reader of that period needs.
pub(super) fn is_wanted(key: &Path, uploaded: Option<Timestamp>, period: &Selection) -> bool {
    let parts: Vec<_> = key.as_ref().split('/').collect();
    let partition = parts.windows(2).rev().find_map(|pair| {
        Some((Event::parse(pair[0])?, Timestamp::parse(pair[1].strip_prefix("date=")?)?))
    });
    let Some((event, day)) = partition else { return true };
    let ends_after = |since: Timestamp, days: i64| day.plus_micros((1 + days) * DAY_MICROS) > since;
    let reaches = |since: Timestamp| match event {
        Event::Session
        | Event::SessionStart
        | Event::Contract
        | Event::Shape
        | Event::Dependencies => {
            let is_recent = uploaded.is_none_or(|it| it.plus_micros(DAY_MICROS) >= since);
            ends_after(since, MAX_SESSION_DAYS) && (is_recent || ends_after(since, 1))
        }
        _ => ends_after(since, 0),
    };
    period.until.is_none_or(|until| day < until) && period.since.is_none_or(reaches)
}

async fn download(
    bucket: &Bucket,
    object: &ObjectMeta,
    cache: &Folder,
    path: &std::path::Path,
) -> Result<(), String> {
    if let Ok(copy) = File::options().write(true).open(path)
        && copy.metadata().is_ok_and(|it| it.len() == object.size)
        && copy.set_modified(SystemTime::now()).is_ok()
    {
        return Ok(());
    }
    let locally = |error: std::io::Error| format!("cannot keep a copy: {error}");
    let mut file =
        tempfile::Builder::new().suffix(COPY_ENDING).tempfile_in(&cache.path).map_err(locally)?;
    let mut pieces = with_timeout(0, bucket.store.get(&object.location)).await?.into_stream();
    while let Some(piece) = with_timeout(0, pieces.try_next()).await? {
        file.write_all(&piece).map_err(locally)?;
    }
    file.persist(path).map(drop).map_err(|it| locally(it.error))
}

fn sweep(cache: &Folder) {
    for path in folder::entries(&cache.path) {
        let age = path.metadata().ok().and_then(|it| it.modified().ok()?.elapsed().ok());
        if folder::file_name(&path).ends_with(COPY_ENDING) && age > Some(KEPT_TIME) {
            let _ = fs::remove_file(path);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_session_is_fetched_only_if_it_can_have_lasted_into_the_period() {
        let (since, until) =
            (Timestamp::parse("2026-03-10T12:00Z"), Timestamp::parse("2026-03-12"));
        let wants = |event: &str, date: &str, uploaded: &str| {
            let key = Path::from(format!("eu/mcp_{event}/date=2026-{date}/a.parquet"));
            let period = Selection { since, until, ..Selection::default() };
            is_wanted(&key, Timestamp::parse(&format!("2026-{uploaded}")), &period)
        };
        let calls = ["03-09", "03-10", "03-11", "03-12"].map(|day| wants("call", day, "03-12"));
        assert_eq!(calls, [false, true, true, false]);
        assert!(wants("session", "03-01", "03-11") && !wants("session", "03-01", "03-02"));
        assert!(!wants("session", "01-01", "03-11"));
    }
}
