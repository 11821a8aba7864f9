//! Tells a build that answers beside others from one that took their place, or that has left.

use std::ops::Range;

use crate::priors::{BEGAN, ENDED};

/// In a fleet, fewer sessions in a row may fall to one build by chance.
const MIN_RUN: usize = 10;

#[derive(Clone, Copy, Default)]
pub(crate) struct Rollout {
    /// The session with which it came, or came back. `None` if it may always have been there.
    pub(crate) start: Option<usize>,
    /// It had the traffic to itself.
    pub(crate) is_cutover: bool,
    /// Others went on after it had stopped.
    pub(crate) has_left: bool,
    /// The logs begin with it, and the others came later.
    pub(crate) came_first: bool,
    /// It was there before the others, left, and came back.
    pub(crate) has_returned: bool,
}

impl Rollout {
    /// `sessions` says of each, in order, whether this build served it.
    pub(crate) fn new(sessions: &[bool], is_of_one_machine: bool) -> Self {
        let mut runs = Vec::<Range<usize>>::new();
        for at in (0..sessions.len()).filter(|at| sessions[*at]) {
            match runs.last_mut().filter(|run| run.end == at) {
                Some(run) => run.end += 1,
                None => runs.push(at..at + 1),
            }
        }
        let (Some(first), Some(last)) = (runs.first(), runs.last()) else { return Self::default() };
        let (own, life) = (runs.iter().map(Range::len).sum::<usize>(), last.end - first.start);
        let after = sessions.len() - last.end;
        // One person runs one release at a time, so there a single session shows a change.
        let least_run = if is_of_one_machine { 1 } else { MIN_RUN };
        let most_runs = if is_of_one_machine { 3 } else { 2 };
        if (2..=most_runs).contains(&runs.len())
            && last.start - first.end >= least_run
            && last.len() >= least_run
        {
            let (start, has_returned) = (Some(last.start), first.start == 0);
            return Self {
                start,
                is_cutover: true,
                has_left: after >= least_run,
                has_returned,
                came_first: false,
            };
        }
        let is_unlikely = |share: f64, count: usize, limit| share.powi(count as i32) <= limit;
        let doubt = usize::from(!is_of_one_machine || runs.len() > 1);
        // One that crashes again and again has been away before.
        let longest_absence =
            runs.windows(2).map(|pair| pair[1].start - pair[0].end).max().unwrap_or(0);
        let has_left = after > 2 * longest_absence
            && is_unlikely(1.0 - own as f64 / (life + doubt) as f64, after, ENDED);
        let has_begun =
            first.start > 0 && is_unlikely(1.0 - own as f64 / life as f64, first.start, BEGAN);
        let share_since = (own - first.len()) as f64 / (sessions.len() - first.end).max(1) as f64;
        let have_others_begun =
            first.end < sessions.len() && is_unlikely(share_since, first.len(), ENDED);
        // A rollout takes a while, so it is enough to have been alone for longer than chance would give.
        let alone = if has_left { runs.iter().map(Range::len).max() } else { Some(last.len()) };
        let (alone, others) = (alone.unwrap_or_default(), life - own);
        let share = (own - alone + 1) as f64 / (life - alone + 2) as f64;
        let tries = if has_left { others.max(1) } else { 1 };
        Self {
            start: has_begun.then_some(first.start),
            is_cutover: others == 0
                || (10 * alone >= own && is_unlikely(share, alone, ENDED / tries as f64)),
            has_left,
            came_first: first.start == 0 && (has_left || have_others_begun),
            has_returned: false,
        }
    }
}

/// A build that was replaced still serves the sessions that it had, so only their starts show a cutover.
pub(crate) fn gets_all_new_sessions(starts: &[bool]) -> bool {
    starts.ends_with(&[true; MIN_RUN]) && Rollout::new(starts, false).is_cutover
}

#[cfg(test)]
mod tests {
    use super::*;

    fn told(sessions: &str, is_of_one_machine: bool) -> (Option<usize>, bool, bool) {
        let sessions: Vec<_> = sessions.chars().map(|it| it == 'N').collect();
        let rollout = Rollout::new(&sessions, is_of_one_machine);
        (rollout.start, rollout.is_cutover, rollout.has_left)
    }

    #[test]
    fn a_laptop_changes_with_one_session_and_builds_that_take_turns_do_not() {
        assert_eq!(told("oooN", true), (Some(3), true, false));
        assert_eq!(told("oooNo", true), (Some(3), true, true));
        assert_eq!(told("NooN", true), (Some(3), true, false));
        assert_eq!(told("ooooNooNooNooNooNooN", true), (None, false, false));
        assert_eq!(told("ooooNooNooNooNooNooNoo", true), (None, false, false));
        assert_eq!(told("ooooooooNNoo", false), (Some(8), true, false));
    }
}
