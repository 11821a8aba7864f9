//! Brings a bucket's logs into a local cache, where every reader and DuckDB can have them.
//! A sealed file never changes, so a second question about the same day fetches only what is new.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use futures_util::{StreamExt, TryStreamExt, stream};
use mcpblame_record::micros::DAY;
use mcpblame_record::{Event, Selection, Timestamp};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStoreExt};
use parking_lot::Mutex;

use super::{Bucket, if_there, uploaded, with_timeout};
use crate::cache::is_older;
use crate::folder::{self, Folder, SUMMARIES, has_log_name};
use crate::{Progress, summary};

pub(super) const CONCURRENCY: usize = 16;
const KEPT_TIME: Duration = Duration::from_secs(24 * 3600);
/// Sessions, and what a hash stands for, are filed under the day on which they began.
const MAX_SESSION_DAYS: i64 = 30;
/// A listing is given the time of this many bytes: about a million names.
const LISTING_BYTES: u64 = 16 << 20;
const COPY_ENDING: &str = ".copy";

struct Object {
    meta: ObjectMeta,
    url: String,
    /// `None` until it is asked for.
    fetched: Option<Result<(), String>>,
}

/// The files of one bucket that a period needs, by the paths of their copies.
pub(crate) struct Copies {
    url: String,
    /// `None` if the files were given, and are not to be listed again.
    period: Option<Selection>,
    written_since: Option<SystemTime>,
    cache: Folder,
    objects: Mutex<BTreeMap<PathBuf, Object>>,
}

/// What a copy's name says of its object. It changes whenever that does.
pub(crate) fn version_of(path: &std::path::Path) -> Option<&str> {
    folder::file_name(path).strip_suffix(COPY_ENDING).filter(|it| folder::is_derived_name(it))
}

impl Copies {
    /// Fails only if the bucket cannot be listed, or the cache cannot be written.
    pub(crate) fn list(
        url: &str,
        period: &Selection,
        written_since: Option<SystemTime>,
        cache: &std::path::Path,
    ) -> Result<Self, String> {
        if url.contains('*') {
            return Err("a bucket takes no glob: name a prefix, and use --since and --until".into());
        }
        let copies = Self { period: Some(period.clone()), written_since, ..Self::new(url, cache) };
        Bucket::with(url, async |bucket| {
            Folder::make_private(cache).and_then(|it| tempfile::tempfile_in(it.path)).map_err(
                |error| {
                    format!(
                        "cannot keep copies in {}: {error}. Set MCPBLAME_CACHE_DIR",
                        cache.display()
                    )
                },
            )?;
            copies.add_listing(bucket).await
        })?;
        sweep(&copies.cache);
        Ok(copies)
    }

    pub(super) fn new(url: &str, cache: &std::path::Path) -> Self {
        let (period, written_since, objects) = Default::default();
        let cache = Folder { path: cache.into(), file_mode: Folder::OWNER_ONLY };
        Self { url: url.into(), period, written_since, cache, objects }
    }

    async fn add_listing(&self, bucket: &Bucket) -> Result<(), String> {
        let Some(period) = &self.period else { return Ok(()) };
        let listed = list(bucket, period).await?.into_iter();
        let recent = listed.filter(|meta| Some(meta.last_modified.into()) >= self.written_since);
        recent.for_each(|meta| self.add(bucket, meta));
        Ok(())
    }

    pub(super) fn add(&self, bucket: &Bucket, meta: ObjectMeta) {
        let url = bucket.url_of(&meta.location);
        // A name of our own, because whoever can write to the bucket chooses the key.
        let version = versioned_url(bucket, &meta);
        let path = self.cache.path.join(folder::derived_name(&version) + COPY_ENDING);
        self.objects.lock().entry(path).or_insert(Object { meta, url, fetched: None });
    }

    pub(crate) fn url(&self) -> &str {
        &self.url
    }

    fn paths(&self, is_wanted: impl Fn(&Object) -> bool) -> Vec<PathBuf> {
        let objects = self.objects.lock();
        let mut wanted: Vec<_> = objects.iter().filter(|(_, object)| is_wanted(object)).collect();
        wanted.sort_by_key(|(_, object)| &object.url);
        wanted.into_iter().map(|(path, _)| path.clone()).collect()
    }

    pub(crate) fn logs(&self) -> Vec<PathBuf> {
        self.paths(|object| !is_summary(&object.meta.location))
    }

    pub(crate) fn summaries(&self, kinds: &[String]) -> Vec<PathBuf> {
        self.paths(|object| {
            is_summary(&object.meta.location) && summary::is_of_kinds(&object.url, kinds)
        })
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.objects.lock().values().map(|object| object.meta.size).sum()
    }

    pub(crate) fn url_of(&self, path: &std::path::Path) -> Option<String> {
        Some(self.objects.lock().get(path)?.url.clone())
    }

    /// The URL of each log that could not be fetched, and why.
    pub(crate) fn failures(&self) -> Vec<(String, String)> {
        let failure = |object: &Object| Some((object.url.clone(), object.fetched.clone()?.err()?));
        let objects = self.objects.lock();
        objects.values().filter(|it| !is_summary(&it.meta.location)).filter_map(failure).collect()
    }

    /// An object that has gone was merged into another, so the bucket is then listed again.
    pub(crate) fn bring(&self, is_wanted: impl Fn(&std::path::Path) -> bool, progress: &Progress) {
        let mut wanted = Vec::new();
        for (path, object) in self.objects.lock().iter_mut() {
            if object.fetched.is_none() && is_wanted(path) {
                object.fetched = keep_copy(path, &object.meta).then_some(Ok(()));
                wanted
                    .extend(object.fetched.is_none().then(|| (path.clone(), object.meta.clone())));
            }
        }
        if wanted.is_empty() {
            return;
        }
        progress.expect(wanted.iter().map(|(_, meta)| meta.size).sum());
        let results = Bucket::with(&self.url, async |bucket| {
            let fetches = wanted.iter().map(async |(path, meta)| {
                let is_there = download(bucket, meta, &self.cache, path).await;
                progress.advance(meta.size);
                is_there
            });
            let results: Vec<_> = stream::iter(fetches).buffered(CONCURRENCY).collect().await;
            let has_lost = results.contains(&Ok(false));
            let relisted = if has_lost { self.add_listing(bucket).await } else { Ok(()) };
            let outcome = |is_there| if is_there { Ok(()) } else { relisted.clone() };
            Ok(results.into_iter().map(|result| result.and_then(outcome)).collect())
        });
        let results = results.unwrap_or_else(|cause| vec![Err(cause); wanted.len()]);
        for ((path, _), result) in wanted.into_iter().zip(results) {
            self.objects.lock().entry(path).and_modify(|object| object.fetched = Some(result));
        }
    }
}

/// It changes whenever the object does.
pub(super) fn versioned_url(bucket: &Bucket, meta: &ObjectMeta) -> String {
    let (url, tag) = (bucket.url_of(&meta.location), meta.e_tag.as_deref().unwrap_or_default());
    format!("{url} {} {tag} {}", meta.size, meta.last_modified.timestamp())
}

pub(super) fn is_summary(key: &Path) -> bool {
    key.as_ref().rsplit('/').nth(1) == Some(SUMMARIES)
}

pub(super) async fn list(bucket: &Bucket, period: &Selection) -> Result<Vec<ObjectMeta>, String> {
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
        (is_log(&listed.location) || is_summary(&listed.location))
            && is_wanted(&listed.location, Some(uploaded(listed)), period)
    });
    Ok(objects)
}

/// A summary is needed whenever the calls of its day are.
pub(super) fn partition_of(key: &Path) -> Option<(Event, Timestamp)> {
    if is_summary(key) {
        return Some((Event::Call, Timestamp::parse(key.filename()?.get(..10)?)?));
    }
    let parts: Vec<_> = key.as_ref().split('/').collect();
    parts.windows(2).rev().find_map(|pair| {
        Some((Event::parse(pair[0])?, Timestamp::parse(pair[1].strip_prefix("date=")?)?))
    })
}

/// Whether a file, or a folder if it has no time, may hold what a reader of that period needs.
pub(super) fn is_wanted(key: &Path, uploaded: Option<Timestamp>, period: &Selection) -> bool {
    let Some((event, day)) = partition_of(key) else { return true };
    let ends_after = |since: Timestamp, days: i64| day.plus_micros((1 + days) * DAY) > since;
    let reaches = |since: Timestamp| match event {
        Event::Session
        | Event::SessionStart
        | Event::Contract
        | Event::Shape
        | Event::Dependencies => {
            let is_recent = uploaded.is_none_or(|it| it.plus_micros(DAY) >= since);
            ends_after(since, MAX_SESSION_DAYS) && (is_recent || ends_after(since, 1))
        }
        _ => ends_after(since, 0),
    };
    period.until.is_none_or(|until| day < until) && period.since.is_none_or(reaches)
}

/// Whether there is a copy already. It is then kept for another while.
fn keep_copy(path: &std::path::Path, object: &ObjectMeta) -> bool {
    File::options().write(true).open(path).is_ok_and(|copy| {
        copy.metadata().is_ok_and(|it| it.len() == object.size)
            && copy.set_modified(SystemTime::now()).is_ok()
    })
}

/// Returns whether the object was still there.
pub(super) async fn download(
    bucket: &Bucket,
    object: &ObjectMeta,
    cache: &Folder,
    path: &std::path::Path,
) -> Result<bool, String> {
    let locally = |error: std::io::Error| format!("cannot keep a copy: {error}");
    // Named as a copy is, so that one which a kill leaves is swept.
    let name = folder::random_hex(10) + COPY_ENDING;
    let file = tempfile::Builder::new().prefix(&name).rand_bytes(0).tempfile_in(&cache.path);
    let mut file = file.map_err(locally)?;
    let Some(found) = with_timeout(0, if_there(bucket.store.get(&object.location))).await? else {
        return Ok(false);
    };
    let mut pieces = found.into_stream();
    while let Some(piece) = with_timeout(0, pieces.try_next()).await? {
        file.write_all(&piece).map_err(locally)?;
    }
    file.persist(path).map(|_| true).map_err(|it| locally(it.error))
}

fn sweep(cache: &Folder) {
    for path in folder::entries(&cache.path) {
        if version_of(&path).is_some() && is_older(&path, KEPT_TIME) {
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
