//! Times in little space.

use mcpblame_record::Timestamp;

/// An `Option<Timestamp>` in half the space. The unknown sorts first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct CompactTime(i64);

impl CompactTime {
    pub(crate) const UNKNOWN: Self = Self(i64::MIN);
    /// Before and after every known time.
    pub(crate) const FIRST: Self = Self(i64::MIN + 1);
    pub(crate) const LAST: Self = Self(i64::MAX);

    pub(crate) fn new(time: Option<Timestamp>) -> Self {
        time.map_or(Self::UNKNOWN, |time| Self(time.micros()))
    }

    pub(crate) fn plus_micros(self, micros: i64) -> Self {
        Self(self.0.saturating_add(micros))
    }

    pub(crate) fn get(self) -> Option<Timestamp> {
        self.micros().map(Timestamp::from_micros)
    }

    pub(crate) fn micros(self) -> Option<i64> {
        (self != Self::UNKNOWN).then_some(self.0)
    }
}

/// The first and the last time that something was seen.
#[derive(Clone, Copy, Default)]
pub(crate) struct Span(pub(crate) Option<(CompactTime, CompactTime)>);

impl Span {
    pub(crate) fn add(&mut self, time: CompactTime) {
        if time != CompactTime::UNKNOWN {
            self.0 = Some(self.0.map_or((time, time), |it| (it.0.min(time), it.1.max(time))));
        }
    }

    pub(crate) fn covering(spans: impl IntoIterator<Item = Self>) -> Self {
        let mut whole = Self::default();
        spans
            .into_iter()
            .filter_map(|it| it.0)
            .flat_map(<[_; 2]>::from)
            .for_each(|it| whole.add(it));
        whole
    }

    pub(crate) fn first(self) -> Option<Timestamp> {
        self.0?.0.get()
    }

    pub(crate) fn last(self) -> Option<Timestamp> {
        self.0?.1.get()
    }
}
