//! The news of one look, as messages for people, for programs and for Alertmanager.

use mcpblame_analyze::diagnose::Diagnosis;
use mcpblame_analyze::watch::{Change, News, THE_LOGS};
use mcpblame_record::Timestamp;
use mcpblame_telemetry::webhook::{CHAT_UNITS, Service};
use serde_json::{Value, json};
use url::Url;

use super::state::{Message, WatchState};
use crate::analysis::Diagnoses;
use crate::render::incident::{self, Told};

/// With more servers than this, a chat gets one line for each.
const MAX_IN_FULL: usize = 3;

pub(super) struct Composer {
    /// `None` if there is no webhook.
    pub(super) service: Option<Service>,
    pub(super) page: Option<Url>,
    /// As words of a command.
    pub(super) logs: String,
}

fn event(change: Change) -> &'static str {
    match change {
        Change::Opened | Change::Reopened => "regressed",
        Change::Spread => "updated",
        Change::Ended => "ended",
        Change::Expired => "expired",
    }
}

impl Composer {
    /// Puts what is to be posted into the state, and returns what is to be printed. Servers to which the
    /// same happens at the same look share a message.
    pub(super) fn tell(
        &self,
        news: &mut [News],
        latest: &Diagnoses,
        state: &mut WatchState,
        now: Timestamp,
    ) -> Vec<Message> {
        news.sort_by_key(|it| it.change);
        let mut printed = Vec::new();
        for alike in news.chunk_by(|a, b| event(a.change) == event(b.change)) {
            let told = |news: &'_ News| {
                let (server, alert) =
                    state.alerts.iter().find(|(server, _)| *server == news.server)?;
                Some((Told::new(server, alert, &latest.servers, &self.logs), news.change))
            };
            let mut all: Vec<_> = alike.iter().filter_map(told).collect();
            all.sort_by_key(|(told, _)| std::cmp::Reverse(told.alert.severity));
            let whole = self.message(&all, latest, now);
            match self.service {
                Some(Service::Json) => state.outbox.push_back(whole.clone()),
                Some(Service::Alertmanager) => {
                    let mut alerts = Vec::new();
                    for (told, _) in &all {
                        let alert = self.for_alertmanager(told);
                        let earlier = match told.alert.ended() {
                            Some(_) => state.firing.remove(told.server),
                            None => state.firing.insert(told.server.into(), alert.clone()),
                        };
                        let goes_on = told.alert.ended().is_none();
                        // An alert is its labels, so one whose severity rises is a new one.
                        let earlier =
                            earlier.filter(|it| !goes_on || it["labels"] != alert["labels"]);
                        alerts.extend(earlier.map(|earlier| resolved(earlier, now)));
                        alerts.extend(goes_on.then_some(alert));
                    }
                    let details = json!({"ts": now, "servers": names(&all), "alerts": alerts});
                    state.outbox.push_back(Message { details, ..whole.clone() });
                }
                Some(_) => state.outbox.extend(self.for_chat(&all, latest, now)),
                None => {}
            }
            printed.push(whole);
        }
        printed
    }

    fn link(&self, all: &[&Told<'_>]) -> Option<String> {
        let mut url = self.page.clone()?;
        if let [one] = all
            && one.server != THE_LOGS
        {
            url.query_pairs_mut().append_pair("server", one.server);
        }
        Some(url.into())
    }

    fn message(&self, all: &[(Told<'_>, Change)], latest: &Diagnoses, now: Timestamp) -> Message {
        let told: Vec<_> = all.iter().map(|(told, _)| told).collect();
        let (link, mut text) = (self.link(&told), in_full(all, latest, usize::MAX));
        text.extend(link.iter().map(|link| format!("\n\nPage: {link}")));
        let details = json!({
            "event": event(all[0].1),
            "ts": now,
            "severity": told.iter().map(|it| it.alert.severity).max(),
            "link": link,
            "servers": Vec::from_iter(all.iter().map(|(told, change)| self.as_json(told, *change))),
        });
        Message { text, details, unanswered: 0 }
    }

    fn as_json(&self, told: &Told<'_>, change: Change) -> Value {
        let Told { server, alert, .. } = *told;
        let shown = told.diagnosis.filter(|_| alert.ended().is_none());
        let name = Some(server).filter(|name| !name.is_empty() && *name != THE_LOGS);
        let mut all = shown
            .map_or(json!({"server": name, "summary": alert.summary}), |it: &Diagnosis| json!(it));
        all["incident"] = json!({
            "id": alert.id(server),
            "severity": alert.severity,
            "blind": alert.is_blindness,
            "reopened": change == Change::Reopened,
            "opened": alert.opened(),
            "onset": alert.onset(),
            "summary": alert.summary,
            "link": self.link(&[told]),
            "command": told.command,
        });
        all
    }

    /// As many messages as it takes to name every server.
    fn for_chat(
        &self,
        all: &[(Told<'_>, Change)],
        latest: &Diagnoses,
        now: Timestamp,
    ) -> Vec<Message> {
        let message = |text: String, part: &[(Told<'_>, Change)]| {
            let link = self.link(&Vec::from_iter(part.iter().map(|(told, _)| told)));
            Message {
                text,
                details: json!({"ts": now, "servers": names(part), "link": link}),
                unanswered: 0,
            }
        };
        let units = |text: &str| text.encode_utf16().count();
        let whole = in_full(all, latest, CHAT_UNITS);
        if units(&whole) <= CHAT_UNITS {
            return vec![message(whole, all)];
        }
        if all.len() <= MAX_IN_FULL {
            let one = |part: &[(Told<'_>, Change)]| {
                message(incident::in_full(&part[0].0, part[0].1, CHAT_UNITS), part)
            };
            return all.chunks(1).map(one).collect();
        }
        let told: Vec<_> = all.iter().map(|(told, _)| told).collect();
        let (mut messages, mut first) = (Vec::new(), 0);
        let mut text = incident::of_many(&told, all[0].1, latest);
        for (at, (told, change)) in all.iter().enumerate() {
            let line = incident::in_a_line(told, *change);
            if units(&text) + 1 + units(&line) > CHAT_UNITS {
                let full = std::mem::replace(&mut text, "And further:".into());
                messages.push(message(full, &all[first..at]));
                first = at;
            }
            text.extend(["\n", &line]);
        }
        messages.push(message(text, &all[first..]));
        messages
    }

    /// It lasts until it is ended, so that it does not clear itself if `watch` dies.
    fn for_alertmanager(&self, told: &Told<'_>) -> Value {
        let Told { server, alert, .. } = *told;
        let name = if alert.is_blindness { "McpWatchBlind" } else { "McpIncident" };
        json!({
            "labels": {"alertname": name, "server": server, "severity": alert.severity, "incident": alert.id(server)},
            "annotations": {
                "summary": incident::in_a_line(told, Change::Opened),
                "description": incident::in_full(told, Change::Opened, usize::MAX),
                "command": told.command.as_deref().unwrap_or_default(),
            },
            "startsAt": alert.opened(),
            "endsAt": alert.expires(),
            "generatorURL": self.link(&[told]).unwrap_or_default(),
        })
    }
}

/// Each server's text has at most `units`.
fn in_full(all: &[(Told<'_>, Change)], latest: &Diagnoses, units: usize) -> String {
    let told: Vec<_> = all.iter().map(|(told, _)| told).collect();
    let texts = all.iter().map(|(told, change)| incident::in_full(told, *change, units));
    incident::shared_outages(&told, latest)
        .into_iter()
        .chain(texts)
        .collect::<Vec<_>>()
        .join("\n\n")
}

fn names(all: &[(Told<'_>, Change)]) -> Value {
    all.iter().map(|(told, _)| json!({"server": told.server})).collect()
}

fn resolved(mut alert: Value, now: Timestamp) -> Value {
    alert["endsAt"] = json!(now);
    alert
}
