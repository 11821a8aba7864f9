//! Tests and intervals. Counts may be fractions, and p-values are logarithms, which do not underflow.

use libm::lgamma;

/// Two-sided 95%.
const Z: f64 = 1.959_964;

/// Calls with a symptom and calls that went well, inside a slice and outside it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Table {
    pub(super) failed: f64,
    pub(super) passed: f64,
    pub(super) rest_failed: f64,
    pub(super) rest_passed: f64,
}

pub(super) fn ln_choose(n: f64, k: f64) -> f64 {
    lgamma(n + 1.0) - lgamma(k + 1.0) - lgamma(n - k + 1.0)
}

/// `seen × ln(seen / expected)`.
fn surprise(seen: f64, expected: f64) -> f64 {
    if seen > 0.0 && expected > 0.0 { seen * (seen / expected).ln() } else { 0.0 }
}

/// The sum of a falling series, given its first term's logarithm and each step's ratio.
fn ln_tail(ln_first: f64, ratio: impl Fn(f64) -> f64) -> f64 {
    let (mut sum, mut term, mut step) = (1.0, 1.0, 0.0);
    while term > sum * 1e-9 {
        term *= ratio(step).max(0.0);
        sum += term;
        step += 1.0;
    }
    (ln_first + f64::ln(sum)).min(0.0)
}

impl std::iter::Sum for Table {
    fn sum<I: Iterator<Item = Self>>(tables: I) -> Self {
        tables.fold(Self::default(), |sum, it| Self {
            failed: sum.failed + it.failed,
            passed: sum.passed + it.passed,
            rest_failed: sum.rest_failed + it.rest_failed,
            rest_passed: sum.rest_passed + it.rest_passed,
        })
    }
}

impl Table {
    pub(super) fn add(&mut self, is_inside: bool, is_hit: bool, count: u32) {
        *match (is_inside, is_hit) {
            (true, true) => &mut self.failed,
            (true, false) => &mut self.passed,
            (false, true) => &mut self.rest_failed,
            (false, false) => &mut self.rest_passed,
        } += f64::from(count);
    }

    pub(super) fn rate(&self) -> f64 {
        self.failed / (self.failed + self.passed).max(1e-9)
    }

    pub(super) fn rest_rate(&self) -> f64 {
        self.rest_failed / (self.rest_failed + self.rest_passed).max(1e-9)
    }

    pub(super) fn is_mostly_bad(&self) -> bool {
        self.failed > 0.0 && self.failed >= self.passed
    }

    /// How many more hits the slice has than the rest's rate would give it.
    pub(super) fn excess(&self) -> f64 {
        self.failed - self.rest_rate() * (self.failed + self.passed)
    }

    #[inline]
    fn cells(&self) -> [f64; 4] {
        [self.failed, self.rest_failed, self.passed, self.rest_passed].map(|it| it.max(0.0))
    }

    #[inline]
    pub(super) fn is_worse_inside(&self) -> bool {
        let [a, b, c, d] = self.cells();
        a * d > b * c + 1e-9
    }

    /// The log-likelihood that two rates gain over one. Zero unless the inside is the worse.
    pub(super) fn gain(&self) -> f64 {
        let [a, b, c, d] = self.cells();
        let inside = (a + c) / (a + b + c + d);
        let of_row =
            |x: f64, y: f64| surprise(x, (x + y) * inside) + surprise(y, (x + y) * (1.0 - inside));
        if self.is_worse_inside() { of_row(a, b) + of_row(c, d) } else { 0.0 }
    }

    /// Fisher's exact test, one-sided.
    pub(super) fn ln_p(&self) -> f64 {
        let [a, b, c, d] = self.cells();
        if !self.is_worse_inside() {
            return 0.0;
        }
        let first = ln_choose(a + b, a) + ln_choose(c + d, c) - ln_choose(a + b + c + d, a + c);
        ln_tail(first, |k| (b - k).max(0.0) * (c - k) / ((a + k + 1.0) * (d + k + 1.0)))
    }

    pub(super) fn odds_ratio(&self) -> f64 {
        let [a, b, c, d] = self.cells();
        a * d / (b * c).max(1e-9)
    }

    /// With a half added to each cell, so that an empty one does not make it infinite.
    pub(super) fn tempered_odds_ratio(&self) -> f64 {
        let [a, b, c, d] = self.cells().map(|it| it + 0.5);
        a * d / (b * c)
    }

    /// The table to test, if odds that are `factor` times higher inside would be nothing unusual.
    pub(super) fn allowing(&self, factor: f64) -> Self {
        let all = self.passed + self.rest_passed;
        let passed =
            all * factor * self.passed / (factor * self.passed + self.rest_passed).max(1e-9);
        Self { passed, rest_passed: all - passed, ..*self }
    }

    /// The upper end of its 95% interval, by Woolf's method.
    pub(super) fn highest_odds_ratio(&self) -> f64 {
        let [a, b, c, d] = self.cells().map(|it| it + 0.5);
        a * d / (b * c) * (Z * [a, b, c, d].iter().map(|it| 1.0 / it).sum::<f64>().sqrt()).exp()
    }

    /// The largest share of all failures that the inside may have added, at 95%.
    pub(super) fn highest_share(&self) -> f64 {
        let [a, b, c, d] = self.cells();
        let expected = c / (c + d);
        (wilson(a / (a + b), a + b)[1] - expected) / (1.0 - expected)
    }
}

/// The 95% interval of a rate that rests on `units` independent pieces of evidence.
pub(super) fn wilson(rate: f64, units: f64) -> [f64; 2] {
    if units <= 0.0 {
        return [0.0, 1.0];
    }
    let pull = Z * Z / units;
    let reach = (pull * (rate * (1.0 - rate) + pull / 4.0)).sqrt();
    [-reach, reach]
        .map(|it| ((rate + pull / 2.0 + it) / (1.0 + pull)).clamp(0.0, 1.0))
        .map(|it| (it * 1e6).round() / 1e6)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(failed: f64, passed: f64, rest_failed: f64, rest_passed: f64) -> Table {
        Table { failed, passed, rest_failed, rest_passed }
    }

    #[track_caller]
    fn assert_near(value: f64, wanted: f64) {
        assert!((value / wanted - 1.0).abs() < 1e-3, "{value} is not {wanted}");
    }

    #[test]
    fn fishers_test_gives_the_tea_tasters_odds() {
        assert_near(table(4.0, 0.0, 0.0, 4.0).ln_p().exp(), 1.0 / 70.0);
        assert_near(table(3.0, 1.0, 1.0, 3.0).ln_p().exp(), 17.0 / 70.0);
        assert_eq!(table(1.0, 3.0, 3.0, 1.0).ln_p(), 0.0);
        assert_near(table(1e6, 0.0, 0.0, 1e6).ln_p(), -ln_choose(2e6, 1e6));
    }

    #[test]
    fn a_fraction_lies_between_its_neighbours() {
        let [low, middle, high] =
            [6.0, 6.5, 7.0].map(|it| table(it, 9.0 - it, 9.0 - it, it).ln_p());
        assert!(low > middle && middle > high);
    }

    #[test]
    fn wilsons_interval_has_its_closed_form_at_the_ends() {
        assert_near(wilson(0.0, 20.0)[1], Z * Z / (20.0 + Z * Z));
        assert_near(wilson(1.0, 20.0)[0], 20.0 / (20.0 + Z * Z));
        assert_near(wilson(0.5, 100.0)[0], 0.4038);
    }

    #[test]
    fn a_perfect_split_gains_all_the_entropy() {
        assert_near(table(5.0, 0.0, 0.0, 5.0).gain(), 10.0 * 2.0_f64.ln());
        assert_eq!(table(5.0, 5.0, 5.0, 5.0).gain(), 0.0);
    }
}
