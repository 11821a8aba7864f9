//! Adds a dataset's rows to its sums. A report reads only those, whether they come from rows or from summaries.

use foldhash::HashMap;
use mcpblame_record::Stretch;
use rayon::prelude::*;

use crate::Dimension;
use crate::dataset::{Dataset, Role, Session, SumGroup, SumKey};

/// Takes the rows out. A session that is not whole may have more calls on another day.
pub(super) fn add_rows(data: &mut Dataset, by: &[Dimension], is_whole: impl Fn(u32) -> bool) {
    let is_by_session = by.iter().any(Dimension::is_of_sessions);
    let no_session = data.session_numbers.get(&0).copied();
    let (rows, details) = (std::mem::take(&mut data.rows), std::mem::take(&mut data.details));
    let (sums, mut alike) = (&mut data.sums, HashMap::default());
    for (row, detail) in rows.into_iter().zip(details) {
        let (session, source) = (&data.sessions[row.session as usize], &data.sources[row.source]);
        // Another day may still tell how the session ended, or which version its process had.
        let has_a_say = is_by_session || (source.is_stdio && source.version.is_none());
        let own = match is_whole(row.session) {
            false => has_a_say.then_some(row.session),
            true => is_by_session.then(|| {
                let class = (session.keys, session.missing_end(), no_session == Some(row.session));
                *alike.entry(class).or_insert(row.session)
            }),
        };
        let fault = data.endings[row.ending].fault;
        let group = sums.group_number(SumGroup {
            source: row.source,
            fault,
            keys: detail.keys,
            session: own,
        });
        let is_call = row.role != Role::Session;
        let is_tallied = row.is_counted() && (is_call || !session.has_counted_call);
        let key = SumKey {
            group,
            request: row.request,
            ending: row.ending,
            role: row.role,
            is_tallied,
            has_own_words: is_call || session.life.is_some(),
        };
        let sum = sums.cells.entry(key).or_default();
        (sum.count, sum.last) = (sum.count + 1, sum.last.max(Some(row.time)));
        if is_call && is_tallied {
            sum.durations_ms.add(detail.duration_ms);
        }
        if is_call && data.requests[row.request].tool.is_some() {
            sum.response_bytes.add(row.response_bytes.into());
        }
        let seen = (row.session, group, row.failed);
        sums.open.extend((is_tallied && sums.open.last() != Some(&seen)).then_some(seen));
    }
    count_whole_sessions(data, is_whole);
}

fn count_whole_sessions(data: &mut Dataset, is_whole: impl Fn(u32) -> bool) {
    let sums = &mut data.sums;
    sums.open.par_sort_unstable();
    sums.open.dedup();
    for own in sums.open.chunk_by(|one, next| one.0 == next.0) {
        let (number, session) = (own[0].0, &data.sessions[own[0].0 as usize]);
        if is_whole(number) && session.is_counted() {
            let set =
                own.iter().map(|&(_, group, failed)| (group, failed || session.failed_by_itself()));
            *sums.sessions.entry(set.collect()).or_default() += 1;
        }
    }
    sums.open.retain(|(session, ..)| !is_whole(*session));
    let is_grouping = |(number, session): &(u32, &Session)| {
        let is_new = is_whole(*number) && session.summarised.is_none();
        is_new && session.is_grouping && session.life.is_some() && session.has_counted_call
    };
    sums.groupings += (0..).zip(&data.sessions).filter(is_grouping).count() as u64;
}

/// A stretch that is not `large` keeps its sessions and its exact durations.
pub(crate) fn summarise(data: &mut Dataset, by: &[Dimension], stretch: Stretch, is_large: bool) {
    let are_whole = data.whole_sessions(stretch);
    let is_whole = |session: u32| is_large && are_whole[session as usize];
    data.fill_in_versions(is_whole);
    data.add_session_rows(is_whole);
    add_rows(data, by, is_whole);
    for sum in data.sums.cells.values_mut().filter(|_| is_large) {
        sum.durations_ms.round();
        sum.response_bytes.round();
    }
    let mut are_kept: Vec<_> = (0..are_whole.len() as u32).map(|it| !is_whole(it)).collect();
    for (number, session) in (0..).zip(&mut data.sessions) {
        session.summarised = is_whole(number).then_some(0);
    }
    data.sums
        .groups
        .iter()
        .flat_map(|group| group.session)
        .for_each(|it| are_kept[it as usize] = true);
    data.keep_sessions(&are_kept);
}
