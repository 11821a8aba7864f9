//! Traits of arguments that make no difference: calls that differ in one get the very same list.

use mcpblame_record::Text;

use super::definition::{Inputs, Symptom, Trait};
use crate::dataset::{Ending, Request, Row};
use crate::priors::SAME_LIST;
use crate::ranking::ranked;
use crate::summary::{Call, Summary};

/// Smaller results are ignored, because they may be a tool's fixed way of saying "done".
const MIN_ITEMS: u16 = 3;
const MIN_BYTES: f32 = 200.0;
const MAX_ARGUMENTS: usize = 20;

/// `None` for a call that got no list, or that has nothing to do with the argument.
pub(crate) fn ignores(
    argument: &Text,
    row: &Row,
    request: &Request,
    ending: &Ending,
) -> Option<bool> {
    let is_ignored = ending.ignored_arguments.as_ref()?.contains(argument);
    let is_list =
        row.items >= MIN_ITEMS && (row.response_bytes >= MIN_BYTES || row.response_bytes.is_nan());
    (is_list && (is_ignored || request.sends(argument))).then_some(is_ignored)
}

/// Each with its tool, the most often ignored first.
pub(crate) fn ignored_arguments<'a>(summary: &Summary<'a>) -> Vec<(u32, &'a Text)> {
    let each = summary.period_cells().flat_map(|cell| {
        cell.ending
            .ignored_arguments
            .iter()
            .flatten()
            .map(move |name| ((cell.tool, name), cell.count))
    });
    ranked(each).into_iter().take(MAX_ARGUMENTS).map(|(argument, _)| argument).collect()
}

pub(super) fn same_lists<'a>(symptom: &'static Symptom, inputs: &Inputs<'a, '_>) -> Vec<Trait<'a>> {
    let (requests, endings) = (inputs.summary.names.requests, inputs.summary.names.endings);
    let of_argument = |(tool, name): (u32, &'a Text)| {
        let test = move |Call { row, .. }: &Call| {
            ignores(name, row, &requests[row.request], &endings[row.ending])
        };
        Trait {
            tool: Some(tool),
            detail: Some(format!("calls that differ in `{name}` get the very same list")),
            ..Trait::new(symptom, &SAME_LIST, test).of_measures()
        }
    };
    ignored_arguments(inputs.summary).into_iter().map(of_argument).collect()
}
