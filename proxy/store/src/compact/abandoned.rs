//! Writes an end for each session whose writer has gone without one.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use foldhash::HashMap;
use mcpblame_record::{EndReason, Event, SessionSummary, Text, Timestamp};

use crate::convert::Tables;
use crate::folder::{Folder, file_name, random_hex};
use crate::{Liveness, Logs};

/// The sessions that began in a partition and have no end in that of the same date, each with its start.
fn unended(folder: &Folder, starts: &Path) -> BTreeMap<Text, Option<Timestamp>> {
    let (ends, mut all) =
        (folder.path.join(Event::Session.word()).join(file_name(starts)), BTreeMap::new());
    let logs = |partition: PathBuf| Logs::from_folders(vec![partition]).with_injected(true);
    logs(starts.into()).read_fields(&["session_id"], &mut |start| {
        all.extend(start.session_id.clone().map(|id| (id, start.ts)));
    });
    logs(ends).read_fields(&["session_id"], &mut |end| {
        end.session_id.iter().for_each(|id| _ = all.remove(id));
    });
    all
}

/// Returns how many it closed, and the partitions with sessions that still run. It takes only sessions
/// whose start is in the tables: any other is in a file that is in use, or that we were not asked to compact.
pub(super) fn close_sessions(
    folder: &Folder,
    is_due: impl Fn(&Path) -> bool,
) -> io::Result<(u64, BTreeSet<PathBuf>)> {
    let partitions = folder.partitions().into_iter();
    let due =
        partitions.filter(|(event, partition)| *event == Event::SessionStart && is_due(partition));
    let candidates: Vec<_> =
        due.map(|(_, partition)| (unended(folder, &partition), partition)).collect();
    let liveness = Liveness::read([folder.path.as_path()]);
    let (mut gone, mut running) = (BTreeMap::new(), BTreeSet::new());
    for (sessions, partition) in candidates {
        for (id, start) in sessions {
            match liveness.is_running(&id) {
                true => _ = running.insert(partition.clone()),
                false => _ = gone.insert(id, start),
            }
        }
    }

    // A writer may have ended its session while we read. Now that it is gone, a second read is final.
    let mut summaries: HashMap<_, _> =
        gone.keys().map(|id| (id.clone(), SessionSummary::default())).collect();
    if let Some(since) = gone.values().min() {
        let logs = Logs::from_folders(vec![folder.path.clone()]).with_injected(true);
        logs.read_since(*since, &mut |record| {
            let Some(id) = &record.session_id else { return };
            match (record.event(), summaries.get_mut(id)) {
                (Some(Event::Session), _) => drop(summaries.remove(id)),
                (Some(Event::SessionStart), Some(summary)) => summary.describe(&record),
                (Some(Event::Call), Some(summary)) => summary.add_call(&record),
                _ => {}
            }
        });
    }
    let mut tables = Tables::new(folder, &random_hex(16), SystemTime::now());
    for (id, summary) in gone.keys().filter_map(|id| Some((id, summaries.get(id)?))) {
        let mut row = summary.finish(EndReason::Abandoned, None);
        // Not the id of a real end: in a copy of live logs, that may still arrive.
        row.id = Some(format!("{id}-abandoned").into());
        tables.push(Event::Session, row)?;
    }
    tables.publish()?;
    Ok((summaries.len() as u64, running))
}
