//! Traits of the fields in a tool's results: one is gone, null, empty or of another type.
//!
//! Most fields come and go with the data. So a change costs more the more the tool's results vary.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use mcpblame_contract::shape::{ANY, ShapeType, WITHHELD, parent_of};
use mcpblame_record::Text;

use super::definition::{Inputs, Symptom, Trait};
use crate::priors::{DEPTH_COST, FIELD, OTHER_RECORD_COST};
use crate::ranking::ranked;
use crate::summary::{Call, TEXT};
use crate::words::listed;

/// Changes are looked for in a tool's commonest shapes, and those that part its calls best are tested.
const MAX_SHAPES: usize = 64;
const TRAITS_OF_A_TOOL: usize = 12;
const TIME_BINS: usize = 8;

/// For each field, wherever in the result it stands. The whole is the field with no name.
type Fields = BTreeMap<String, BTreeSet<ShapeType>>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Change {
    Gone,
    /// It has only this kind. Null and the empty list are kinds too.
    To(ShapeType),
}

/// One of a tool's shapes, with its calls from each source and in each part of the time.
struct Shape<'a> {
    hash: &'a Text,
    fields: Fields,
    calls: HashMap<Group, u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Group {
    Source(u32),
    Time(usize),
}

pub(crate) fn split_path(path: &str) -> Option<(&str, ShapeType)> {
    let (path, word) = path.rsplit_once(':')?;
    Some((path, ShapeType::parse(word).unwrap_or(ShapeType::Text)))
}

/// A release may move a field between the text and `structuredContent`, or wrap the latter.
fn fields(paths: &[Text]) -> Fields {
    let paths = || paths.iter().filter_map(|it| split_path(it));
    let mut top = paths()
        .filter_map(|it| it.0.strip_prefix("structuredContent/"))
        .filter(|it| !it.contains('/'));
    let wrapper = top
        .next()
        .filter(|first| ["result", "content"].contains(first) && top.all(|other| other == *first));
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

fn children<'a>(fields: &'a Fields, parent: &str) -> BTreeSet<&'a str> {
    let below = fields.range(parent.to_owned()..).take_while(|(it, _)| it.starts_with(parent));
    below.map(|(it, _)| &**it).filter(|it| !it.is_empty() && parent_of(it) == parent).collect()
}

/// One change of one field, with the fields that stand beside it where it is as usual.
struct Candidate<'a> {
    field: &'a str,
    change: Change,
    usual_records: BTreeSet<BTreeSet<&'a str>>,
    siblings: BTreeSet<&'a str>,
}

impl<'a> Candidate<'a> {
    fn new(field: &'a str, change: Change, shapes: &'a [Shape<'_>]) -> Self {
        let having = shapes.iter().filter(|shape| shape.fields.contains_key(field));
        let usual_records: BTreeSet<_> =
            having.map(|shape| children(&shape.fields, parent_of(field))).collect();
        let siblings = usual_records.iter().flatten().copied().filter(|it| *it != field).collect();
        Self { field, change, usual_records, siblings }
    }

    /// True if these results have the change, false if they are as usual, and `None` if they cannot show.
    fn shows(&self, fields: &Fields) -> Option<bool> {
        let Self { field, siblings, .. } = self;
        match (self.change, fields.get(*field)) {
            (Change::Gone, Some(_)) => Some(false),
            (Change::Gone, None) => {
                fields.get(parent_of(field)).filter(|kinds| kinds.contains(&ShapeType::Object))?;
                let own = children(fields, parent_of(field));
                // A name may have begun to be withheld, as when the tool list no longer has it.
                let may_be_it = |it: &&str| {
                    it.ends_with(ANY) || (it.ends_with(WITHHELD) && !siblings.contains(it))
                };
                // With no other field in common it is another kind of record, such as another table's.
                let is_alike = siblings.is_empty() || !siblings.is_disjoint(&own);
                (is_alike && !own.iter().any(may_be_it)).then_some(true)
            }
            (Change::To(_), None) => None,
            (Change::To(ShapeType::EmptyList), Some(kinds)) => {
                let is_list = kinds.iter().any(|kind| kind.filled() == ShapeType::List);
                is_list.then(|| !kinds.contains(&ShapeType::List))
            }
            (Change::To(new), Some(kinds)) => {
                // A field that was null and is now filled has not got worse. Nor has text that became JSON.
                let says_nothing = |kind: ShapeType| {
                    kind == ShapeType::Null || (field.is_empty() && kind == ShapeType::Text)
                };
                let kinds = || kinds.iter().map(|kind| kind.filled());
                match kinds().any(|kind| kind == new) {
                    true => kinds().all(|kind| kind == new).then_some(true),
                    false => (!kinds().all(says_nothing)).then_some(false),
                }
            }
        }
    }

    /// A lost field leaves the rest of its record as it was. Other data brings other fields.
    fn cost(&self, shown: &[(&Shape<'_>, bool)]) -> f64 {
        let (mut hits, mut doubts) = (0.0, 0.0);
        for (shape, _) in shown.iter().filter(|(_, is_hit)| *is_hit) {
            let mut record = children(&shape.fields, parent_of(self.field));
            record.remove(self.field);
            let has_more = !record.is_subset(&self.siblings);
            record.insert(self.field);
            let differs = !self.usual_records.contains(&record) && !self.field.is_empty();
            let calls = shape.calls.values().sum::<u64>() as f64;
            hits += calls;
            doubts += calls * f64::from(u8::from(has_more) + u8::from(differs));
        }
        let usual_shapes = shown.iter().filter(|(_, is_hit)| !is_hit).count() as f64;
        (self.usual_records.len() as f64).ln()
            + OTHER_RECORD_COST * doubts / hits
            + DEPTH_COST * (usual_shapes.log2() + self.field.matches('/').count() as f64)
    }

    fn in_words(&self) -> String {
        let field = match self.field.strip_suffix("/*") {
            Some(parent) => format!("each entry of `{parent}`"),
            None if self.field == ANY => "each entry of the result".to_owned(),
            None if self.field.is_empty() => "the result".to_owned(),
            None => format!("`{}`", self.field),
        };
        match self.change {
            Change::Gone => format!("{field} is gone"),
            Change::To(ShapeType::EmptyList) => format!("{field} is empty"),
            Change::To(kind) => format!("{field} is now {}", kind.phrase()),
        }
    }
}

/// Pearson's chi-squared, over the sources and the times. It is zero unless there are hits and misses.
fn unevenness(shown: &[(&Shape<'_>, bool)]) -> f64 {
    let mut groups = HashMap::<Group, [f64; 2]>::default();
    for (shape, is_hit) in shown {
        for (group, calls) in &shape.calls {
            groups.entry(*group).or_default()[usize::from(*is_hit)] += *calls as f64;
        }
    }
    let [misses, hits] = [0, 1].map(|side| groups.values().map(|it| it[side]).sum::<f64>());
    let rate = hits / (hits + misses);
    let of_group =
        |[misses, hits]: &[f64; 2]| (hits - rate * (hits + misses)).powi(2) / (hits + misses);
    if hits * misses > 0.0 {
        groups.values().map(of_group).sum::<f64>() / (rate * (1.0 - rate))
    } else {
        0.0
    }
}

/// The commonest first.
fn shapes_of_tools<'a>(inputs: &Inputs<'a, '_>) -> BTreeMap<u32, Vec<Shape<'a>>> {
    let (summary, names) = (inputs.summary, &inputs.summary.names);
    let mut all = HashMap::<_, HashMap<Group, u64>>::default();
    for (at, call) in summary.sample.iter().enumerate().filter(|(_, call)| call.is_good()) {
        if let Some(hash) = names.endings[call.row.ending].whole_shape() {
            let calls = all.entry((call.tool, hash)).or_default();
            let time = Group::Time(at * TIME_BINS / summary.sample.len());
            for group in [Group::Source(call.row.source), time] {
                *calls.entry(group).or_default() += 1;
            }
        }
    }
    let mut tools = BTreeMap::<_, Vec<_>>::new();
    for (key @ (tool, hash), _) in
        ranked(all.iter().map(|(key, calls)| (*key, calls.values().sum())))
    {
        if let Some((paths, calls)) = names.shapes.get(hash).zip(all.remove(&key)) {
            tools.entry(tool).or_default().push(Shape { hash, fields: fields(paths), calls });
        }
    }
    tools.retain(|_, shapes| shapes.len() > 1);
    tools
}

fn traits<'a>(
    symptom: &'static Symptom,
    inputs: &Inputs<'a, '_>,
    is_wanted: fn(Change) -> bool,
) -> Vec<Trait<'a>> {
    let (names, mut traits) = (&inputs.summary.names, Vec::new());
    for (tool, shapes) in shapes_of_tools(inputs) {
        let common = &shapes[..shapes.len().min(MAX_SHAPES)];
        let mut changes = BTreeSet::new();
        // A withheld name may stand for several fields, and no one could be told which changed.
        for (field, kinds) in
            common.iter().flat_map(|it| &it.fields).filter(|it| !it.0.ends_with(WITHHELD))
        {
            let is_named = !field.is_empty() && !field.ends_with(ANY);
            changes.extend(is_named.then_some((field, Change::Gone)));
            let kinds = kinds
                .iter()
                .map(|&kind| if kind == ShapeType::EmptyText { ShapeType::Text } else { kind });
            changes.extend(kinds.map(|kind| (field, Change::To(kind))));
        }
        // Changes that show in the same results are one trait, which costs what the likeliest does.
        let mut alike = BTreeMap::<Vec<&Text>, Vec<(f64, f64, Candidate<'_>)>>::new();
        for (field, change) in changes.into_iter().filter(|(_, change)| is_wanted(*change)) {
            let candidate = Candidate::new(field, change, common);
            let shown = common.iter().filter_map(|it| Some((it, candidate.shows(&it.fields)?)));
            let shown: Vec<_> = shown.collect();
            let unevenness = unevenness(&shown);
            if unevenness > 0.0 {
                let hits = shown
                    .iter()
                    .filter(|(_, is_hit)| *is_hit)
                    .map(|(shape, _)| shape.hash)
                    .collect();
                let cost = candidate.cost(&shown);
                alike.entry(hits).or_default().push((unevenness / (1.0 + cost), cost, candidate));
            }
        }
        let mut alike: Vec<_> = alike.into_values().collect();
        alike.iter_mut().for_each(|own| own.sort_by_key(|it| (-it.0 * 1e3) as i64));
        alike.sort_by_key(|own| (-own[0].0 * 1e3) as i64);
        for own in alike.iter().take(TRAITS_OF_A_TOOL) {
            let (_, cost, first) = &own[0];
            let shown = shapes.iter().filter_map(|it| Some((it.hash, first.shows(&it.fields)?)));
            let (shown, endings) = (shown.collect::<HashMap<_, _>>(), names.endings);
            let test = move |call: &Call| {
                shown
                    .get(endings[call.row.ending].whole_shape().filter(|_| call.is_good())?)
                    .copied()
            };
            traits.push(Trait {
                tool: Some(tool),
                cost: *cost,
                fields: own.iter().map(|it| it.2.field.to_owned()).collect(),
                detail: Some(listed(own.iter().map(|it| it.2.in_words()), "and")),
                ..Trait::new(symptom, &FIELD, test)
            });
        }
    }
    traits
}

pub(super) fn emptied<'a>(symptom: &'static Symptom, inputs: &Inputs<'a, '_>) -> Vec<Trait<'a>> {
    traits(symptom, inputs, |change| change == Change::To(ShapeType::EmptyList))
}

pub(super) fn changed<'a>(symptom: &'static Symptom, inputs: &Inputs<'a, '_>) -> Vec<Trait<'a>> {
    traits(symptom, inputs, |change| change != Change::To(ShapeType::EmptyList))
}
