//! Makes the user's own calls of an old release and of a candidate, and says what differs.
//!
//! `workload` has the calls. `paths` finds the user's files in them and in the entry, `places` says
//! which are copied, and `scratch` copies them. `replay` is one run. `contract` and `replies` turn runs
//! into `findings`, with what `noise` has learnt of the old release. `bisect` searches between two ends.

mod bisect;
mod contract;
mod findings;
mod noise;
mod paths;
mod places;
mod replay;
mod replies;
mod scratch;
mod setup;
mod workload;

use anyhow::{Context, bail};
use mcpblame_contract::Snapshot;
use mcpblame_launch::wrap::Verdict;

pub use bisect::Bisection;
pub use findings::{Example, Finding, Outcome};
pub use places::Places;
use replay::{Failure, Run};
pub use setup::{Setup, Side};
pub use workload::{Call, Workload};

pub struct Trial<'a> {
    setup: Setup<'a>,
    old: &'a Side,
    first: Run,
    /// It comes after the candidate's run. So whatever a clock or a remote service has changed
    /// meanwhile differs between the old release's two runs too, and is known for noise.
    second: Option<Run>,
}

impl<'a> Trial<'a> {
    pub async fn start(setup: Setup<'a>, old: &'a Side) -> anyhow::Result<Self> {
        let first = Self::run_old(&setup, old, None).await?;
        Ok(Self { setup, old, first, second: None })
    }

    async fn run_old(
        setup: &Setup<'_>,
        old: &Side,
        listed: Option<&Snapshot>,
    ) -> anyhow::Result<Run> {
        match replay::run(setup, old, listed).await? {
            Ok(run) => Ok(run),
            Err(failure) => bail!("there is nothing to compare with: {}", failure.of(old)),
        }
    }

    pub fn old_tools(&self) -> &Snapshot {
        &self.first.snapshot
    }

    pub async fn judge(&mut self, candidate: &Side) -> anyhow::Result<Outcome> {
        self.judge_if_installed(candidate).await?.map_err(anyhow::Error::msg)
    }

    async fn judge_if_installed(
        &mut self,
        candidate: &Side,
    ) -> anyhow::Result<Result<Outcome, String>> {
        let (setup, listed) = (&self.setup, Some(&self.first.snapshot));
        let mut run = match replay::run(setup, candidate, listed).await? {
            Ok(run) => run,
            Err(Failure::DoesNotStart(said)) => {
                return Ok(Ok(Outcome::of_failed_start(setup.workload, &said)));
            }
            Err(failure) => return Ok(Err(failure.of(candidate))),
        };
        if replies::may_have_failed_by_chance(setup.workload, &self.first, &run) {
            let again = replay::run(setup, candidate, listed).await?;
            again.into_iter().for_each(|again| run.replace_failures(&again));
        }
        if self.second.is_none() && run.differs_from(&self.first) {
            let second = Self::run_old(setup, self.old, listed).await;
            self.second = Some(second.context("on its second run")?);
        }
        let old = [&self.first, self.second.as_ref().unwrap_or(&self.first)];
        let names = [&*self.old.name, &*candidate.name];
        let mut outcome = replies::compare(setup.workload, old, &run, names);
        contract::compare(setup.workload, &self.first.snapshot, &run.snapshot, &mut outcome);
        if self.first.keeps_data_beside_its_code {
            let message = "It keeps data inside its own installation, so another release starts without yours";
            let finding = Finding::worse("data-stays-behind", message.into());
            outcome.add(Finding { verdict: Verdict::Changed, ..finding });
        }
        outcome.tools = Some(run.snapshot);
        Ok(Ok(outcome))
    }

    /// As `NAME@VERSION`: what its launcher installs beside it today.
    pub async fn packages_of(&self, side: &Side) -> anyhow::Result<Vec<String>> {
        replay::packages(&self.setup, side).await
    }
}
