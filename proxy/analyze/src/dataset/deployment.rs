//! Whether a server is one person's child process or a shared service, as the period's records show.

use foldhash::HashSet;
use mcpblame_record::Side;

use super::{Dataset, Source};

/// What only records outside the period and its baseline have.
#[derive(Clone, Default)]
pub(super) struct Outsiders {
    /// For each source, whether it is one.
    sources: Vec<bool>,
    tenants: usize,
}

impl Dataset {
    /// How much is read outside the period depends on the cache, so what only that has counts for nothing.
    pub(super) fn set_outsiders_apart(&mut self) {
        let (mut sources, mut tenants) =
            (vec![true; self.sources.len()], vec![true; self.tenants.len()]);
        let sessions = self.sessions.iter().filter(|it| it.is_in_period || it.is_in_baseline);
        let counted = self.counted.cells.iter().map(|cell| &cell.row);
        for row in self.rows.iter().chain(sessions.flat_map(|it| &it.row)) {
            (sources[row.source as usize], tenants[row.tenant as usize]) = (false, false);
        }
        counted.for_each(|row| sources[row.source as usize] = false);
        self.counted.of_tenants.keys().for_each(|key| tenants[key.tenant as usize] = false);
        self.outsiders =
            Outsiders { sources, tenants: tenants.into_iter().filter(|it| *it).count() };
    }

    fn own_sources(&self) -> impl Iterator<Item = &Source> {
        let is_outside = |number: u32| self.outsiders.sources.get(number as usize) == Some(&true);
        self.sources
            .iter()
            .filter(move |(number, _)| !is_outside(*number))
            .map(|(_, source)| source)
    }

    pub(crate) fn is_stdio(&self) -> bool {
        self.own_sources().any(|source| source.is_stdio)
    }

    pub(crate) fn is_of_one_machine(&self) -> bool {
        let first = self.own_sources().next().map(|source| &source.instance);
        self.is_stdio() && self.own_sources().all(|source| Some(&source.instance) == first)
    }

    /// Several people or agents call it, as far as the records show.
    pub(crate) fn is_shared(&self) -> bool {
        let instances: HashSet<_> = self.own_sources().map(|source| &source.instance).collect();
        let tenants = self.tenants.len() - self.outsiders.tenants;
        self.side == Side::Server.word() || (!self.is_stdio() && instances.len().max(tenants) > 2)
    }
}
