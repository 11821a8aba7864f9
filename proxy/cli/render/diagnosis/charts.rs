//! Bar charts made of plain elements, so that they follow the page's width and colours.

use maud::{Markup, html};
use mcpblame_analyze::diagnose::{Charts, Counts, moment};

use crate::render::{counted, printable};

const AXIS_MARKS: usize = 4;

/// All calls behind, and the failed ones in front. One failure is never too small to see.
fn bars(counts: &[Counts], tops: (u64, u64), name: impl Fn(usize) -> String) -> Markup {
    let height = |count: u64, top: u64| {
        format!(
            "height:max({}px,{:.1}%)",
            2 * count.min(1),
            100.0 * count as f64 / top.max(1) as f64
        )
    };
    html! {
        div.bars {
            @for (index, &(failed, total)) in counts.iter().enumerate() {
                div title={ (name(index)) ": " (failed) " of " (total) " failed" } {
                    span.all style=(height(total, tops.0)) {}
                    span.failed style=(height(failed, tops.1)) {}
                }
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
    counted((micros / size) as u64, name)
}

pub(super) fn over_time(charts: &Charts, noun: &str) -> Markup {
    let all = || charts.series.iter().flat_map(|it| &it.steps);
    let most = all().map(|it| it.1).max().unwrap_or(0);
    // Rare failures would be a flat line under the calls.
    let most_failed = all().map(|it| it.0).max().unwrap_or(0);
    let is_zoomed = most_failed * 8 < most;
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
                div.name.blamed[series.blamed] { (printable(&series.label)) small { (failed) " of " (total) " failed" } }
                (bars(&series.steps, (most, if is_zoomed { most_failed } else { most }), time))
            }
            div {}
            div.axis { @for mark in 0..AXIS_MARKS { span { (time(mark * steps / AXIS_MARKS)) } } }
        }
        (legend(noun, &span(charts.step_micros), most, most_failed, is_zoomed))
    }
}

pub(super) fn by_minute(charts: &Charts, noun: &str) -> Markup {
    let [most_failed, most] = [|it: &Counts| it.0, |it: &Counts| it.1]
        .map(|pick| charts.minutes.iter().map(pick).max().unwrap_or(0));
    let is_zoomed = most_failed * 8 < most;
    html! {
        (bars(&charts.minutes, (most, if is_zoomed { most_failed } else { most }), |minute| format!(":{minute:02}")))
        div.axis { @for minute in [0, 15, 30, 45] { span { (format!(":{minute:02}")) } } }
        (legend(noun, "minute", most, most_failed, is_zoomed))
    }
}

fn legend(noun: &str, step: &str, most: u64, most_failed: u64, is_zoomed: bool) -> Markup {
    html! {
        p.legend {
            span.key.all {} " " (noun) "s, up to " (most) " "
            span.key.failed {} " failed, up to " (most_failed) @if is_zoomed { " on a scale of their own" }
            ". Each bar: " (step) "."
        }
    }
}
