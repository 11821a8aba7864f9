//! `compact` on a bucket: it merges the pods' small tables, and summarises each day that is over.
//!
//! The listing alone says what is due, so a run with nothing to do fetches no log.

use std::collections::BTreeMap;

use mcpblame_record::{Selection, Stretch, SummarySink};
use object_store::ObjectMeta;

use super::copies::{Copies, is_summary, list, partition_of};
use super::{Bucket, merge};
use crate::folder::SUMMARIES;
use crate::{Compacted, Compaction, Logs, Problem, summary};

/// The tables and the summaries of one date.
#[derive(Default)]
struct Day {
    tables: Vec<ObjectMeta>,
    summaries: Vec<ObjectMeta>,
}

impl Day {
    fn has_summary(&self, name: &str) -> bool {
        let newest = self.tables.iter().map(|table| table.last_modified).max();
        self.summaries.iter().any(|object| {
            object.location.filename() == Some(name) && Some(object.last_modified) >= newest
        })
    }
}

pub(crate) fn compact<S: SummarySink>(
    url: &str,
    how: &Compaction<'_, S>,
    result: &mut Compacted,
) -> Result<(), String> {
    let (until, merged_before) = (crate::now().minus(how.min_age), result.merged_into);
    let objects = Bucket::with(url, async |bucket| {
        merge::finish_earlier(bucket).await?;
        let objects = list(bucket, &Selection::default()).await?;
        merge::small_objects(bucket, &objects, until, result).await;
        if result.merged_into == merged_before {
            Ok(objects)
        } else {
            list(bucket, &Selection::default()).await
        }
    })?;
    let (bytes, mut days) =
        (objects.iter().map(|object| object.size).sum(), BTreeMap::<_, Day>::new());
    let bucket = Bucket::with(url, async |bucket| Ok(bucket.clone()))?;
    for object in objects {
        let Some((_, date)) = partition_of(&object.location) else { continue };
        let day = days.entry(Stretch::day_of(Some(date))).or_default();
        match is_summary(&object.location) {
            true if object.location.prefix_matches(&bucket.prefix.clone().join(SUMMARIES)) => {
                day.summaries.push(object)
            }
            true => {}
            false => day.tables.push(object),
        }
    }
    for (stretch, day) in days.iter().filter(|(stretch, _)| stretch.end <= until.micros()) {
        let mut sinks = (how.sinks)();
        sinks.retain(|sink| sink.takes_summaries(bytes) && !day.tables.is_empty());
        if let Err(cause) = summarise((url, &bucket), *stretch, day, sinks, result) {
            result.add_problems([Problem {
                file: bucket.url_of(&bucket.prefix.clone().join(SUMMARIES)),
                line: None,
                cause,
            }]);
        }
    }
    Ok(())
}

/// Also deletes the day's summaries of any other kind.
fn summarise(
    (url, bucket): (&str, &Bucket),
    stretch: Stretch,
    day: &Day,
    mut sinks: Vec<impl SummarySink>,
    result: &mut Compacted,
) -> Result<(), String> {
    let kinds: Vec<_> = sinks.iter().flat_map(summary::stored_kind).collect();
    let is_outdated = |it: &&ObjectMeta| !summary::is_of_kinds(it.location.as_ref(), &kinds);
    let outdated: Vec<_> = day.summaries.iter().filter(is_outdated).collect();
    sinks.retain(|sink| {
        summary::stored_kind(sink)
            .is_some_and(|kind| !day.has_summary(&summary::file_name(stretch, &kind)))
    });
    if sinks.is_empty() && outdated.is_empty() {
        return Ok(());
    }
    let scratch =
        tempfile::tempdir().map_err(|error| format!("cannot use the temporary folder: {error}"))?;
    let copies = Copies::new(url, scratch.path());
    day.tables.iter().for_each(|table| copies.add(bucket, table.clone()));
    let (logs, mut new) = (Logs::from_copies(copies), Vec::new());
    for mut sink in sinks {
        let (summaries, unread) = logs.summarise_days(&mut sink);
        // A table that could not be fetched would be missing from it.
        let is_whole = unread.is_empty();
        result.add_problems(unread.problems);
        for (header, mut packed) in
            summaries.into_iter().filter(|(it, _)| is_whole && it.day == stretch.start)
        {
            let mut content = Vec::new();
            packed.write(&header, &mut content).map_err(|error| error.to_string())?;
            new.push((bucket.prefix.clone().join(SUMMARIES).join(header.file_name()), content));
        }
    }
    let has_new = !new.is_empty();
    Bucket::with(url, async |bucket| {
        for (key, content) in new {
            bucket.put(&key, content.into()).await?;
        }
        for object in outdated {
            bucket.delete(&object.location).await?;
        }
        Ok(())
    })?;
    result.summarised_days += u64::from(has_new);
    Ok(())
}
