//! Finds the first of some steps, from a good end to a bad one, that is as bad as that end.

use mcpblame_launch::wrap::Verdict;

use super::Trial;
use super::findings::{DOES_NOT_START, Outcome};
use super::setup::Side;

pub struct Bisection {
    /// The index of the step. It is the number of steps if only the bad end itself is that bad.
    pub first: usize,
    /// Steps just before it that could not be tried. Any of them may be the real first.
    pub skipped: Vec<String>,
    pub outcome: Option<Outcome>,
}

impl Trial<'_> {
    /// `steps` lie between the old release and the candidate, whose outcome is `end`.
    pub async fn bisect(&mut self, steps: &[Side], end: &Outcome) -> anyhow::Result<Bisection> {
        let is_dead =
            |outcome: &Outcome| outcome.findings.iter().any(|it| it.rule == DOES_NOT_START);
        let mut open: Vec<_> = (0..steps.len()).collect();
        let (mut after_good, mut first, mut outcome) = (0, steps.len(), None);
        while let Some(&at) = open.get(open.len() / 2) {
            // An old release may not start beside today's packages, which says nothing of this trouble.
            let judged = self.judge_if_installed(&steps[at]).await?.ok();
            match judged.filter(|outcome| {
                outcome.verdict() != Verdict::Untested && (is_dead(end) || !is_dead(outcome))
            }) {
                Some(own) if own.verdict() >= end.verdict() && is_dead(&own) == is_dead(end) => {
                    open.retain(|it| *it < at);
                    (first, outcome) = (at, Some(own));
                }
                Some(_) => {
                    open.retain(|it| *it > at);
                    after_good = at + 1;
                }
                None => open.retain(|it| *it != at),
            }
        }
        let skipped = steps[after_good..first].iter().map(|it| it.name.clone()).collect();
        Ok(Bisection { first, skipped, outcome })
    }
}
