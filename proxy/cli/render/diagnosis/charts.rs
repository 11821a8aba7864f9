//! Bar charts made of plain elements, so that they follow the page's width and colours.

use maud::{Markup, html};
use mcpblame_analyze::diagnose::{Charts, Counts, Series};
use mcpblame_analyze::moment;
use mcpblame_record::display::{pluralize, printable};

const AXIS_MARKS: usize = 4;

/// The tallest bars of a chart.
#[derive(Clone, Copy)]
struct Scale {
    failed: u64,
    all: u64,
    /// What the failed ones are: "failed", or "slow".
    predicate: &'static str,
}

impl Scale {
    fn fitting<'a>(charts: &Charts, counts: impl Iterator<Item = &'a Counts>) -> Self {
        let (failed, all) = counts.fold((0, 0), |max, it| (it.0.max(max.0), it.1.max(max.1)));
        Self { failed, all, predicate: charts.symptom.did }
    }

    /// Rare failures would be a flat line in front of the calls, so they stand above them instead.
    fn is_split(self) -> bool {
        self.failed > 0 && self.failed * 8 < self.all
    }

    /// One failure is never too small to see.
    fn bars(self, counts: &[Counts], name: impl Fn(usize) -> String) -> Markup {
        let height = |count: u64, top: u64| {
            format!(
                "--least:{}px;--share:{:.3}",
                2 * count.min(1),
                count as f64 / top.max(1) as f64
            )
        };
        let top_failed = if self.is_split() { self.failed } else { self.all };
        html! {
            div.bars.apart[self.is_split()] {
                @for (index, &(failed, total)) in counts.iter().enumerate() {
                    div title={ (name(index)) ": " (failed) " of " (total) " " (self.predicate) } {
                        span.all style=(height(total, self.all)) {}
                        span.failed style=(height(failed, top_failed)) {}
                    }
                }
            }
        }
    }

    fn legend(self, noun: &str, step: &str) -> Markup {
        html! {
            p.legend {
                span.key.failed {} " " (self.predicate) ", up to " (self.failed) " "
                span.key.all {} " all " (noun) "s, up to " (self.all)
                @if self.is_split() { ", on a smaller scale" }
                ". Each bar: " (step) "."
            }
        }
    }
}

fn span(micros: i64) -> String {
    let units = [
        (86_400_000_000, "day"),
        (3_600_000_000, "hour"),
        (60_000_000, "minute"),
        (1_000_000, "second"),
    ];
    let (size, name) =
        units.into_iter().find(|(size, _)| micros >= *size).unwrap_or((1000, "millisecond"));
    pluralize((micros / size) as u64, name)
}

fn time_of(charts: &Charts, step: usize) -> String {
    let time = charts.start.plus_micros(step as i64 * charts.step_micros);
    moment(time, charts.step_micros < 1_000_000)
}

fn axis(charts: &Charts) -> Markup {
    let steps = charts.series.first().map_or(0, |it| it.steps.len());
    html! {
        div {}
        div.axis { @for mark in 0..AXIS_MARKS { span { (time_of(charts, mark * steps / AXIS_MARKS)) } } }
    }
}

pub(super) fn over_time(charts: &Charts) -> Markup {
    let scale = Scale::fitting(charts, charts.series.iter().flat_map(|it| &it.steps));
    html! {
        div.lanes {
            @for series in &charts.series {
                @let (failed, total) = series.steps.iter().fold((0, 0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
                div.name.blamed[series.blamed] { (printable(&series.label)) small { (failed) " of " (total) " " (scale.predicate) } }
                (scale.bars(&series.steps, |step| time_of(charts, step)))
            }
            (axis(charts))
        }
        (scale.legend(charts.unit.noun(), &span(charts.step_micros)))
    }
}

/// `None` where no call has a duration.
pub(super) fn latency(charts: &Charts) -> Option<Markup> {
    let slowest = |series: &Series| series.durations_ms.iter().map(|it| it[1]).fold(0.0, f32::max);
    let top = Some(charts.series.iter().map(slowest).fold(0.0, f32::max)).filter(|it| *it > 0.0)?;
    let height = |ms: f32| format!("--least:1px;--share:{:.3}", ms / top);
    Some(html! {
        div.lanes {
            @for series in charts.series.iter().filter(|series| slowest(series) > 0.0) {
                div.name.blamed[series.blamed] { (printable(&series.label)) }
                div.bars {
                    @for (step, &[median, tail]) in series.durations_ms.iter().enumerate() {
                        @if median.is_nan() { div {} } @else {
                            div title=(format!("{}: median {median:.0} ms, p95 {tail:.0} ms", time_of(charts, step))) {
                                span.all style=(height(tail)) {}
                                span.median style=(height(median)) {}
                            }
                        }
                    }
                }
            }
            (axis(charts))
        }
        p.legend {
            span.key.median {} " median " span.key.all {} (format!(" p95, up to {top:.0} ms"))
            ". Each bar: " (span(charts.step_micros)) "."
        }
    })
}

pub(super) fn by_minute(charts: &Charts) -> Markup {
    let scale = Scale::fitting(charts, charts.minutes.iter());
    html! {
        (scale.bars(&charts.minutes, |minute| format!(":{minute:02}")))
        div.axis { @for minute in [0, 15, 30, 45] { span { (format!(":{minute:02}")) } } }
        (scale.legend(charts.unit.noun(), "1 minute"))
    }
}
