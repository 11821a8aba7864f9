//! Terms in words, and as the JSON gives them.

use mcpblame_contract::UNLISTED;
use mcpblame_record::Text;
use serde::Serialize;

use crate::assessment::Assessment;
use crate::dataset::place::PLACE_DIMENSIONS;
use crate::search::axes::{Axis, AxisKind, AxisValue, Family, VERSION};
use crate::search::terms::Term;
use crate::search::{Explanation, Search};
use crate::words::{length, listed, moment, stretch};

#[derive(Clone, Debug, Serialize)]
pub struct Condition {
    pub dimension: Text,
    pub value: Option<Text>,
    /// Further values, any of which will do.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub or: Vec<Option<Text>>,
}

/// One value, with as much of its dimension as is needed to know what it is.
pub(crate) fn name(axis: &Axis, value: &AxisValue) -> String {
    let is_its_own = |package: &&Text| {
        axis.values.iter().filter(|it| it.package.as_ref() == Some(package)).count() == 1
    };
    if let Some(package) = value.package.as_ref().filter(is_its_own) {
        return package.to_string();
    }
    // A hash tells a reader nothing.
    let dated = |hash: &str| {
        value.seen.first().map_or(hash.into(), |it| format!("of {}", moment(it, false)))
    };
    let key = axis.dimension.strip_prefix("labels.");
    match (&*axis.dimension, value.text.as_deref(), key) {
        (_, Some(text), Some(key)) => format!("label {key}={text}"),
        (_, None, Some(key)) => format!("no label {key}"),
        ("tenant", None, _) => "no credential".to_owned(),
        (dimension, None, _) => format!("no {dimension}"),
        ("server_version" | "tool", Some(text), _) => text.to_owned(),
        ("contract_hash", Some(hash), _) => format!("the tool list {}", dated(hash)),
        ("dependencies_hash", Some(hash), _) => format!("the packages {}", dated(hash)),
        ("client_name", Some(text), _) => format!("client {text}"),
        (dimension, Some(text), _) => format!("{} {text}", dimension.replace('_', " ")),
    }
}

/// What a term on an argument says of it: `None` for absent, and an empty type for any.
fn state<'a>(axis: &'a Axis, values: &[u32]) -> Option<&'a str> {
    let types = axis.values.iter().filter(|it| it.text.is_some()).count();
    let kind = axis.values[values[0] as usize].text.as_deref()?;
    Some(if values.len() == types && types < axis.values.len() { "" } else { kind })
}

/// The lower end of a range of numbers, as the records write one.
fn lower_end(value: &AxisValue) -> Option<u64> {
    let text = value.text.as_ref()?;
    text.split_once("..").map_or(&**text, |it| it.0).parse().ok().or((text == "..0").then_some(0))
}

/// `= "archived"`, or "of 100 or more".
fn valued(axis: &Axis, values: &[u32]) -> String {
    let own = || values.iter().map(|&it| &axis.values[it as usize]);
    let least = own()
        .map(lower_end)
        .min()
        .flatten()
        .filter(|_| own().all(|value| value.text.as_ref().is_some_and(|it| it.contains(".."))));
    match least {
        Some(least @ 1..)
            if axis.values.iter().filter(|it| lower_end(it) >= Some(least)).count()
                == values.len() =>
        {
            format!("of {least} or more")
        }
        _ => format!("= {}", listed(own().flat_map(|it| &it.text).map(|it| literal(it)), "or")),
    }
}

pub(crate) fn literal(value: &str) -> String {
    let is_bare = ["true", "false", UNLISTED].contains(&value)
        || value.bytes().all(|it| it.is_ascii_digit() || it == b'.');
    if is_bare { value.to_owned() } else { format!("\"{value}\"") }
}

pub(crate) fn phrase(assessment: &Assessment<'_>, term: &Term) -> String {
    match term {
        Term::ActiveRange { version, .. } => phrase(assessment, &Term::one(VERSION, *version)),
        Term::Values { axis, values } => {
            let axis = &assessment.search.axes[*axis];
            if let AxisKind::Place(number) = axis.kind {
                let dimension = &PLACE_DIMENSIONS[number];
                return dimension
                    .phrase
                    .replace("{}", &length(dimension.steps[values[0] as usize]));
            }
            if let AxisKind::ArgumentValue { tool, name } = &axis.kind {
                return format!(
                    "{} with `{name}` {}",
                    tool.as_deref().unwrap_or("calls"),
                    valued(axis, values)
                );
            }
            let AxisKind::Argument { tool, name: argument } = &axis.kind else {
                return listed(
                    values.iter().map(|&it| name(axis, &axis.values[it as usize])),
                    "or",
                );
            };
            let tool = tool.as_deref().unwrap_or("calls");
            match state(axis, values) {
                None => format!("{tool} without `{argument}`"),
                Some("") => format!("{tool} with `{argument}`"),
                Some(kind) => format!("{tool} with `{argument}` as {kind}"),
            }
        }
        Term::Window((first, last)) => {
            let [first, last] =
                [first, last].map(|time| assessment.history.moment(time.get().unwrap_or_default()));
            stretch(first, &last)
        }
        Term::Cycle(cycle) => cycle.phrase(),
    }
}

/// What exactly is different, or else the place in the session that a build's trouble is confined to.
pub(crate) fn detail(assessment: &Assessment<'_>, cause: &Explanation<'_>) -> Option<String> {
    let is_of_build = cause.family(&assessment.search) == Family::Build;
    let place = cause.terms.iter().find(|term| is_of_build && term.is_place(&assessment.search));
    cause
        .symptom_trait
        .detail
        .clone()
        .or(place.map(|term| format!("only {}", phrase(assessment, term))))
}

/// A tool that an argument's term names already is left out.
pub(crate) fn label(assessment: &Assessment<'_>, terms: &[Term]) -> String {
    let names_tool = |axis: &Axis| {
        matches!(
            axis.kind,
            AxisKind::Argument { tool: Some(_), .. } | AxisKind::ArgumentValue { .. }
        )
    };
    let has_argument =
        terms.iter().any(|term| term.axis(&assessment.search).is_some_and(names_tool));
    let shown =
        terms.iter().filter(|term| !(has_argument && term.is(&assessment.search, &AxisKind::Tool)));
    shown.map(|term| phrase(assessment, term)).collect::<Vec<_>>().join(", ")
}

/// One for a term, and for an argument's its tool too: first if `tool_first`.
pub(crate) fn conditions(search: &Search<'_>, term: &Term, tool_first: bool) -> Vec<Condition> {
    let single = |dimension: &str, value: String| Condition {
        dimension: dimension.into(),
        value: Some(value.into()),
        or: Vec::new(),
    };
    let (axis, values) = match term {
        Term::Values { axis, values } => (&search.axes[*axis], values),
        Term::Cycle(cycle) => return vec![single("time", cycle.value())],
        Term::ActiveRange { version, .. } => {
            return conditions(search, &Term::one(VERSION, *version), false);
        }
        Term::Window((first, last)) => {
            let [first, last] = [first, last].map(|it| it.get().unwrap_or_default());
            return vec![single("time", format!("{first}/{last}"))];
        }
    };
    if let AxisKind::Argument { tool, name } | AxisKind::ArgumentValue { tool, name } = &axis.kind {
        let of_value = |&it: &u32| {
            format!("{name}={}", axis.values[it as usize].text.as_deref().unwrap_or_default())
        };
        let condition = match (&axis.kind, state(axis, values)) {
            (AxisKind::ArgumentValue { .. }, _) => Condition {
                or: values[1..].iter().map(|it| Some(of_value(it).into())).collect(),
                ..single("argument", of_value(&values[0]))
            },
            (_, Some("")) => single("argument", name.to_string()),
            (_, kind) => single("argument", format!("{name}:{}", kind.unwrap_or("absent"))),
        };
        let mut both = vec![condition];
        both.extend(tool.as_ref().map(|tool| single("tool", tool.to_string())));
        if tool_first {
            both.reverse();
        }
        return both;
    }
    if let AxisKind::Place(number) = axis.kind {
        let value = match PLACE_DIMENSIONS[number].steps {
            [0, 1] => "true".into(),
            steps => format!("{}..", steps[values[0] as usize]),
        };
        return vec![single(&axis.dimension, value)];
    }
    let mut texts: Vec<Option<Text>> =
        values.iter().map(|&it| axis.values[it as usize].text.clone()).collect();
    vec![Condition { dimension: axis.dimension.clone(), value: texts.remove(0), or: texts }]
}
