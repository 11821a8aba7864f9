//! `watch` in simulated time, behind replicas that ship their records late and unevenly.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use mcpblame_analyze::Options;
use mcpblame_analyze::coverage::{Reading, SHIPPING_TIME};
use mcpblame_analyze::diagnose::Diagnosis;
use mcpblame_analyze::watch::{Alerts, Change, Look, Severity, Window};
use mcpblame_record::{Record, Timestamp};

pub(crate) const SECOND: i64 = 1_000_000;
pub(crate) const WINDOW: Duration = Duration::from_secs(6 * 3600);

#[derive(Debug)]
pub(crate) struct Post {
    pub(crate) time: Timestamp,
    pub(crate) change: Change,
    pub(crate) server: String,
    pub(crate) id: String,
    pub(crate) severity: Severity,
    pub(crate) summary: String,
}

pub(crate) struct Pager {
    pub(crate) window: Window,
    pub(crate) alerts: Alerts,
    pub(crate) diagnoses: Vec<Diagnosis>,
    pub(crate) posts: Vec<Post>,
}

/// With the time at which each arrives, in that order. As in the manifests, each replica seals a file
/// once a minute. Its upload then takes up to half a minute.
pub(crate) fn shipped(dice: &mut Rng, records: Vec<Record>) -> Vec<(Timestamp, Record)> {
    let (mut phases, mut delays) = (BTreeMap::new(), BTreeMap::new());
    let arrival = |record: Record| {
        let end = record.ts.unwrap().micros() + (record.duration_ms.unwrap_or(0.0) * 1e3) as i64;
        let replica = (record.server.clone(), record.instance.clone());
        let phase = *phases.entry(replica).or_insert_with(|| dice.i64(0..60 * SECOND));
        let sealed = end + (phase - end).rem_euclid(60 * SECOND);
        let delay = *delays.entry(sealed).or_insert_with(|| dice.i64(0..30 * SECOND));
        (Timestamp::from_micros(sealed + delay), record)
    };
    let mut all: Vec<_> = records.into_iter().map(arrival).collect();
    all.sort_by_key(|(time, _)| *time);
    all
}

impl Pager {
    pub(crate) fn new() -> Self {
        let (alerts, diagnoses, posts) = Default::default();
        Self { window: Window::new(WINDOW), alerts, diagnoses, posts }
    }

    pub(crate) fn look(&mut self, now: Timestamp) {
        let reading = Reading {
            now: Some(now),
            due_until: Some(now),
            expects_traffic: true,
            is_of_the_present: true,
            shipped_until: Some(now.minus(SHIPPING_TIME)),
            ..Reading::default()
        };
        self.window.diagnose(&mut self.diagnoses, &Options { reading, ..Options::default() });
        let (diagnoses, last_calls) = (&self.diagnoses[..], self.window.last_calls());
        let end_after = Duration::from_secs(300);
        for news in
            self.alerts.update(&Look { now, diagnoses, last_calls, outage: None, end_after })
        {
            let alert = self.alerts.get(&news.server).unwrap();
            self.posts.push(Post {
                time: now,
                change: news.change,
                id: alert.id(&news.server),
                server: news.server,
                severity: alert.severity,
                summary: alert.summary.clone(),
            });
        }
        self.window.pin(&self.alerts);
    }

    /// Until the last record has arrived. `pause` gives the seconds from one look to the next.
    pub(crate) fn follow(
        &mut self,
        arrivals: Vec<(Timestamp, Record)>,
        pause: impl Fn(&Self, Timestamp) -> i64,
    ) {
        let (mut now, last) = (arrivals[0].0.plus_micros(-1), arrivals[arrivals.len() - 1].0);
        let mut arrivals = arrivals.into_iter().peekable();
        loop {
            while let Some((_, record)) = arrivals.next_if(|(time, _)| *time <= now) {
                self.window.add(record, now);
            }
            self.look(now);
            if now == last {
                return;
            }
            now = now.plus_micros(pause(self, now) * SECOND).min(last);
        }
    }

    pub(crate) fn changes(&self) -> Vec<Change> {
        self.posts.iter().map(|post| post.change).collect()
    }
}
