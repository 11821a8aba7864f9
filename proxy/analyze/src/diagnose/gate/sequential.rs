//! Two tests that stay valid however often they are looked at.
//!
//! Each call of the candidate is matched with recent calls of the same tool on the other builds, and
//! no call is used twice. So neither the share of traffic, nor the mix of tools, nor the hour
//! matters. Each test is a bet on every such block. If the bet's hypothesis is false, the chance
//! that its winnings ever reach `1 / p` is at most `p`. That is Ville's inequality.

use std::collections::VecDeque;

/// In one block. More add nothing.
const MAX_OTHERS: usize = 20;
/// Sessions come in bursts, so calls wait for a match. Older ones than these are from another time.
const MAX_WAITING: usize = 60;
/// The odds that the first test bets on. It stakes the same on each.
const WORSE_ODDS: [f64; 3] = [4.0, 10.0, 100.0];
/// It bets against these, and not against even odds, since one clumsy session makes several mistakes.
const USUAL_ODDS: f64 = 1.5;
/// The shares of its winnings that the second test stakes.
const STAKES: [f64; 3] = [0.15, 0.4, 0.9];
/// A margin is this multiple of the others' rate, and some points more.
pub(super) const RELATIVE_MARGIN: f64 = 1.5;

#[derive(Clone, Copy)]
pub(super) struct Block {
    /// The index of the row that completed it.
    pub(super) row: usize,
    pub(super) tool: u32,
    pub(super) is_hit: bool,
    pub(super) other_hits: f64,
    pub(super) others: f64,
}

/// Makes one tool's blocks. How a call went has no part in which block it joins.
#[derive(Clone, Default)]
pub(super) struct Pairing {
    /// The others', and the candidate's.
    waiting: [VecDeque<bool>; 2],
    counts: [usize; 2],
}

impl Pairing {
    pub(super) fn add(
        &mut self,
        row: usize,
        tool: u32,
        is_candidate: bool,
        is_hit: bool,
    ) -> Option<Block> {
        let side = usize::from(is_candidate);
        self.counts[side] += 1;
        self.waiting[side].truncate(MAX_WAITING - 1);
        self.waiting[side].push_front(is_hit);
        let size = (self.counts[0] / self.counts[1].max(1)).clamp(1, MAX_OTHERS);
        let [others, own] = &mut self.waiting;
        let is_hit = (others.len() >= size).then(|| own.pop_front())??;
        let other_hits = others.drain(..size).filter(|it| *it).count() as f64;
        Some(Block { row, tool, is_hit, other_hits, others: size as f64 })
    }
}

pub(super) fn ln_mean(logarithms: impl Iterator<Item = f64> + Clone) -> f64 {
    let (most, count) = (logarithms.clone().fold(f64::MIN, f64::max), logarithms.clone().count());
    most + (logarithms.map(|it| (it - most).exp()).sum::<f64>() / count as f64).ln()
}

/// The logarithm of the winnings from betting that a block's hits fall on the candidate.
pub(super) fn evidence_of_worse<'a>(blocks: impl Iterator<Item = &'a Block>) -> f64 {
    let mut winnings = [0.0; WORSE_ODDS.len()];
    for block in blocks.filter(|it| it.is_hit || it.other_hits > 0.0) {
        let hits = block.other_hits + f64::from(block.is_hit);
        let controls = block.others + 1.0 - hits;
        let likelihood =
            |odds: f64| if block.is_hit { odds } else { 1.0 } / (odds * hits + controls);
        for (sum, odds) in winnings.iter_mut().zip(WORSE_ODDS) {
            *sum += (likelihood(odds) / likelihood(USUAL_ODDS)).ln();
        }
    }
    ln_mean(winnings.into_iter())
}

/// The same for betting that the candidate's rate is within the margin.
pub(super) fn evidence_of_no_worse(blocks: &[Block], points: f64) -> f64 {
    let slack =
        |it: &Block| points + RELATIVE_MARGIN * it.other_hits / it.others - f64::from(it.is_hit);
    let winnings =
        STAKES.map(|stake| blocks.iter().map(|it| (stake * slack(it)).ln_1p()).sum::<f64>());
    ln_mean(winnings.into_iter())
}
