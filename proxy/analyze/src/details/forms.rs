//! Finds the tools whose text took another form with the last release. That may be no worse.

use std::collections::BTreeMap;

use mcpblame_record::Text;
use serde::Serialize;

use crate::ranking::ranked;
use crate::search::Search;
use crate::search::axes::{Axis, AxisValue};

/// A tool that reads files has the forms of those files. One that has a form of its own keeps to it.
const OWN_FORM_SHARE: f64 = 0.8;
const MIN_CALLS: u64 = 3;

/// A tool's text has another form since the last release.
#[derive(Clone, Serialize)]
pub struct FormChange {
    pub tool: Text,
    pub from: &'static str,
    pub to: &'static str,
    pub release: String,
}

/// `name` puts a release into words.
pub(crate) fn changes(
    search: &Search<'_>,
    name: impl Fn(&Axis, &AxisValue) -> String,
) -> Vec<FormChange> {
    let Some((number, value)) = search.newest_release() else { return Vec::new() };
    let axis = &search.axes[number];
    let (newest, mut tools) = (&axis.values[value as usize], BTreeMap::<_, [Vec<_>; 2]>::new());
    for cell in search
        .summary
        .all_cells()
        .filter(|cell| cell.has_passed() && !cell.is_bad() && !cell.ending.is_empty())
    {
        let is_new = newest.members.contains(&cell.row.source);
        let form = search.summary.names.form(cell.row.ending);
        if let Some((tool, form)) =
            cell.request.tool.as_ref().zip(form).filter(|_| !(is_new && cell.row.is_baseline))
        {
            tools.entry(tool).or_default()[usize::from(is_new)].push((form, cell.count));
        }
    }
    let own_form = |calls: Vec<(&'static str, u64)>| {
        let forms = ranked(calls);
        let (&(form, count), all) = (forms.first()?, forms.iter().map(|it| it.1).sum::<u64>());
        (count >= MIN_CALLS && count as f64 >= OWN_FORM_SHARE * all as f64).then_some(form)
    };
    let change = |(tool, [old, new]): (&Text, [Vec<_>; 2])| {
        let (from, to) = (own_form(old)?, own_form(new)?);
        (from != to).then(|| FormChange {
            tool: tool.clone(),
            from,
            to,
            release: name(axis, newest),
        })
    };
    tools.into_iter().filter_map(change).collect()
}
