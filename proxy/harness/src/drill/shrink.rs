//! Cuts a failing scenario down to the fewest faults that still fail, saves it, and proves it.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::Context;
use mcpblame_record::display::printable;
use mcpblame_store::files;
use mcpblame_store::toml_file::to_toml;
use serde_json::Value;

use super::campaign::{Campaign, Control, Scenario};
use super::faults::DeclaredFault;
use super::relay::{CallHistory, Outcome, Reason};
use super::result::Shrunk;
use super::runner::Runner;

pub(super) struct Job<'a> {
    pub(super) runner: &'a Runner,
    pub(super) campaign: &'a Campaign,
    pub(super) scenario: &'a Scenario,
    pub(super) usual: &'a CallHistory,
}

impl Job<'_> {
    /// `None` if it did not fail, or if we were interrupted.
    pub(super) async fn cut_down(
        &self,
        failed: &Outcome,
        folder: Option<&Path>,
    ) -> anyhow::Result<Option<Shrunk>> {
        let Some(&reason) = failed.failures.keys().next() else { return Ok(None) };
        let fired = failed.fired.iter().map(|it| self.scenario.faults[it.fault].pinned(it));
        let (mut search, mut runs) = (Search::new(fired.collect()), 0);
        while let Some(faults) =
            search.candidate().filter(|_| runs < self.scenario.budget.shrink_runs)
        {
            let trial = Scenario { faults, ..self.scenario.clone() };
            let Some(fails) = self.fails(self.campaign, &trial, reason).await? else {
                return Ok(None);
            };
            search.learn(fails);
            runs += 1;
        }

        let (path, is_new) = self.save(&search.kept, reason, folder)?;
        let saved = Campaign::read(&path, self.runner.target.is_http())?;
        let scenario = saved.scenarios.last().context("it has no scenario")?;
        let Some(is_proven) = self.fails(&saved, scenario, reason).await? else {
            return Ok(is_new.then(|| fs::remove_file(&path)).and(None));
        };
        Ok(Some(Shrunk {
            path: path.display().to_string(),
            faults: search.kept.iter().map(DeclaredFault::describe).collect(),
            runs,
            is_minimal: search.candidate().is_none(),
            is_proven,
        }))
    }

    /// Also tells whether the file is new. One that is there may have been edited, and stays.
    fn save(
        &self,
        kept: &[DeclaredFault],
        reason: Reason,
        folder: Option<&Path>,
    ) -> anyhow::Result<(PathBuf, bool)> {
        let own = self.campaign.scenarios.iter().filter(|it| it.control == Control::None);
        if own.map(|it| &it.faults[..]).eq([kept]) {
            return Ok((self.campaign.path.clone(), false));
        }
        let (text, mut number) = (self.text(kept, reason), 1);
        loop {
            let suffix = if number == 1 { String::new() } else { format!("-{number}") };
            let name = format!("{}.{}{suffix}.min.toml", self.campaign.stem(), self.slug());
            let path = folder
                .map_or_else(|| self.campaign.path.with_file_name(&name), |it| it.join(&name));
            if !path.exists() {
                return files::write(&path, &text).map(|()| (path, true));
            } else if fs::read(&path).is_ok_and(|it| it == text.as_bytes()) {
                return Ok((path, false));
            }
            number += 1;
        }
    }

    async fn fails(
        &self,
        campaign: &Campaign,
        scenario: &Scenario,
        reason: Reason,
    ) -> anyhow::Result<Option<bool>> {
        let run = self.runner.run(campaign, scenario, Some(self.usual)).await?;
        Ok(run
            .map(|run| run.outcome.trouble.is_none() && run.outcome.failures.contains_key(&reason)))
    }

    fn slug(&self) -> String {
        let words =
            self.scenario.name.split(|c: char| !c.is_alphanumeric()).filter(|it| !it.is_empty());
        words.collect::<Vec<_>>().join("-").to_lowercase().chars().take(40).collect()
    }

    /// The campaign as it was written, with this one scenario.
    fn text(&self, faults: &[DeclaredFault], reason: Reason) -> String {
        let lines = |table: &Value, left_out: &[&str]| -> String {
            let members = table
                .as_object()
                .into_iter()
                .flatten()
                .filter(|it| !left_out.contains(&it.0.as_str()));
            members
                .filter_map(|(key, value)| Some(format!("{key} = {}\n", to_toml(value)?)))
                .collect()
        };
        let (written, origin) = (&self.campaign.written, printable(&self.campaign.stem()));
        let mut text =
            format!("# Cut down from {origin}: the fewest faults that end in {}.\n", reason.word());
        text += &lines(written, &["agent", "budget", "call", "client", "scenario"]);
        for key in ["budget", "agent", "client"].into_iter().filter(|key| written[key].is_object())
        {
            text += &format!("\n[{key}]\n{}", lines(&written[key], &[]));
        }
        for call in written["call"].as_array().into_iter().flatten() {
            text += &format!("\n[[call]]\n{}", lines(call, &[]));
        }
        // The saved campaign gets controls of its own, under the usual names.
        let name = self.scenario.name.clone()
            + if self.scenario.control == Control::None { "" } else { ", cut down" };
        let faults: String = faults
            .iter()
            .filter_map(|fault| Some(format!("  {},\n", to_toml(&fault.written)?)))
            .collect();
        let rest = lines(&self.scenario.written, &["control", "faults", "name"]);
        text + &format!(
            "\n[[scenario]]\nname = {}\n{rest}faults = [\n{faults}]\n",
            to_toml(&name.into()).unwrap_or_default()
        )
    }
}

/// Leaves out halves, then quarters, and at last single items, until none of them can go.
struct Search<T> {
    kept: Vec<T>,
    /// What the next candidate lacks.
    gap: Range<usize>,
    /// Those that passed. A run has side effects, so none is made twice.
    passed: Vec<Vec<T>>,
}

impl<T: Clone + PartialEq> Search<T> {
    fn new(kept: Vec<T>) -> Self {
        // With no fault at all it is the clean control.
        Self { gap: 0..kept.len().div_ceil(2), kept, passed: vec![Vec::new()] }
    }

    fn without_gap(&self) -> Vec<T> {
        [&self.kept[..self.gap.start], &self.kept[self.gap.end.min(self.kept.len())..]].concat()
    }

    fn candidate(&mut self) -> Option<Vec<T>> {
        loop {
            let width = self.gap.len();
            match self.gap.start < self.kept.len() {
                true if !self.passed.contains(&self.without_gap()) => {
                    return Some(self.without_gap());
                }
                true => self.gap = self.gap.end..self.gap.end + width,
                false if width <= 1 => return None,
                false => self.gap = 0..width.div_ceil(2),
            }
        }
    }

    fn learn(&mut self, still_fails: bool) {
        match still_fails {
            true => {
                *self = Self {
                    passed: std::mem::take(&mut self.passed),
                    ..Self::new(self.without_gap())
                }
            }
            false => self.passed.push(self.without_gap()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn just_the_needed_items_are_kept_and_no_candidate_is_tried_twice() {
        for needed in 1..1u32 << 7 {
            let needed: Vec<_> = (0..7).filter(|bit| needed >> bit & 1 == 1).collect();
            let (mut search, mut tried) = (Search::new((0..7).collect()), Vec::new());
            while let Some(candidate) = search.candidate() {
                assert!(!tried.contains(&candidate));
                search.learn(needed.iter().all(|it| candidate.contains(it)));
                tried.push(candidate);
            }
            assert_eq!(search.kept, needed);
        }
    }
}
