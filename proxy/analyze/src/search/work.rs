//! Measures how far the agents' work changed along with a release or a time.

use foldhash::{HashMap, HashSet};

use super::space::Search;
use super::terms::{Comparison, Term};

/// Fewer sessions, on a side or with a kind of request, say nothing of the work.
const MIN_SESSIONS: f64 = 5.0;

/// How many times more the two sides' sessions differ in what they ask for than chance would have it.
/// Sessions that do other work are that much less independent in what they get.
pub(super) fn discount(search: &Search<'_>, terms: &[Term]) -> f64 {
    let comparison = Comparison::new(search, &search.changes(terms));
    // The sessions of each side: all of them, and those with each kind of request.
    let (mut seen, mut asked) = (HashSet::default(), HashMap::<_, [f64; 2]>::default());
    for call in search.calls.iter().filter(|call| !call.row.is_session()) {
        let kind = search.kind_of_requests[call.row.request as usize];
        let Some(side) = comparison.side(&call.row).filter(|_| kind.is_some()) else { continue };
        for kind in [None, kind].into_iter().filter(|kind| seen.insert((call.unit, side, *kind))) {
            asked.entry(kind).or_default()[usize::from(side)] += 1.0;
        }
    }
    let sessions = asked.remove(&None).unwrap_or_default();
    if sessions.iter().any(|count| *count < MIN_SESSIONS) {
        return 1.0;
    }
    // A canary gets only a part of each session, so its sessions count for less.
    let requests = [0, 1].map(|side| asked.values().map(|counts| counts[side]).sum::<f64>());
    let of_a_session = (requests[0] / sessions[0]).max(requests[1] / sessions[1]);
    let [outside, inside] = requests.map(|count| count / of_a_session);
    let chi_squared = |[of_outside, of_inside]: [f64; 2]| {
        let share = (of_outside + of_inside) / (outside + inside);
        let variance = share * (1.0 - share) * (1.0 / outside + 1.0 / inside);
        (of_outside + of_inside >= MIN_SESSIONS && variance > 0.0)
            .then(|| (of_outside / outside - of_inside / inside).powi(2) / variance)
    };
    let each: Vec<_> = asked.into_values().filter_map(chi_squared).collect();
    // By chance their sum is about their number, and seldom two standard deviations more.
    let by_chance = each.len() as f64 + 2.0 * (2.0 * each.len() as f64).sqrt();
    (each.iter().sum::<f64>() / by_chance).max(1.0)
}
