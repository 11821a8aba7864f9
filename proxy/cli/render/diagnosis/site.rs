//! The pages of `watch`: the incidents and a line for each server, and a page for each server.

use maud::{Markup, html};
use mcpblame_analyze::diagnose::Diagnosis;
use mcpblame_analyze::moment;
use mcpblame_analyze::watch::{Alerts, THE_LOGS};
use mcpblame_record::Timestamp;
use mcpblame_record::display::{pluralize, printable};

use super::html::{article, document, prose, servers};
use super::{charts, missing, title};
use crate::analysis::Diagnoses;
use crate::render::incident::Told;

const REFRESH_SECONDS: u32 = 30;
/// In a wide outage the further incidents have their charts on their servers' pages.
const MAX_CHARTS: usize = 5;
const SHOWN_AFTER_END: std::time::Duration = std::time::Duration::from_secs(86_400);

pub(crate) struct Site<'a> {
    pub(crate) diagnoses: &'a Diagnoses,
    pub(crate) alerts: &'a Alerts,
    /// When the logs were last diagnosed.
    pub(crate) made: Timestamp,
    /// As words of a command.
    pub(crate) logs: &'a str,
    /// Where the reader gave it in the URL, the links need it too.
    pub(crate) token: Option<&'a str>,
}

fn name_of(side: &Diagnosis) -> &str {
    side.server.as_deref().unwrap_or_default()
}

impl Site<'_> {
    pub(crate) fn overview(&self) -> String {
        let (live, ended) = self.incidents(None);
        let heading = match live.len() {
            0 => "No open incident".into(),
            count => pluralize(count as u64, "open incident"),
        };
        let all = &self.diagnoses.servers;
        let lacking: Vec<_> =
            all.iter().filter_map(|side| Some((title(side), missing(side)?))).collect();
        let content = html! {
            h1 { (heading) }
            (self.made_at())
            @for outage in self.diagnoses.incidents.iter().filter(|outage| outage.ongoing) {
                p.summary { (prose(&outage.summary)) }
                p.next { strong { "Next: " } (outage.next_step) }
            }
            @for (rank, told) in live.iter().enumerate() { (self.live(told, rank < MAX_CHARTS)) }
            @if !lacking.is_empty() {
                h2 { "What is missing" }
                @for (name, what) in &lacking { p.warning { strong { (printable(name)) ": " } (printable(what)) } }
            }
            h2 { "Servers" }
            @if all.is_empty() { p.warning { "No call has arrived yet." } }
            (servers(all, |_, side| self.link(Some(name_of(side)))))
            (self.ended(&ended))
        };
        document(&heading, Some(REFRESH_SECONDS), self.diagnoses, content)
    }

    pub(crate) fn of_server(&self, name: &str) -> Option<String> {
        let sides: Vec<_> =
            self.diagnoses.servers.iter().filter(|it| name_of(it) == name).collect();
        let heading = format!("{}: {}", title(sides.first()?), sides[0].state.word());
        let (live, ended) = self.incidents(Some(name));
        let content = html! {
            nav { a href=(self.link(None)) { "All servers" } }
            (self.made_at())
            @for told in &live { (self.live(told, false)) }
            @for (number, side) in sides.iter().enumerate() { (article(number, side, true)) }
            (self.ended(&ended))
        };
        Some(document(&heading, Some(REFRESH_SECONDS), self.diagnoses, content))
    }

    /// The live ones, the gravest first, and those that have ended of late.
    fn incidents(&self, server: Option<&str>) -> (Vec<Told<'_>>, Vec<Told<'_>>) {
        let own = self.alerts.iter().filter(|(name, alert)| {
            server.is_none_or(|server| [server, THE_LOGS].contains(name))
                && alert.ended().is_none_or(|end| self.made.since(end) < SHOWN_AFTER_END)
        });
        let mut all: Vec<_> = own
            .map(|(name, alert)| Told::new(name, alert, &self.diagnoses.servers, self.logs))
            .collect();
        all.sort_by_key(|told| std::cmp::Reverse((told.alert.severity, told.alert.opened())));
        all.into_iter().partition(|told| told.alert.ended().is_none())
    }

    fn link(&self, server: Option<&str>) -> String {
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(server.map(|name| ("server", name)));
        format!("?{}", query.extend_pairs(self.token.map(|token| ("token", token))).finish())
    }

    fn made_at(&self) -> Markup {
        html! {
            p.quiet.made {
                "Made at " time { (moment(self.made, false)) } ". It refreshes every " (REFRESH_SECONDS) " seconds."
            }
        }
    }

    fn name(&self, told: &Told<'_>) -> Markup {
        html! {
            @if told.diagnosis.is_some() { a href=(self.link(Some(told.server))) { (told.name()) } } @else { (told.name()) }
        }
    }

    fn live(&self, told: &Told<'_>, has_chart: bool) -> Markup {
        let (alert, cause) = (told.alert, told.cause());
        let diagnosis = told.diagnosis.filter(|_| !alert.is_blindness);
        let is_waning = cause.is_some_and(|cause| !cause.ongoing);
        html! {
            section.incident.(alert.severity.word()) {
                h2 { (self.name(told)) " " span.tag.(alert.severity.word()) { (alert.severity.word()) } }
                p.summary { (prose(&alert.summary)) }
                p.quiet {
                    "Incident " (alert.id(told.server)) ", since " time { (moment(alert.onset(), false)) } "."
                    @if is_waning { " It has been quiet of late, and ends if it stays so." }
                }
                @if let Some(error) = cause.and_then(|it| it.example.as_ref()) { p { code { (printable(error)) } } }
                @if let Some(whom) = told.whom_it_hits() { p { (whom) } }
                @if let Some(cause) = cause.filter(|it| it.impact.tenants > 1) {
                    ul.tenants {
                        @for hit in &cause.impact.worst_tenants { li { (printable(&hit.tenant)) " " small { (hit.calls) } } }
                    }
                }
                @if let Some(charts) = diagnosis.and_then(|it| it.charts.as_ref()).filter(|_| has_chart) {
                    @let latency = charts::latency(charts).filter(|_| charts.symptom.name == "slow");
                    (latency.unwrap_or_else(|| charts::over_time(charts)))
                }
                @for step in diagnosis.iter().flat_map(|it| &it.next_steps).filter(|_| has_chart) {
                    p.next { strong { "Next: " } (prose(step)) }
                }
                @if let Some(command) = &told.command { p { code.command { (command) } } }
            }
        }
    }

    fn ended(&self, all: &[Told<'_>]) -> Markup {
        html! {
            @if !all.is_empty() {
                h2 { "Ended in the last day" }
                ul.servers.quiet {
                    @for told in all {
                        li {
                            span { (self.name(told)) }
                            span { span.tag.over { @if told.alert.has_expired { "expired" } @else { "ended" } } }
                            span {
                                (prose(&told.alert.summary))
                                @if let Some(end) = told.alert.ended() { " Closed at " time { (moment(end, false)) } "." }
                            }
                        }
                    }
                }
            }
        }
    }
}
