//! Calls as `report` needs them: counts of alike calls, and which rows of the table each session is in.

use foldhash::HashMap;
use indexmap::IndexMap;
use mcpblame_record::Fault;
use serde::{Deserialize, Serialize};

use super::{CompactTime, Role};
use crate::distribution::Distribution;

/// All that decides which rows of the table a call is in.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct SumGroup {
    pub(crate) source: u32,
    pub(crate) fault: Option<Fault>,
    /// Its number in the dataset's `keys`.
    pub(crate) keys: u32,
    /// Its own session or one like it, where that has a say.
    pub(crate) session: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct SumKey {
    pub(crate) group: u32,
    pub(crate) request: u32,
    pub(crate) ending: u32,
    pub(crate) role: Role,
    /// It is in the table. A session is, only if it has no call that is.
    pub(crate) is_tallied: bool,
    /// A session that is known only by its calls has no outcome of its own.
    pub(crate) has_own_words: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Sum {
    pub(crate) count: u64,
    pub(crate) last: Option<CompactTime>,
    pub(crate) durations_ms: Distribution,
    pub(crate) response_bytes: Distribution,
}

/// The groups that one session has calls in, in order, each with whether one of those failed.
type GroupSet = Vec<(u32, bool)>;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Sums {
    pub(crate) groups: Vec<SumGroup>,
    #[serde(skip)]
    group_numbers: HashMap<SumGroup, u32>,
    pub(crate) cells: IndexMap<SumKey, Sum, foldhash::fast::RandomState>,
    /// How many whole sessions have each set.
    pub(crate) sessions: HashMap<GroupSet, u64>,
    /// Of the sessions that may have more calls on other days: the session, the group, and a failure.
    pub(crate) open: Vec<(u32, u32, bool)>,
    /// Whole sessions that are only groupings of calls.
    pub(crate) groupings: u64,
}

impl Sums {
    pub(crate) fn group_number(&mut self, group: SumGroup) -> u32 {
        *self.group_numbers.entry(group).or_insert_with(|| {
            self.groups.push(group);
            self.groups.len() as u32 - 1
        })
    }

    /// The two functions give the other's groups and keys this dataset's numbers.
    pub(super) fn merge(
        &mut self,
        other: Self,
        sessions: &[u32],
        renumber_group: impl Fn(SumGroup) -> SumGroup,
        renumber_key: impl Fn(SumKey) -> SumKey,
    ) {
        let groups = other.groups.into_iter().map(|group| self.group_number(renumber_group(group)));
        let groups: Vec<_> = groups.collect();
        for (key, sum) in other.cells {
            let key = SumKey { group: groups[key.group as usize], ..renumber_key(key) };
            let own = self.cells.entry(key).or_default();
            (own.count, own.last) = (own.count + sum.count, own.last.max(sum.last));
            own.durations_ms.merge(&sum.durations_ms);
            own.response_bytes.merge(&sum.response_bytes);
        }
        for (mut set, count) in other.sessions {
            set.iter_mut().for_each(|(group, _)| *group = groups[*group as usize]);
            set.sort_unstable();
            *self.sessions.entry(set).or_default() += count;
        }
        let open = |(session, group, failed): (u32, u32, bool)| {
            (sessions[session as usize], groups[group as usize], failed)
        };
        self.open.extend(other.open.into_iter().map(open));
        self.groupings += other.groupings;
    }
}
