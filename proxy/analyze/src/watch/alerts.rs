//! The life of an incident: it opens once, is told again when it spreads, and ends only on evidence.
//!
//! A server has one at a time. Both of its sides, and all of its causes, belong to that one.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use mcpblame_record::Timestamp;
use serde::{Deserialize, Serialize};

use super::row::key_of;
use super::troubles::{Mark, Severity, Trouble};
use crate::assessment::ServerState;
use crate::diagnose::Diagnosis;

/// In place of a server's name, for the incident that the logs cannot be read.
pub const THE_LOGS: &str = "(the logs)";
/// Trouble that is back within this time of its end is the same incident.
const SAME_INCIDENT: Duration = Duration::from_secs(3600);
/// What has lasted this long is the usual.
const MAX_OPEN: Duration = Duration::from_secs(7 * 86_400);
/// Trouble that is over when its records arrive is still told, if they are at most this late.
const MAX_LATE: Duration = Duration::from_secs(3600);
/// A server whose last calls failed longer ago than this has been retired.
const MAX_IDLE: Duration = Duration::from_secs(86_400);
/// Before the first update. It doubles with each, up to this many times.
const UPDATE_PAUSE: (Duration, u32) = (Duration::from_secs(60), 6);
/// An incident has spread if it hits twice the share of the calls, and at least this much more.
const MIN_GROWTH: f64 = 0.1;

/// Times are in microseconds. A state of the first release has only the first four fields.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Alert {
    /// When it was first told, and when it was last.
    opened: i64,
    told: i64,
    pub summary: String,
    /// The server's last call when it ended.
    ended: Option<i64>,
    pub severity: Severity,
    pub is_blindness: bool,
    pub has_expired: bool,
    onset: Option<i64>,
    last_hit: Option<i64>,
    /// The longest that it has stayed away, and then come back. Its next end waits that much longer.
    lull: Duration,
    /// What has been told of it.
    marks: BTreeSet<Mark>,
    share: f64,
    updates: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    Opened,
    /// It had ended, and is back under the same id.
    Reopened,
    Spread,
    Ended,
    /// It is closed because of its age, while the trouble may go on.
    Expired,
}

pub struct News {
    pub change: Change,
    pub server: String,
}

/// What one look at the logs has found.
pub struct Look<'a> {
    pub now: Timestamp,
    pub diagnoses: &'a [Diagnosis],
    pub last_calls: BTreeMap<&'a str, Timestamp>,
    /// Why the logs cannot be read, if that has gone on for long enough to tell.
    pub outage: Option<&'a str>,
    /// How long trouble must stay away for its incident to end. A crash loop is quiet for minutes.
    pub end_after: Duration,
}

/// The latest incident of each server.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Alerts {
    all: BTreeMap<String, Alert>,
    /// For each server, what was over by this time is old news. `None` before the very first look.
    #[serde(skip)]
    horizons: Option<BTreeMap<String, Timestamp>>,
}

/// What a look says of one server.
struct Sighting {
    troubles: Vec<Trouble>,
    /// It was diagnosed, is not failing for an unknown reason, and lacks nothing that could hide trouble.
    is_clear: bool,
    last_call: Timestamp,
    accepted_at: Option<Timestamp>,
}

impl Alert {
    pub fn id(&self, server: &str) -> String {
        let day = self.opened().date().replace('-', "");
        format!("{day}-{:06x}", key_of((server, self.opened)) >> 40)
    }

    pub fn opened(&self) -> Timestamp {
        Timestamp::from_micros(self.opened)
    }

    pub fn onset(&self) -> Timestamp {
        Timestamp::from_micros(self.onset.unwrap_or(self.opened))
    }

    pub fn ended(&self) -> Option<Timestamp> {
        self.ended.map(Timestamp::from_micros)
    }

    pub fn expires(&self) -> Timestamp {
        self.opened().plus(MAX_OPEN)
    }

    fn last_hit(&self) -> Timestamp {
        Timestamp::from_micros(self.last_hit.unwrap_or(self.told))
    }

    /// `sure` is not empty, and has the one that gives the verdict first.
    fn tell(&mut self, sure: &[&Trouble], now: Timestamp) {
        (self.told, self.ended) = (now.micros(), None);
        (self.summary, self.is_blindness) = (sure[0].summary.clone(), sure[0].is_blindness());
        for trouble in sure {
            let start = trouble.onset.or(trouble.last_hit).map(Timestamp::micros);
            self.onset = self.onset.into_iter().chain(start).min();
            self.last_hit = self.last_hit.max(trouble.last_hit.map(Timestamp::micros));
            self.severity = self.severity.max(trouble.severity);
            self.share = self.share.max(trouble.share);
            self.marks.insert(trouble.mark.clone());
        }
    }

    /// Less evidence keeps an incident open than opens one, and the same trouble may get another name.
    fn is_about(&self, trouble: &Trouble) -> bool {
        let is_alike = |mark: &Mark| {
            mark.symptom == trouble.mark.symptom
                && (!trouble.is_standing || mark.error == trouble.mark.error)
        };
        trouble.is_sure
            || self.marks.iter().any(is_alike)
            || (self.marks.is_empty() && !trouble.is_standing)
    }

    fn has_spread(&self, trouble: &Trouble, now: Timestamp) -> bool {
        let pause = UPDATE_PAUSE.0 * 2_u32.pow(self.updates.min(UPDATE_PAUSE.1));
        let is_wider = trouble.share >= (2.0 * self.share).max(self.share + MIN_GROWTH);
        let has_waited = now.since(Timestamp::from_micros(self.told)) >= pause;
        let is_new = !self.marks.contains(&trouble.mark);
        // Only what is both new and wider is worth a message at once.
        trouble.severity > self.severity
            || (is_new && is_wider)
            || (has_waited && (is_new || is_wider))
    }

    fn while_open(
        &mut self,
        seen: &Sighting,
        sure: &[&Trouble],
        look: &Look<'_>,
    ) -> Option<Change> {
        let own: Vec<_> = seen.troubles.iter().filter(|trouble| self.is_about(trouble)).collect();
        let last_hit =
            own.iter().filter_map(|trouble| trouble.last_hit).fold(self.last_hit(), Ord::max);
        self.last_hit = Some(last_hit.micros());
        if let Some(first) = own.iter().find(|trouble| trouble.is_sure) {
            (self.summary, self.is_blindness) = (first.summary.clone(), first.is_blindness());
        }
        let is_told = |trouble: &&Trouble| trouble.onset.is_none_or(|it| it.micros() <= self.told);
        if self.marks.is_empty() && !sure.is_empty() && sure.iter().all(is_told) {
            self.tell(sure, look.now);
        }
        if sure.iter().any(|trouble| self.has_spread(trouble, look.now)) {
            self.updates += 1;
            self.tell(sure, look.now);
            return Some(Change::Spread);
        }
        let is_accepted = own.is_empty() && seen.accepted_at >= Some(self.onset());
        let is_over = seen.is_clear
            && !own.iter().any(|trouble| trouble.goes_on)
            && (is_accepted || seen.last_call.since(last_hit) >= look.end_after + self.lull);
        self.has_expired = !is_over && look.now > self.expires();
        self.ended = (is_over || self.has_expired).then(|| seen.last_call.max(last_hit).micros());
        self.ended.map(|_| if is_over { Change::Ended } else { Change::Expired })
    }

    fn while_closed(&mut self, sure: &[&Trouble], now: Timestamp) -> Option<Change> {
        // What outlasted its incident is the usual now.
        let is_usual = |trouble: &Trouble| {
            self.has_expired && self.marks.contains(&trouble.mark) && trouble.onset <= self.ended()
        };
        let is_new = |trouble: &&Trouble| trouble.last_hit > self.ended() && !is_usual(trouble);
        let new: Vec<_> = sure.iter().copied().filter(is_new).collect();
        let back = new.iter().filter_map(|trouble| trouble.last_hit).min()?;
        let is_same = |mark: &Mark| {
            new.iter().any(|trouble| {
                (&trouble.mark.symptom, &trouble.mark.error) == (&mark.symptom, &mark.error)
            })
        };
        let is_soon = self.ended().is_some_and(|ended| back.since(ended) <= SAME_INCIDENT);
        let change = if is_soon && !self.has_expired && self.marks.iter().any(is_same) {
            self.lull = self.lull.max(back.since(self.last_hit()));
            (self.severity, self.share) = Default::default();
            Change::Reopened
        } else {
            *self = Self { opened: now.micros(), ..Self::default() };
            Change::Opened
        };
        self.tell(&new, now);
        Some(change)
    }
}

impl Alerts {
    /// After a restart, what began and ended meanwhile is news too.
    pub fn resume(&mut self) {
        self.horizons = Some(BTreeMap::new());
    }

    pub fn get(&self, server: &str) -> Option<&Alert> {
        self.all.get(server)
    }

    pub fn open(&self, server: &str) -> Option<&Alert> {
        self.get(server).filter(|alert| alert.ended.is_none())
    }

    /// With their servers.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Alert)> {
        self.all.iter().map(|(server, alert)| (&**server, alert))
    }

    pub fn update(&mut self, look: &Look<'_>) -> Vec<News> {
        let open = self.iter().filter(|(_, alert)| alert.ended.is_none()).map(|(server, _)| server);
        let servers: BTreeSet<_> = open
            .chain(look.last_calls.keys().copied())
            .chain([THE_LOGS])
            .map(String::from)
            .collect();
        let (earlier, mut horizons, mut news) = (self.horizons.take(), BTreeMap::new(), Vec::new());
        for server in servers {
            let seen = sighting(look, &server);
            let latest = seen.last_call.minus(MAX_LATE);
            let horizon =
                earlier.as_ref().map_or(seen.last_call, |all| *all.get(&server).unwrap_or(&latest));
            horizons.insert(server.clone(), horizon.max(latest));

            let is_live = |it: &Trouble| it.goes_on && it.last_hit > Some(look.now.minus(MAX_IDLE));
            let is_news =
                |it: &&Trouble| it.is_sure && (is_live(it) || it.last_hit > Some(horizon));
            let sure: Vec<_> = seen.troubles.iter().filter(is_news).collect();
            if sure.is_empty() && self.open(&server).is_none() {
                continue;
            }
            let is_open = self.open(&server).is_some();
            let alert = self.all.entry(server.clone()).or_default();
            let change = match is_open {
                true => alert.while_open(&seen, &sure, look),
                false => alert.while_closed(&sure, look.now),
            };
            news.extend(change.map(|change| News { change, server }));
        }
        self.all.retain(|_, alert| alert.opened != 0);
        self.horizons = Some(horizons);
        news
    }
}

fn sighting(look: &Look<'_>, server: &str) -> Sighting {
    if server == THE_LOGS {
        let troubles = Vec::from_iter(look.outage.map(|why| Trouble::unreadable(why, look.now)));
        return Sighting { troubles, is_clear: true, last_call: look.now, accepted_at: None };
    }
    let last_call = look.last_calls.get(server).copied().unwrap_or_default();
    let sides = || {
        look.diagnoses
            .iter()
            .filter(|diagnosis| diagnosis.server.as_deref().unwrap_or_default() == server)
    };
    Sighting {
        troubles: sides().flat_map(|side| Trouble::all_of(side, last_call)).collect(),
        is_clear: sides().next().is_some() && sides().all(is_clear),
        last_call,
        accepted_at: sides().filter_map(|side| side.accepted_at).max(),
    }
}

fn is_clear(side: &Diagnosis) -> bool {
    side.coverage.blind_spot().is_none()
        && !(side.state == ServerState::Failing && side.causes.is_empty())
}
