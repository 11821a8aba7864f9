//! The time in which each version may have been answering, for errors that name none.

use super::axes::VERSION;
use super::history::History;
use super::terms::Term;

const MAX_TENURES: usize = 16;
/// A version that answers one call in five may have been there for some fifteen before its first.
const UNSEEN_TURNS: f64 = 3.0;

/// Most of these rows name no build, and others do: a balancer may hide the bad one. Each place comes
/// with the number of rows that it stands for.
pub(super) fn hides_versions(history: &History, places: impl Iterator<Item = (u32, u64)>) -> bool {
    let sources = history.data.sources.iter();
    let is_hidden: Vec<_> =
        sources.map(|(_, it)| it.version.is_none() && it.build.is_none()).collect();
    let excess = |(place, count): (u32, u64)| {
        if is_hidden[history.row(place).source as usize] { count as i64 } else { -(count as i64) }
    };
    !history.axes[VERSION].values.is_empty()
        && is_hidden.contains(&true)
        && places.map(excess).sum::<i64>() > 0
}

/// One for each of the latest versions, if there are several.
pub(super) fn latest(history: &History) -> Vec<Term> {
    let (rows, versions) = (&history.data.rows, &history.axes[VERSION].values);
    let mut latest: Vec<_> =
        (0..).zip(versions).filter_map(|(at, it)| Some((it.seen.0?, at))).collect();
    latest.sort_by_key(|it| std::cmp::Reverse(*it));
    let tenure = |&((first, last), version): &(_, u32)| {
        let own = &versions[version as usize];
        let names_another = |place: &usize| {
            let named = &history.data.sources[rows[*place].source].version;
            named.is_some() && *named != own.text
        };
        let seen =
            rows.partition_point(|it| it.time < first)..rows.partition_point(|it| it.time <= last);
        // It reaches to the nearest replies of other versions.
        let start = (0..seen.start).rev().find(names_another).map_or(0, |it| it + 1);
        let end = (seen.end..rows.len()).find(names_another).unwrap_or(rows.len());
        let replies = history.all_batches().filter(|it| it.source.version == own.text);
        let replies = replies.map(|it| it.count).sum::<u64>() as f64;
        let others = seen.clone().filter(names_another).count() as f64;
        let margin =
            (UNSEEN_TURNS * seen.len() as f64 / replies * others / (replies + others)) as usize;
        let places = start.saturating_sub(margin) as u32..(end + margin).min(rows.len()) as u32;
        Term::Tenure { version, places }
    };
    if latest.len() < 2 {
        Vec::new()
    } else {
        latest.iter().take(MAX_TENURES).map(tenure).collect()
    }
}
