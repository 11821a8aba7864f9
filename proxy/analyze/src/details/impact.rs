//! Whom a cause hits, and how hard.

use mcpblame_record::Text;
use serde::Serialize;

use crate::counts::PerSession;
use crate::dataset::Role;
use crate::history::History;
use crate::ranking::ranked;
use crate::search::axes::Family;
use crate::search::terms::Slice;
use crate::search::{Explanation, Search};
use crate::summary::{Call, Cells};

const NAMED_TENANTS: usize = 20;
/// The share is that of the last five minutes, or of as long as this many hits took.
const RECENT: (i64, usize) = (300_000_000, 20);
/// A server or a tenant has failed completely if this share of at least so many calls have.
const COMPLETE: (f64, usize) = (0.9, 5);

#[derive(Clone, Default, Serialize)]
pub struct Impact {
    pub calls: u64,
    pub sessions: u64,
    pub tenants: u64,
    /// Those with the most calls that it hit.
    pub worst_tenants: Vec<TenantHits>,
    /// Of all the server's calls, of late.
    pub share: f64,
    /// A whole server or tenant fails, whatever it is asked, or a server gets no calls.
    pub complete: bool,
}

#[derive(Clone, Serialize)]
pub struct TenantHits {
    pub tenant: Text,
    pub calls: u64,
}

/// The calls that a cause has hit.
pub(super) struct Hits<'a> {
    /// Those that have rows, in the order of time.
    pub(super) rows: Vec<Call>,
    pub(super) cells: Cells<'a>,
    calls: u64,
    of_tenants: Vec<u64>,
    sessions: u64,
    is_hit: PerSession<bool>,
}

impl<'a> Hits<'a> {
    pub(super) fn new(history: &History<'_>) -> Self {
        let (rows, cells, calls, sessions) = Default::default();
        let of_tenants = vec![0; history.data.tenants.len()];
        Self { rows, cells, calls, of_tenants, sessions, is_hit: PerSession::new(history) }
    }

    #[inline]
    pub(super) fn add(&mut self, history: &History<'a>, hit: &Call) {
        self.rows.extend(hit.is_row().then_some(*hit));
        self.cells.add(history.names(), hit);
        if hit.count > 0 {
            self.calls += u64::from(!hit.row.is_session());
            self.of_tenants[hit.row.tenant as usize] += 1;
            self.sessions += u64::from(!std::mem::replace(self.is_hit.of(hit), true));
        }
    }
}

impl Impact {
    pub(super) fn new(
        history: &History<'_>,
        search: &Search<'_>,
        cause: &Explanation<'_>,
        all: &Hits<'_>,
    ) -> Self {
        let hits = &all.rows;
        let Some(last) = hits.last() else { return Self::default() };
        if cause.symptom_trait.is_of_intervals {
            let latest = history.summary.intervals.iter().filter(|it| it.row.time == last.row.time);
            let complete = latest.map(|it| it.row.response_bytes).sum::<f32>() == 0.0;
            return Self { complete, ..Self::default() };
        }
        let of_tenants =
            history.data.tenants.iter().zip(&all.of_tenants).filter(|(_, calls)| **calls > 0);
        let named = of_tenants.filter_map(|((_, tenant), calls)| Some((tenant.clone()?, *calls)));
        let tenants = ranked(named);
        let since = last.row.time.plus_micros(-RECENT.0);
        let first = hits.partition_point(|hit| hit.row.time < since);
        let recent = &hits[first.min(hits.len().saturating_sub(RECENT.1))..];
        let rows = &history.data.rows[recent[0].index as usize..=last.index as usize];
        let calls = rows.iter().filter(|row| row.is_counted()).count().max(recent.len());
        Self {
            calls: all.calls,
            sessions: all.sessions,
            tenants: tenants.len() as u64,
            worst_tenants: Vec::from_iter(
                tenants
                    .into_iter()
                    .take(NAMED_TENANTS)
                    .map(|(tenant, calls)| TenantHits { tenant, calls }),
            ),
            share: (1e4 * recent.len() as f64 / calls as f64).round() / 1e4,
            complete: is_complete(search, cause),
        }
    }
}

/// By its latest calls, so that a window whose edges were drawn around failures does not pass for it.
fn is_complete(search: &Search<'_>, cause: &Explanation<'_>) -> bool {
    let is_whole = |family| matches!(family, Family::Tenant | Family::Time);
    if cause.symptom_trait.symptom.mildness > 0
        || !cause.terms.iter().all(|term| is_whole(term.family(search)))
    {
        return false;
    }
    let slice = Slice::new(search, cause.terms.iter().filter(|term| !term.is_window()));
    let since = search.summary.sample.iter().rev();
    let since = since.take_while(|call| call.row.time.get() >= cause.timing.onset);
    let own = since.filter(|call| slice.has(&call.row));
    let telling = own.filter(|call| call.outcome.is_bad() || call.row.role == Role::Work);
    let (bad, all) = telling
        .fold((0, 0), |(bad, all), call| (bad + usize::from(call.outcome.is_bad()), all + 1));
    bad >= COMPLETE.1 && bad as f64 >= COMPLETE.0 * all as f64
}
