//! Times in little space.

use mcpblame_record::Timestamp;
use mcpblame_record::micros::{MINUTE, SECOND};
use serde::{Deserialize, Serialize};

/// An `Option<Timestamp>` in half the space. The unknown sorts first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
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

    pub(crate) fn start_of_minute(self) -> Self {
        Self(self.0.saturating_sub(self.0.rem_euclid(MINUTE)))
    }

    pub(crate) fn get(self) -> Option<Timestamp> {
        self.micros().map(Timestamp::from_micros)
    }

    pub(crate) fn micros(self) -> Option<i64> {
        (self != Self::UNKNOWN).then_some(self.0)
    }
}

/// The first and the last time that something was seen.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Span(pub(crate) Option<(CompactTime, CompactTime)>);

impl Span {
    pub(crate) fn add(&mut self, time: CompactTime) {
        if time != CompactTime::UNKNOWN {
            self.0 = Some(
                self.0.map_or((time, time), |(first, last)| (first.min(time), last.max(time))),
            );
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

/// For `#[serde(with)]`: a time without its microseconds, which would not compress.
pub(super) mod in_seconds {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::{CompactTime, SECOND};

    pub(crate) fn serialize<S: Serializer>(time: &CompactTime, out: S) -> Result<S::Ok, S::Error> {
        time.micros().map(|micros| micros.div_euclid(SECOND)).serialize(out)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(
        input: D,
    ) -> Result<CompactTime, D::Error> {
        let seconds = Option::<i64>::deserialize(input)?;
        Ok(seconds.map_or(CompactTime::UNKNOWN, |seconds| CompactTime(seconds * SECOND)))
    }
}
