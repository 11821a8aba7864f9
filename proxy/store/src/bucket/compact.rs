//! `compact` on a bucket: it merges the pods' small tables, and summarises each day that is over.
//!
//! The listing alone says what is due, so a run with nothing to do fetches no log. For that, a summary
//! is named after the tables that it was made from.

use std::collections::BTreeMap;

use mcpblame_record::{Selection, Stretch, SummarySink};
use object_store::ObjectMeta;

use super::copies::{Copies, is_summary, list, partition_of, versioned_url};
use super::{Bucket, merge};
use crate::folder::SUMMARIES;
use crate::{Compacted, Compaction, Logs, Problem, summary};

/// The tables and the summaries of one date.
#[derive(Default)]
struct Day {
    tables: Vec<ObjectMeta>,
    summaries: Vec<ObjectMeta>,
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
            true if is_our_summary(&bucket, &object) => day.summaries.push(object),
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

/// One under a longer prefix is for the readers of that prefix.
fn is_our_summary(bucket: &Bucket, object: &ObjectMeta) -> bool {
    object.location.prefix_matches(&bucket.prefix.clone().join(SUMMARIES))
        && object.location.filename().is_some_and(summary::is_file_name)
}

/// Also deletes the day's summaries of other kinds, or of other tables.
fn summarise(
    (url, bucket): (&str, &Bucket),
    stretch: Stretch,
    day: &Day,
    mut sinks: Vec<impl SummarySink>,
    result: &mut Compacted,
) -> Result<(), String> {
    let mut tables: Vec<_> = day.tables.iter().map(|table| versioned_url(bucket, table)).collect();
    tables.sort();
    let (place, tables) = (bucket.prefix.clone().join(SUMMARIES), tables.join("\n"));
    let key_of = |kind: &str| place.clone().join(summary::file_name(stretch, &[&tables, kind]));
    let due: Vec<_> = sinks.iter().flat_map(summary::stored_kind).map(|it| key_of(&it)).collect();
    let (current, outdated): (Vec<_>, Vec<_>) =
        day.summaries.iter().map(|object| &object.location).partition(|key| due.contains(key));
    sinks.retain(|sink| {
        summary::stored_kind(sink).is_some_and(|kind| !current.contains(&&key_of(&kind)))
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
            new.push((key_of(&header.kind), content));
        }
    }
    let has_new = !new.is_empty();
    Bucket::with(url, async |bucket| {
        for (key, content) in new {
            bucket.put(&key, content.into()).await?;
        }
        for key in outdated {
            bucket.delete(key).await?;
        }
        Ok(())
    })?;
    result.summarised_days += u64::from(has_new);
    Ok(())
}
