//! Judges a value by a schema. Beside yes and no, the answer may be that it cannot be told.

use serde_json::{Map, Value};

use super::budget::Budget;
use super::node::{Arena, NEVER, Node, NodeId, Size, Type, is_equal};
use super::{Pattern, format};

/// Schemas within schemas, references included. A loop of references ends here.
const MAX_DEPTH: usize = 200;
const MAX_VIOLATIONS: usize = 16;

/// Ordered so that "and" is the least, and "or" the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Validity {
    Invalid,
    Unknown,
    Valid,
}

impl From<Option<bool>> for Validity {
    fn from(is_valid: Option<bool>) -> Self {
        is_valid
            .map_or(Self::Unknown, |is_valid| if is_valid { Self::Valid } else { Self::Invalid })
    }
}

/// The standard leaves it to each server whether `format` is enforced.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Formats {
    Enforced,
    Ignored,
}

/// Holds no value, and no key that the schema does not name: a map's keys are data.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Violation {
    pub(crate) path: String,
    pub(crate) keyword: &'static str,
}

pub(crate) struct Validator<'a> {
    arena: &'a Arena,
    budget: &'a Budget,
    formats: Formats,
    depth: usize,
    path: Vec<&'a str>,
    /// For arguments, whose names are on record anyway.
    pub(crate) names_top_keys: bool,
    /// `None` while only the verdict is wanted.
    violations: Option<Vec<Violation>>,
}

impl<'a> Validator<'a> {
    pub(crate) fn new(arena: &'a Arena, budget: &'a Budget, formats: Formats) -> Self {
        Self {
            arena,
            budget,
            formats,
            depth: 0,
            path: Vec::new(),
            names_top_keys: false,
            violations: None,
        }
    }

    pub(crate) fn validity(&mut self, schemas: &[NodeId], value: &'a Value) -> Validity {
        let collected = self.violations.take();
        let validity = self.all(schemas.iter(), |validator, &id| validator.node(id, value));
        self.violations = collected;
        validity
    }

    pub(crate) fn violations(&mut self, schemas: &[NodeId], value: &'a Value) -> Vec<Violation> {
        self.violations = Some(Vec::new());
        self.all(schemas.iter(), |validator, &id| validator.node(id, value));
        self.violations.take().unwrap_or_default()
    }

    fn all<T>(
        &mut self,
        parts: impl Iterator<Item = T>,
        mut validator: impl FnMut(&mut Self, T) -> Validity,
    ) -> Validity {
        let mut validity = Validity::Valid;
        for part in parts {
            validity = validity.min(validator(self, part));
            if self.budget.is_spent()
                || (validity == Validity::Invalid && self.violations.is_none())
            {
                return validity.min(Validity::Unknown);
            }
        }
        validity
    }

    fn check(&mut self, keyword: &'static str, validity: impl Into<Validity>) -> Validity {
        let validity = validity.into();
        if let (Validity::Invalid, Some(violations)) = (validity, &mut self.violations) {
            let violation = Violation {
                path: self.path.iter().flat_map(|step| ["/", step]).collect(),
                keyword,
            };
            if violations.len() < MAX_VIOLATIONS && !violations.contains(&violation) {
                violations.push(violation);
            }
        }
        validity
    }

    fn require(&mut self, keyword: &'static str, is_met: bool) -> Validity {
        self.check(keyword, Some(is_met))
    }

    fn within(&mut self, step: &'a str, validator: impl FnOnce(&mut Self) -> Validity) -> Validity {
        self.path.push(step);
        let validity = validator(self);
        self.path.pop();
        validity
    }

    fn size(
        &mut self,
        [too_few, too_many]: [&'static str; 2],
        size: Size,
        count: usize,
    ) -> Validity {
        self.require(too_few, count >= size.min).min(self.require(too_many, count <= size.max))
    }

    fn matches(&self, pattern: &Pattern, text: &str) -> Option<bool> {
        self.budget.spend(pattern.cost(text)).then(|| pattern.matches(text))?
    }

    fn node(&mut self, id: NodeId, value: &'a Value) -> Validity {
        let node = &self.arena[id];
        let searched = node.values.as_ref().filter(|_| !value.is_string()).map_or(0, Vec::len);
        if self.depth >= MAX_DEPTH || !self.budget.spend(1 + searched / 64) {
            return Validity::Unknown;
        }
        if !node.types.has(Type::from_value(value)) {
            return self.require("type", false);
        }
        self.depth += 1;

        let own = self.require("enum", node.lists(value)).min(match value {
            Value::Number(number) => self.number(node, number.as_f64().unwrap_or_default()),
            Value::String(text) => self.string(node, text),
            Value::Array(items) => self.array(node, items),
            Value::Object(members) => self.object(node, members),
            _ => Validity::Valid,
        });
        let is_settled = own == Validity::Invalid && self.violations.is_none();
        let validity = if is_settled { own } else { own.min(self.applicators(node, value)) };
        self.depth -= 1;
        if node.opaque.is_some() { validity.min(Validity::Unknown) } else { validity }
    }

    fn number(&mut self, node: &Node, number: f64) -> Validity {
        let [above, below, on_step] = node.fits_number(number);
        self.require("minimum", above)
            .min(self.require("maximum", below))
            .min(self.require("multipleOf", on_step))
    }

    fn string(&mut self, node: &Node, text: &str) -> Validity {
        let length = if node.length == Size::default() { 0 } else { text.chars().count() };
        self.budget.spend(length / 256);
        let matches =
            node.pattern.as_ref().map_or(Some(true), |pattern| self.matches(pattern, text));
        let format = node.format.as_ref().filter(|_| self.formats == Formats::Enforced);
        self.size(["minLength", "maxLength"], node.length, length)
            .min(self.check("pattern", matches))
            .min(self.require("format", format.is_none_or(|name| format::fits(name, text))))
    }

    fn array(&mut self, node: &'a Node, items: &'a [Value]) -> Validity {
        let mut validity = self.size(["minItems", "maxItems"], node.item_count, items.len());
        if node.has_unique_items {
            let has_twin =
                |at: usize| items[..at].iter().any(|earlier| is_equal(earlier, &items[at]));
            let is_affordable = self.budget.spend(items.len().saturating_pow(2) / 16);
            validity = validity.min(
                self.check("uniqueItems", is_affordable.then(|| !(0..items.len()).any(has_twin))),
            );
        }
        if let Some((id, wanted)) = node.contains {
            let verdicts: Vec<_> = items.iter().map(|item| self.validity(&[id], item)).collect();
            let count = verdicts.iter().filter(|it| **it == Validity::Valid).count();
            let is_met = (wanted.min..=wanted.max).contains(&count);
            validity = validity.min(
                self.check("contains", (!verdicts.contains(&Validity::Unknown)).then_some(is_met)),
            );
        }
        let schemas = node.prefix_items.iter().copied().chain(node.items.into_iter().cycle());
        validity.min(self.all(schemas.zip(items), |validator, (id, item)| match id {
            NEVER => validator.require("items", false),
            _ => validator.within("*", |validator| validator.node(id, item)),
        }))
    }

    fn object(&mut self, node: &'a Node, members: &'a Map<String, Value>) -> Validity {
        self.budget.spend(members.len() + node.required.len());
        let count = self.size(["minProperties", "maxProperties"], node.member_count, members.len());
        let required = self.all(
            node.required.iter().filter(|name| !members.contains_key(*name)),
            |validator, name| {
                validator.within(name, |validator| validator.require("required", false))
            },
        );
        count.min(required).min(
            self.all(members.iter(), |validator, (name, value)| {
                validator.member(node, name, value)
            }),
        )
    }

    fn member(&mut self, node: &'a Node, name: &'a str, value: &'a Value) -> Validity {
        let declared = node.properties.get(name).copied();
        let (mut schemas, mut validity) = (Vec::new(), Validity::Valid);
        for (pattern, id) in &node.pattern_properties {
            match self.matches(pattern, name) {
                Some(matches) => schemas.extend(matches.then_some(*id)),
                None => return Validity::Unknown,
            }
        }
        if let Some(id) = node.property_names {
            let mut validator = Validator {
                depth: self.depth,
                ..Validator::new(self.arena, self.budget, self.formats)
            };
            validity = self.check("propertyNames", validator.validity(&[id], &Value::from(name)));
        }
        let additional = node.additional.filter(|_| declared.is_none() && schemas.is_empty());
        let step = if declared.is_some() || (self.names_top_keys && self.path.is_empty()) {
            name
        } else {
            "*"
        };
        validity.min(self.within(step, |validator| {
            match additional {
                Some(NEVER) => validator.require("additionalProperties", false),
                _ => validator
                    .all(declared.into_iter().chain(additional).chain(schemas), |validator, id| {
                        validator.node(id, value)
                    }),
            }
        }))
    }

    fn applicators(&mut self, node: &'a Node, value: &'a Value) -> Validity {
        let mut validity = self.all(node.all_of.iter(), |validator, &id| validator.node(id, value));
        for (keyword, branches) in [("anyOf", &node.any_of), ("oneOf", &node.one_of)] {
            if !branches.is_empty() {
                validity = validity.min(self.choice(keyword, branches, value));
            }
        }
        if let Some(id) = node.not {
            let inner = self.validity(&[id], value);
            validity =
                validity.min(self.check(
                    "not",
                    (inner != Validity::Unknown).then_some(inner == Validity::Invalid),
                ));
        }
        validity.min(self.all(node.conditions.iter(), |validator, &[test, then, otherwise]| {
            match validator.validity(&[test], value) {
                Validity::Valid => validator.node(then, value),
                Validity::Invalid => validator.node(otherwise, value),
                Validity::Unknown => Validity::Unknown,
            }
        }))
    }

    fn choice(&mut self, keyword: &'static str, branches: &[NodeId], value: &'a Value) -> Validity {
        let (mut valid, mut unknown) = (0, 0);
        for &id in branches {
            match self.validity(&[id], value) {
                Validity::Valid if keyword == "anyOf" => return Validity::Valid,
                Validity::Valid => valid += 1,
                Validity::Unknown => unknown += 1,
                Validity::Invalid => {}
            }
        }
        if valid <= 1 && unknown > 0 || valid == 1 {
            return if unknown > 0 { Validity::Unknown } else { Validity::Valid };
        }
        // For an optional value, what its one real branch objects to says more than "anyOf".
        let mut fitting =
            branches.iter().filter(|&&id| self.arena[id].types.has(Type::from_value(value)));
        match (valid, fitting.next(), fitting.next()) {
            (0, Some(&only), None) if self.violations.is_some() => {
                self.node(only, value).min(Validity::Invalid)
            }
            (0, None, _) => self.require("type", false),
            _ => self.require(keyword, false),
        }
    }
}
