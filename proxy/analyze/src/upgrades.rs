//! What a server ran over time, and when it last became something else.

use foldhash::HashSet;
use mcpblame_record::micros::MINUTE;
use mcpblame_record::{Text, Timestamp};
use serde::Serialize;

use crate::dataset::{Dataset, Source};
use crate::rollout::Rollout;

/// A new build and its new tools are one change, seen a moment apart.
const COINCIDENCE_MICROS: i64 = MINUTE;

/// Up to this many runs may be an upgrade, a rollback and another try.
const MAX_RUNS_IN_TURN: usize = 4;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Changed {
    Build,
    Version,
    Dependencies,
    Tools,
}

impl Changed {
    /// Each explains those after it. Many servers report their SDK's version as their own.
    const ALL: [Self; 4] = [Self::Build, Self::Dependencies, Self::Version, Self::Tools];

    fn value(self, source: &Source) -> Option<&Text> {
        [&source.build, &source.version, &source.dependencies, &source.contract][self as usize]
            .as_ref()
    }
}

#[derive(Clone, Serialize)]
pub struct Change {
    pub ts: Timestamp,
    pub kind: Changed,
    pub from: Text,
    pub to: Text,
    /// All that changed then, in words.
    pub what: String,
}

#[derive(Clone, Copy)]
struct Sighting {
    time: Timestamp,
    source: u32,
    is_start: bool,
}

#[derive(Clone, Default)]
pub struct Upgrades {
    sources: Vec<Source>,
    /// In the order of time.
    sightings: Vec<Sighting>,
    is_of_one_machine: bool,
}

impl Upgrades {
    /// The rows must be sorted by time.
    pub(crate) fn new(data: &Dataset) -> Self {
        let sightings = data.rows.iter().filter_map(|row| {
            Some(Sighting { time: row.time.get()?, source: row.source, is_start: row.is_session() })
        });
        let mut sightings: Vec<_> = sightings.collect();
        sightings.dedup_by(|next, kept| next.source == kept.source && !next.is_start);
        let sources = data.sources.iter().map(|(_, source)| source.clone()).collect();
        Self { sources, sightings, is_of_one_machine: data.is_of_one_machine() }
    }

    pub fn last_started(&self) -> Option<Timestamp> {
        self.sightings.iter().rfind(|it| it.is_start).map(|it| it.time)
    }

    /// Its last session showed no build, though earlier ones did. It may have run any.
    pub(crate) fn has_lost_its_build(&self) -> bool {
        let last = self.sightings.iter().rposition(|it| it.is_start).unwrap_or(0);
        let (earlier, own) = self.sightings.split_at(last);
        let source = |it: &Sighting| &self.sources[it.source as usize];
        self.is_of_one_machine
            && earlier.iter().any(|it| source(it).build.is_some())
            && own
                .iter()
                .all(|sighting| source(sighting).build.is_none() && !source(sighting).is_imported)
    }

    /// Where several take turns, it ends with the arrival of the one that came last.
    fn course(&self, kind: Changed) -> Vec<(Timestamp, &Text)> {
        let value = |it: &Sighting| Some((it.time, kind.value(&self.sources[it.source as usize])?));
        // One client runs one release at a time, however often its user goes back and forth.
        let client = |it: &Sighting| &self.sources[it.source as usize].client_name;
        let last = self.sightings.iter().rfind(|it| value(it).is_some()).map(client);
        let of_last = self.sightings.iter().filter(|it| Some(client(it)) == last);
        let mut own: Vec<_> = of_last.filter_map(value).collect();
        own.dedup_by_key(|(_, value)| *value);
        if self.is_of_one_machine && kind == Changed::Build && own.len() > MAX_RUNS_IN_TURN {
            return own;
        }
        let mut all: Vec<_> = self.sightings.iter().filter_map(value).collect();
        let is_last: Vec<_> = all.iter().map(|(_, value)| *value == all[all.len() - 1].1).collect();
        all.dedup_by_key(|(_, value)| *value);
        if all.len() > MAX_RUNS_IN_TURN
            && !Rollout::new(&is_last, self.is_of_one_machine).is_cutover
        {
            let mut known = HashSet::default();
            all.retain(|(_, value)| known.insert(*value));
        }
        all
    }

    /// Of the build that runs.
    pub fn latest(&self, kind: Changed) -> Option<&Text> {
        let build = self.course(Changed::Build).pop().map(|(_, build)| build);
        let sources = self.sightings.iter().rev().map(|it| &self.sources[it.source as usize]);
        let mut own = sources.filter(|source| build.is_some() && source.build.as_ref() == build);
        own.find_map(|it| kind.value(it)).or_else(|| Some(self.course(kind).pop()?.1))
    }

    fn change(&self, kind: Changed) -> Option<Change> {
        let [.., (_, from), (ts, to)] = self.course(kind)[..] else { return None };
        let what = match kind {
            Changed::Build => format!("build {from} became {to}"),
            Changed::Version => format!("version {from} became {to}"),
            Changed::Dependencies => "the packages beside it changed".into(),
            Changed::Tools => "its tool list changed".into(),
        };
        Some(Change { ts, kind, from: from.clone(), to: to.clone(), what })
    }

    pub fn last_change(&self) -> Option<Change> {
        let all = Changed::ALL.map(|kind| self.change(kind));
        let latest = all.iter().flatten().map(|it| it.ts).max()?;
        let together = all
            .into_iter()
            .flatten()
            .filter(|change| change.ts.plus_micros(COINCIDENCE_MICROS) >= latest);
        together.reduce(|a, b| Change {
            ts: a.ts.min(b.ts),
            what: format!("{}, and {}", a.what, b.what),
            ..a
        })
    }
}
