//! Finds the fields of a tool's results that one build, or one time, has lost or changed.
//!
//! Most fields come and go with the arguments. So one is put forward only if it is nearly always
//! one way in some of the calls, and nearly never in the others.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use mcpblame_contract::shape::{ANY, Kind, WITHHELD, parent_of};
use mcpblame_record::Text;

use super::batches::Summary;
use super::history::History;
use super::signs::Sign;

pub(super) const NEARLY_ALWAYS: f64 = 0.9;
pub(super) const NEARLY_NEVER: f64 = 0.2;
const MIN_CALLS: u64 = 3;
const MAX_SUSPECTS: usize = 20;
const TIME_BINS: usize = 32;
pub(super) const TEXT: &str = "content/*/text";

/// For each field, wherever in the result it stands. The whole is the field with no name.
type Fields = BTreeMap<String, BTreeSet<Kind>>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Change {
    Gone,
    /// It has only this kind. Null and the empty list are kinds too.
    To(Kind),
}

/// Changes that all show in the same results of one tool.
#[derive(Clone, PartialEq)]
pub(super) struct Suspect {
    pub(super) tool: u32,
    pub(super) changes: Vec<(String, Change)>,
    /// By the hash of a shape: true if it has the changes, and false if it is as usual.
    pub(super) shapes: BTreeMap<Text, bool>,
}

/// The calls that had one shape: by their source, and by their time.
#[derive(Default)]
struct Uses([HashMap<usize, u64>; 2]);

pub(super) fn split_path(path: &str) -> Option<(&str, Kind)> {
    let (path, word) = path.rsplit_once(':')?;
    Some((path, Kind::parse(word).unwrap_or(Kind::Text)))
}

/// A release may move a field between the text and `structuredContent`, or wrap the latter.
fn fields(paths: &[Text]) -> Fields {
    let paths = || paths.iter().filter_map(|it| split_path(it));
    let mut top = paths()
        .filter_map(|it| it.0.strip_prefix("structuredContent/"))
        .filter(|it| !it.contains('/'));
    let wrapper =
        top.next().filter(|it| ["result", "content"].contains(it) && top.all(|other| other == *it));
    let structured =
        wrapper.map_or("structuredContent".to_owned(), |it| format!("structuredContent/{it}"));
    let mut fields = Fields::new();
    for (path, kind) in paths() {
        let field = [TEXT, &structured].into_iter().find_map(|root| path.strip_prefix(root));
        if let Some(field) = field.filter(|it| it.is_empty() || it.starts_with('/')) {
            fields.entry(field.trim_start_matches('/').to_owned()).or_default().insert(kind);
        }
    }
    fields
}

fn children<'a>(fields: &'a Fields, parent: &'a str) -> impl Iterator<Item = &'a String> {
    fields.keys().filter(move |it| !it.is_empty() && parent_of(it) == parent)
}

/// True if these results have the change, false if they are as usual, and `None` if they cannot show.
fn shows(
    fields: &Fields,
    field: &str,
    change: Change,
    siblings: &BTreeSet<&String>,
) -> Option<bool> {
    match (change, fields.get(field)) {
        (Change::Gone, Some(_)) => Some(false),
        // With no other field in common it is another kind of record, such as the rows of another table.
        (Change::Gone, None) => {
            // A name may have begun to be withheld, as when the tool list no longer has it.
            let may_be_it = |it: &String| {
                it.ends_with(ANY) || (it.ends_with(WITHHELD) && !siblings.contains(it))
            };
            let is_record = fields.get(parent_of(field))?.contains(&Kind::Object)
                && !children(fields, parent_of(field)).any(may_be_it);
            let is_alike =
                siblings.is_empty() || siblings.iter().any(|it| fields.contains_key(*it));
            (is_record && is_alike).then_some(true)
        }
        (Change::To(_), None) => None,
        (Change::To(Kind::EmptyList), Some(kinds)) => {
            let is_list = kinds.iter().any(|it| it.filled() == Kind::List);
            is_list.then(|| !kinds.contains(&Kind::List))
        }
        (Change::To(new), Some(kinds)) => {
            let kinds: BTreeSet<_> = kinds.iter().map(|it| it.filled()).collect();
            // A field that was null and is now filled has not got worse. Nor has text that became JSON.
            let says_nothing =
                |it: &Kind| *it == Kind::Null || (field.is_empty() && *it == Kind::Text);
            match kinds.contains(&new) {
                true => {
                    (kinds.len() == 1 && !(field.is_empty() && says_nothing(&new))).then_some(true)
                }
                false => (!kinds.iter().all(says_nothing)).then_some(false),
            }
        }
    }
}

/// The calls with the change, if some sources or times nearly always have it and the others do not.
fn hits_if_parted(shown: &[(bool, &Uses)]) -> Option<u64> {
    [0, 1].into_iter().find_map(|grouping| {
        let mut groups = HashMap::<usize, [u64; 2]>::default();
        for (is_hit, uses) in shown {
            uses.0[grouping].iter().for_each(|(group, calls)| {
                groups.entry(*group).or_default()[usize::from(*is_hit)] += calls
            });
        }
        let rate = |it: &[u64; 2]| it[1] as f64 / (it[0] + it[1]) as f64;
        let sum = |side: usize, is_so: &dyn Fn(f64) -> bool| {
            groups.values().filter(|it| is_so(rate(it))).map(|it| it[side]).sum::<u64>()
        };
        let (hits, usual) = (sum(1, &|it| it >= NEARLY_ALWAYS), sum(0, &|it| it <= NEARLY_NEVER));
        let is_clear = 2 * hits > sum(1, &|_| true) && 2 * usual > sum(0, &|_| true);
        (is_clear && hits.min(usual) >= MIN_CALLS).then_some(hits)
    })
}

pub(super) fn suspects(history: &History) -> Vec<Suspect> {
    let (data, mut tools) = (&history.data, BTreeMap::<u32, BTreeMap<&Text, Uses>>::new());
    let shape_of = |place| {
        let shape = data.endings[history.row(place).ending].whole_shape();
        shape.filter(|it| history.sign(place) == Sign::Good && data.shapes.contains_key(*it))
    };
    let mut calls = HashMap::<_, u64>::default();
    for (place, ()) in history.judged(|it| shape_of(it).map(drop)) {
        *calls
            .entry((history.batch(place), place as usize * TIME_BINS / data.rows.len()))
            .or_default() += 1;
    }
    for ((batch, bin), count) in calls {
        let Summary { place, row, .. } = history.batches.all[batch];
        let Some(shape) = shape_of(place) else { continue };
        let uses = tools.entry(history.tool(place)).or_default().entry(shape).or_default();
        for (calls, group) in uses.0.iter_mut().zip([row.source as usize, bin]) {
            *calls.entry(group).or_default() += count;
        }
    }
    let mut found: Vec<_> =
        tools.iter().flat_map(|(&tool, shapes)| of_tool(history, tool, shapes)).collect();
    found.sort_by_key(|it| Reverse(it.0));
    found.into_iter().take(MAX_SUSPECTS).map(|it| it.1).collect()
}

fn of_tool(history: &History, tool: u32, shapes: &BTreeMap<&Text, Uses>) -> Vec<(u64, Suspect)> {
    let shapes = shapes
        .iter()
        .filter_map(|(hash, uses)| Some((*hash, fields(history.data.shapes.get(*hash)?), uses)));
    let shapes: Vec<_> = shapes.collect();
    let mut changes = BTreeSet::new();
    for (field, kinds) in shapes.iter().flat_map(|it| &it.1).filter(|_| shapes.len() > 1) {
        // It may stand for several fields, and no one could be told which changed.
        if field.ends_with(WITHHELD) {
            continue;
        }
        changes
            .extend((!field.is_empty() && !field.ends_with(ANY)).then_some((field, Change::Gone)));
        let kinds = kinds.iter().map(|&it| if it == Kind::EmptyText { Kind::Text } else { it });
        changes.extend(kinds.map(|it| (field, Change::To(it))));
    }
    let mut found = BTreeMap::<Vec<&Text>, (u64, Suspect)>::new();
    for (field, change) in changes {
        let having = shapes.iter().filter(|it| change == Change::Gone && it.1.contains_key(field));
        let siblings = having
            .flat_map(|it| children(&it.1, parent_of(field)))
            .filter(|it| *it != field)
            .collect();
        let shown = shapes
            .iter()
            .filter_map(|it| Some((it.0, shows(&it.1, field, change, &siblings)?, it.2)));
        let shown: Vec<_> = shown.collect();
        if let Some(hits) = hits_if_parted(&Vec::from_iter(shown.iter().map(|it| (it.1, it.2)))) {
            let shapes = shown.iter().map(|it| (it.0.clone(), it.1)).collect();
            let key = shown.iter().filter(|it| it.1).map(|it| it.0).collect();
            let own =
                found.entry(key).or_insert((hits, Suspect { tool, changes: Vec::new(), shapes }));
            own.1.changes.push((field.clone(), change));
        }
    }
    found.into_values().collect()
}
