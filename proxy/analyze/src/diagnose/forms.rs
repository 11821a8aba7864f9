//! Finds the tools whose text took another form with the last release. That may be no worse.

use std::collections::BTreeMap;

use mcpblame_record::{Text, TextForm};

use super::axes::Kind;
use super::diagnosis::FormChange;
use super::fields::TEXT;
use super::history::History;
use super::ranking::ranked;
use super::text::naming::name;

/// A tool that reads files has the forms of those files. One that has a form of its own keeps to it.
const OWN_FORM_SHARE: f64 = 0.8;
const MIN_CALLS: u64 = 3;

fn form(paths: &[Text]) -> Option<&'static str> {
    let word = paths.iter().find_map(|it| it.strip_prefix(TEXT)?.strip_prefix(':'))?;
    match word {
        "object" | "list" => Some("json"),
        "text" => Some("text"),
        _ => TextForm::parse(word).map(TextForm::word),
    }
}

pub(super) fn changes(history: &History) -> Vec<FormChange> {
    let releases = history.axes.iter().filter(|it| it.kind == Kind::Release && it.values.len() > 1);
    let newest =
        releases.rev().filter_map(|axis| Some((axis, &axis.values[axis.newest()? as usize])));
    let Some((axis, newest)) = newest.max_by_key(|it| it.1.seen.first()) else { return Vec::new() };
    let mut tools = BTreeMap::<_, [Vec<_>; 2]>::new();
    for batch in
        history.all_batches().filter(|it| it.has_passed() && !it.is_bad() && !it.ending.is_empty())
    {
        let is_new = newest.members.contains(&batch.row.source);
        let form = batch.ending.shape.as_ref().and_then(|it| form(history.data.shapes.get(it)?));
        if let Some((tool, form)) =
            batch.request.tool.as_ref().zip(form).filter(|_| !(is_new && batch.row.is_baseline))
        {
            tools.entry(tool).or_default()[usize::from(is_new)].push((form, batch.count));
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
