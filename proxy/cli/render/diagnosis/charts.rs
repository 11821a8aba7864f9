//! Bar charts made of plain elements, so that they follow the page's width and colours.

use maud::{Markup, html};
use mcpblame_analyze::diagnose::{Charts, Counts};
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
        self.failed * 8 < self.all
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

pub(super) fn over_time(charts: &Charts) -> Markup {
    let scale = Scale::fitting(charts, charts.series.iter().flat_map(|it| &it.steps));
    let time = |step: usize| {
        moment(
            charts.start.plus_micros(step as i64 * charts.step_micros),
            charts.step_micros < 1_000_000,
        )
    };
    let steps = charts.series.first().map_or(0, |it| it.steps.len());
    html! {
        div.lanes {
            @for series in &charts.series {
                @let (failed, total) = series.steps.iter().fold((0, 0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
                div.name.blamed[series.blamed] { (printable(&series.label)) small { (failed) " of " (total) " " (scale.predicate) } }
                (scale.bars(&series.steps, time))
            }
            div {}
            div.axis { @for mark in 0..AXIS_MARKS { span { (time(mark * steps / AXIS_MARKS)) } } }
        }
        (scale.legend(charts.unit.noun(), &span(charts.step_micros)))
    }
}

pub(super) fn by_minute(charts: &Charts) -> Markup {
    let scale = Scale::fitting(charts, charts.minutes.iter());
    html! {
        (scale.bars(&charts.minutes, |minute| format!(":{minute:02}")))
        div.axis { @for minute in [0, 15, 30, 45] { span { (format!(":{minute:02}")) } } }
        (scale.legend(charts.unit.noun(), "1 minute"))
    }
}
