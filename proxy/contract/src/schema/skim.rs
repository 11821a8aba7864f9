//! Clears the usual call from its bytes, without building a tree. It says yes only where `validate`
//! and `members` would find nothing, and leaves all else to them.

use mcpblame_record::json::{Json, JsonType};

use super::budget::Budget;
use super::format;
use super::node::{ANY, Arena, NEVER, Node, NodeId, Size, Type};

const MAX_DEPTH: usize = 24;
/// As in `\ud83d\ude42`.
const MAX_BYTES_PER_CHARACTER: usize = 12;

impl Node {
    fn is_skimmable(&self) -> bool {
        self.one_of.is_empty()
            && self.not.is_none()
            && self.conditions.is_empty()
            && self.opaque.is_none()
    }

    fn skim_number(&self, json: Json<'_>) -> bool {
        let number = json.as_text().and_then(|text| text.parse::<f64>().ok());
        number.is_some_and(|number| {
            number.is_finite()
                && self.types.has(Type::from_number(number))
                && self.fits_number(number) == [true; 3]
        })
    }

    fn skim_string(&self, json: Json<'_>, budget: &Budget) -> bool {
        let bytes = json.escaped().map_or(0, <[u8]>::len);
        let fits_surely =
            bytes.div_ceil(MAX_BYTES_PER_CHARACTER) >= self.length.min && bytes <= self.length.max;
        if fits_surely && self.values.is_none() && self.pattern.is_none() && self.format.is_none() {
            return true;
        }
        let text = json.as_str().unwrap_or_default();
        (fits_surely || (self.length.min..=self.length.max).contains(&text.chars().count()))
            && (self.values.is_none() || self.listed_strings.contains(&*text))
            && self.format.as_ref().is_none_or(|name| format::fits(name, &text))
            && self.pattern.as_ref().is_none_or(|pattern| {
                budget.spend(pattern.cost(&text)) && pattern.matches(&text) == Some(true)
            })
    }
}

impl Arena {
    /// Whether this is an object that is valid, and has only members that the schema names.
    pub(crate) fn skim(&self, schema: NodeId, json: Json<'_>, budget: &Budget) -> bool {
        let node = &self[schema];
        json.kind() == JsonType::Object
            && (!node.properties.is_empty() || json.members().next().is_none())
            && self.skim_value(schema, json, 0, budget)
    }

    fn skim_value(&self, id: NodeId, json: Json<'_>, depth: usize, budget: &Budget) -> bool {
        let (node, kind) = (&self[id], json.kind());
        if depth > MAX_DEPTH || !budget.spend(1 + json.raw().len() / 256) || !node.is_skimmable() {
            return false;
        }
        let is_own_met = match kind {
            JsonType::String => node.types.has(Type::String) && node.skim_string(json, budget),
            _ if node.values.is_some() => false,
            JsonType::Number => node.skim_number(json),
            JsonType::Boolean => node.types.has(Type::Boolean),
            JsonType::Null => node.types.has(Type::Null),
            JsonType::Array => {
                node.types.has(Type::Array) && self.skim_items(node, json, depth, budget)
            }
            JsonType::Object => {
                node.types.has(Type::Object) && self.skim_members(node, json, depth, budget)
            }
        };
        let fits = |&id: &NodeId| self.skim_value(id, json, depth + 1, budget);
        is_own_met
            && node.all_of.iter().all(fits)
            && (node.any_of.is_empty() || node.any_of.iter().any(fits))
    }

    fn skim_items(&self, node: &Node, json: Json<'_>, depth: usize, budget: &Budget) -> bool {
        let mut count = 0;
        let fits = |item| {
            count += 1;
            self.skim_value(node.items.unwrap_or(ANY), item, depth + 1, budget)
        };
        node.prefix_items.is_empty()
            && !node.has_unique_items
            && node.contains.is_none()
            && json.elements().all(fits)
            && (node.item_count.min..=node.item_count.max).contains(&count)
    }

    fn skim_members(&self, node: &Node, json: Json<'_>, depth: usize, budget: &Budget) -> bool {
        // A bit for each required name, since a key may come twice.
        let mut seen = 0_u64;
        let fits = |(name, value): (std::borrow::Cow<'_, str>, _)| {
            seen |= node.required.iter().position(|it| *it == name).map_or(0, |at| 1 << at);
            let undeclared =
                if node.properties.is_empty() { node.additional.unwrap_or(ANY) } else { NEVER };
            self.skim_value(
                node.properties.get(&*name).copied().unwrap_or(undeclared),
                value,
                depth + 1,
                budget,
            )
        };
        node.required.len() <= 64
            && node.member_count == Size::default()
            && node.pattern_properties.is_empty()
            && node.property_names.is_none()
            && json.members().all(fits)
            && seen.count_ones() as usize == node.required.len()
    }
}
