//! How far beyond its period a dataset has to read. A session counts with all its calls, whenever they were.

use mcpblame_record::{Reach, Timestamp};

use super::{Dataset, SessionState};

pub(super) fn needed(
    datasets: &[Dataset],
    first: Option<Timestamp>,
    last: Option<Timestamp>,
) -> Reach {
    let mut reach = Reach { first, last, ..Reach::default() };
    // With nothing in the period, the user is told what the logs do hold.
    reach.lacks_earlier = datasets.iter().all(Dataset::is_empty);
    for dataset in datasets {
        let kept = dataset
            .sessions
            .iter()
            .filter(|it| it.id.is_some() && it.summarised.is_none())
            .filter(|it| it.is_in_period || it.is_in_baseline);
        for session in kept {
            let own = session.row.filter(|_| session.state > SessionState::OnlyCalls);
            let start = own.and_then(|row| row.time.get());
            reach.lacks_earlier |= start.is_none();
            reach.first = reach.first.map(|it| it.min(start.unwrap_or(it)));
            reach.last = reach.last.zip(session.ended_by()).map(|(last, end)| last.max(end));
        }
        reach.lacks_earlier |= dataset.has_only_failed_starts();
        reach.lacks_definitions |= dataset.lacks_definitions();
    }
    reach
}

impl Dataset {
    /// A failed start is told with the last good one, whenever that was.
    fn has_only_failed_starts(&self) -> bool {
        let starts =
            || self.sessions.iter().filter_map(|it| Some((it.row?, &self.lives[it.life?])));
        !starts().any(|(row, life)| self.has_answered(&row, life))
            && starts().any(|(_, life)| life.has_crashed())
    }

    fn lacks_definitions(&self) -> bool {
        let sources = || self.sources.iter().map(|it| it.1);
        let drifted = self.drifts.iter().flat_map(|(_, old, new)| [old, new]);
        sources()
            .flat_map(|it| &it.contract)
            .chain(drifted)
            .any(|it| !self.contracts.contains_key(it))
            || sources()
                .flat_map(|it| &it.dependencies)
                .any(|it| !self.dependencies.contains_key(it))
            || self
                .endings
                .iter()
                .flat_map(|it| &it.1.shape)
                .any(|it| !self.shapes.contains_key(it))
    }
}
