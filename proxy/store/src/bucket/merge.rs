//! Merges a bucket's small tables. A bucket has no locks and no renames, so the order of steps keeps it safe.
//!
//! 1. A note names the sources and the merged object, so that the next run can finish after a kill.
//! 2. The merged object is uploaded. Its name sorts after those of its sources, so a listing that comes too
//!    late for a source is still in time for it.
//! 3. Once the bucket confirms its size, the sources are deleted, and then the note.

use std::collections::BTreeMap;
use std::io::{self, Read, Seek};
use std::path::PathBuf;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use mcpblame_record::{Event, Timestamp};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStoreExt};
use serde::{Deserialize, Serialize};

use super::copies::{CONCURRENCY, download, partition_of};
use super::listing::{last_upload, merged_until};
use super::{Bucket, if_there, uploaded, with_timeout};
use crate::folder::{self, Folder};
use crate::merge::{Policy, check, merged};
use crate::table::TableWriter;
use crate::{Compacted, Problem};

/// Query engines skip a name that starts like this.
const NOTES: &str = "_merging";
/// A note whose merged object has not come by then is from a run that was killed.
const NOTE_TIME: Duration = Duration::from_secs(24 * 3600);

/// The key of the merged object, and the names of its sources in the same folder.
#[derive(Serialize, Deserialize)]
struct Note {
    merged: String,
    bytes: u64,
    sources: Vec<String>,
}

fn is_ours(key: &Path) -> bool {
    merged_until(key).is_some() || key.filename().is_some_and(folder::is_our_table_file)
}

fn folder_of(key: &Path) -> Path {
    key.parts().take(key.parts().count().saturating_sub(1)).collect()
}

/// Deletes the sources that a killed run has left.
pub(super) async fn finish_earlier(bucket: &Bucket) -> Result<(), String> {
    let notes = bucket.prefix.clone().join(NOTES);
    let mut objects =
        with_timeout(0, bucket.store.list_with_delimiter(Some(&notes))).await?.objects;
    objects.retain(|object| object.location.filename().is_some_and(folder::is_derived_name));
    for object in objects {
        let fetch = if_there(async { bucket.store.get(&object.location).await?.bytes().await });
        let note =
            with_timeout(object.size, fetch).await?.and_then(|it| serde_json::from_slice(&it).ok());
        let is_finished = match note {
            Some(note) => delete_sources(bucket, &note).await?,
            None => false,
        };
        if is_finished || crate::now().since(uploaded(&object)) > NOTE_TIME {
            bucket.delete(&object.location).await?;
        }
    }
    Ok(())
}

/// Returns whether the merged object is there, without which nothing is deleted.
async fn delete_sources(bucket: &Bucket, note: &Note) -> Result<bool, String> {
    let merged = Path::parse(&note.merged).map_err(|error| error.to_string())?;
    let found = with_timeout(0, if_there(bucket.store.head(&merged))).await?;
    if !merged.prefix_matches(&bucket.prefix) || found.is_none_or(|it| it.size != note.bytes) {
        return Ok(false);
    }
    let sources = note.sources.iter().map(|name| folder_of(&merged).join(name.as_str()));
    let deletions = sources
        .filter(|key| is_ours(key) && *key < merged)
        .map(async |key| bucket.delete(&key).await);
    stream::iter(deletions).buffer_unordered(CONCURRENCY).try_collect::<()>().await.map(|()| true)
}

/// Merges those of `objects` that are small tables of ours, and were uploaded before `until`.
pub(super) async fn small_objects(
    bucket: &Bucket,
    objects: &[ObjectMeta],
    until: Timestamp,
    result: &mut Compacted,
) {
    let mut folders = BTreeMap::<_, Vec<_>>::new();
    for object in objects
        .iter()
        .filter(|object| object.size < Policy::FULL.small_bytes && uploaded(object) <= until)
    {
        if let Some((event, _)) =
            partition_of(&object.location).filter(|_| is_ours(&object.location))
        {
            folders.entry((folder_of(&object.location), event)).or_default().push(object);
        }
    }
    for ((place, event), mut small) in folders {
        small.sort_by_key(|object| (last_upload(object), &object.location));
        for group in Policy::FULL.groups(&small, |object| object.size) {
            if let Err(cause) = merge(bucket, event, group, result).await {
                result.add_problems([Problem { file: bucket.url_of(&place), line: None, cause }]);
            }
        }
    }
}

async fn merge(
    bucket: &Bucket,
    event: Event,
    group: &[&ObjectMeta],
    result: &mut Compacted,
) -> Result<(), String> {
    let locally = |error: io::Error| format!("cannot use the temporary folder: {error}");
    let scratch = tempfile::tempdir().map_err(locally)?;
    let scratch = &Folder { path: scratch.path().into(), file_mode: Folder::OWNER_ONLY };
    let fetches = group.iter().enumerate().map(async |(number, &object)| {
        let copy = scratch.path.join(number.to_string());
        Ok::<_, String>(download(bucket, object, scratch, &copy).await?.then_some((object, copy)))
    });
    // One that has gone was merged by another run.
    let fetched: Vec<_> = stream::iter(fetches).buffered(CONCURRENCY).try_collect().await?;
    let mut sources: Vec<(&ObjectMeta, PathBuf)> = fetched.into_iter().flatten().collect();
    sources.retain(|(object, copy)| {
        check(copy, event).unwrap_or_else(|error| {
            let file = bucket.url_of(&object.location);
            result.add_problems([Problem { file, line: None, cause: error.to_string() }]);
            false
        })
    });
    if sources.len() < 2 {
        return Ok(());
    }
    let write = || -> io::Result<Vec<u8>> {
        let table = TableWriter::create(scratch, event, PathBuf::new())?;
        let (table, mut content) =
            (merged(table, sources.iter().map(|(_, copy)| &**copy))?, Vec::new());
        table.file().rewind()?;
        table.file().read_to_end(&mut content).map(|_| content)
    };
    let content = write().map_err(locally)?;

    let names: Vec<_> =
        sources.iter().filter_map(|(it, _)| Some(it.location.filename()?.to_owned())).collect();
    let after =
        |it: &ObjectMeta| merged_until(&it.location).map(|time| time.plus(Duration::from_secs(1)));
    let newest =
        sources.iter().map(|(it, _)| after(it).unwrap_or(uploaded(it))).max().unwrap_or_default();
    let place = folder_of(&sources[0].0.location);
    let hash = folder::derived_name(&format!("{place} {}", names.join(" ")));
    let key = place.join(format!("merged-{}-{hash}.parquet", folder::time_prefix(newest)));
    let note = Note { merged: key.to_string(), bytes: content.len() as u64, sources: names };
    let note_key = bucket.prefix.clone().join(NOTES).join(hash);
    bucket.put(&note_key, serde_json::json!(note).to_string().into()).await?;
    bucket.put(&key, content.into()).await?;
    if !delete_sources(bucket, &note).await? {
        return Err("the merged file is not there after its upload, so its sources stay".into());
    }
    result.merged_files += sources.len() as u64;
    result.merged_into += 1;
    bucket.delete(&note_key).await
}
