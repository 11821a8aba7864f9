//! Decides when a diagnosis is news: once when a server gets worse, and once when that has ended.

use std::collections::BTreeMap;

use mcpblame_record::{Text, Timestamp};
use serde::{Deserialize, Serialize};

use crate::details::Verdict;
use crate::diagnose::{Cause, Diagnosis};
use crate::priors::{WATCH_BUILD, WATCH_OTHER};

/// A cause that is gone for fewer looks may only have been missed.
const QUIET_LOOKS: u32 = 3;
/// What has lasted this long is the usual.
const MAX_OPEN_MICROS: i64 = 7 * 86_400_000_000;

/// Times are those of the server's last call, in microseconds.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Alert {
    /// When it was first told, and when it was last.
    opened: i64,
    told: i64,
    summary: String,
    ended: Option<i64>,
    #[serde(skip)]
    quiet_looks: u32,
}

/// By server.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Alerts(BTreeMap<String, Alert>);

#[derive(Default)]
pub struct News {
    /// Indexes among the diagnoses.
    pub worse: Vec<usize>,
    /// Each server, and the summary that was told of it.
    pub ended: Vec<(String, String)>,
    /// The same for alerts that are closed because of their age, while the trouble may go on.
    pub expired: Vec<(String, String)>,
}

fn is_live(cause: &&Cause) -> bool {
    cause.ongoing && !cause.is_standing
}

fn is_sure(cause: &&Cause) -> bool {
    let is_of_build = matches!(cause.verdict, Verdict::Fleet | Verdict::Cutover);
    cause.strength >= if is_of_build { WATCH_BUILD } else { WATCH_OTHER }
}

impl Alerts {
    /// When the oldest that is still open was opened.
    pub fn open_since(&self) -> Option<Timestamp> {
        self.0
            .values()
            .filter(|it| it.ended.is_none())
            .map(|it| Timestamp::from_micros(it.opened))
            .min()
    }

    pub fn is_open(&self, server: &str) -> bool {
        self.0.get(server).is_some_and(|it| it.ended.is_none())
    }

    pub fn update(
        &mut self,
        diagnoses: &[Diagnosis],
        last_calls: &BTreeMap<Option<Text>, Timestamp>,
    ) -> News {
        let mut news = News::default();
        for (server, now) in last_calls {
            let (name, now) = (server.as_deref().unwrap_or_default(), now.micros());
            // Both sides of a server tell of one incident.
            let sides = || diagnoses.iter().enumerate().filter(|it| it.1.server == *server);
            let known = self.0.get_mut(name);
            let is_news = |cause: &Cause| match known.as_deref() {
                None => true,
                Some(Alert { ended: Some(ended), .. }) => {
                    cause.last_hit.is_some_and(|it| it.micros() > *ended)
                }
                Some(open) => cause.onset.is_some_and(|it| it.micros() > open.told),
            };
            let worse =
                sides().find(|it| it.1.causes.iter().filter(is_live).filter(is_sure).any(is_news));
            match (worse, known.filter(|it| it.ended.is_none())) {
                (Some((index, diagnosis)), open) => {
                    let (opened, summary) =
                        (open.map_or(now, |it| it.opened), diagnosis.summary.clone());
                    self.0.insert(
                        name.into(),
                        Alert { opened, told: now, summary, ..Alert::default() },
                    );
                    news.worse.push(index);
                }
                (None, Some(open)) if now - open.opened > MAX_OPEN_MICROS => {
                    open.ended = Some(now);
                    news.expired.push((name.into(), open.summary.clone()));
                }
                (None, Some(open)) => {
                    let may_go_on = |it: &Diagnosis| {
                        it.causes.iter().chain(&it.suspects).any(|it| is_live(&it))
                            || it.coverage.blind_spot().is_some()
                    };
                    let is_quiet = now > open.told
                        && sides().next().is_some()
                        && !sides().any(|it| may_go_on(it.1));
                    open.quiet_looks = if is_quiet { open.quiet_looks + 1 } else { 0 };
                    if open.quiet_looks >= QUIET_LOOKS {
                        open.ended = Some(now);
                        news.ended.push((name.into(), open.summary.clone()));
                    }
                }
                (None, None) => {}
            }
        }
        news
    }
}
