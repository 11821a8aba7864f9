//! Reads a schema document into nodes, and notes what makes it invalid.

use std::collections::BTreeMap;
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};

use super::node::{ANY, Arena, Bound, NEVER, Node, NodeId, Size, Type, Types, is_equal};
use super::{Pattern, format};

const APPLICATORS: [&str; 6] = ["$ref", "allOf", "anyOf", "oneOf", "if", "dependentSchemas"];

impl Arena {
    /// The root, and what is wrong with the document. A keyword that is wrong is left out.
    pub(crate) fn add(&mut self, document: &Value) -> (NodeId, Vec<String>) {
        let dialect = document["$schema"].as_str().unwrap_or_default();
        let mut compiler = Compiler {
            arena: self,
            document,
            is_old_draft: dialect.contains("draft-0"),
            ids: BTreeMap::new(),
            queue: Vec::new(),
            anchors: None,
            problems: Vec::new(),
        };
        let root = compiler.id_of(document, "a schema");
        // A queue and not recursion: a chain of references can be as long as the document.
        while let Some((id, object)) = compiler.queue.pop() {
            compiler.arena.nodes[id] = compiler.node(object);
        }
        compiler.problems.sort();
        compiler.problems.dedup();
        (root, compiler.problems)
    }
}

type Object = Map<String, Value>;

struct Compiler<'a> {
    arena: &'a mut Arena,
    document: &'a Value,
    /// Up to draft-07, whatever stands beside a `$ref` is ignored.
    is_old_draft: bool,
    ids: BTreeMap<*const Object, NodeId>,
    queue: Vec<(NodeId, &'a Object)>,
    anchors: Option<BTreeMap<String, &'a Value>>,
    problems: Vec<String>,
}

impl<'a> Compiler<'a> {
    fn push(&mut self, node: Node) -> NodeId {
        self.arena.nodes.push(node);
        self.arena.nodes.len() - 1
    }

    fn id_of(&mut self, schema: &'a Value, place: &str) -> NodeId {
        match schema {
            Value::Bool(false) => NEVER,
            Value::Bool(true) => ANY,
            Value::Object(object) if object.is_empty() => ANY,
            Value::Object(object) => {
                self.ids.get(&std::ptr::from_ref(object)).copied().unwrap_or_else(|| {
                    let id = self.push(Node::default());
                    self.ids.insert(object, id);
                    self.queue.push((id, object));
                    id
                })
            }
            _ => {
                self.problems.push(format!("{place} must be an object or a boolean"));
                ANY
            }
        }
    }

    /// The keyword's value, if it is there and is what it must be.
    fn read<T>(
        &mut self,
        object: &'a Object,
        keyword: &str,
        must_be: &str,
        read: impl Fn(&'a Value) -> Option<T>,
    ) -> Option<T> {
        let value = read(object.get(keyword)?);
        if value.is_none() {
            self.problems.push(format!("`{keyword}` must be {must_be}"));
        }
        value
    }

    fn child(&mut self, object: &'a Object, keyword: &str) -> Option<NodeId> {
        object.get(keyword).map(|schema| self.id_of(schema, &format!("`{keyword}`")))
    }

    fn children(&mut self, object: &'a Object, keyword: &str) -> Vec<NodeId> {
        let list = self.read(object, keyword, "a list of schemas", |value| {
            value.as_array().filter(|it| !it.is_empty())
        });
        list.into_iter()
            .flatten()
            .map(|schema| self.id_of(schema, &format!("each of `{keyword}`")))
            .collect()
    }

    fn named_children(&mut self, object: &'a Object, keyword: &str) -> Vec<(String, NodeId)> {
        let map = self.read(object, keyword, "an object", Value::as_object);
        let place = format!("each of `{keyword}`");
        map.into_iter()
            .flatten()
            .map(|(name, schema)| (name.clone(), self.id_of(schema, &place)))
            .collect()
    }

    fn size(&mut self, object: &'a Object, [min, max]: [&str; 2], default_min: usize) -> Size {
        let count = |value: &Value| {
            value.as_f64().filter(|it| *it >= 0.0 && it.fract() == 0.0).map(|it| it as usize)
        };
        let [min, max] =
            [min, max].map(|keyword| self.read(object, keyword, "a whole number", count));
        Size { min: min.unwrap_or(default_min), max: max.unwrap_or(usize::MAX) }
    }

    fn pattern(&mut self, source: &str) -> Arc<Pattern> {
        self.arena
            .patterns
            .entry(source.to_owned())
            .or_insert_with(|| Arc::new(Pattern::new(source)))
            .clone()
    }

    fn node(&mut self, object: &'a Object) -> Node {
        let mut node = Node {
            description: object.get("description").and_then(Value::as_str).map(String::from),
            default: object.get("default").filter(|it| !it.is_null()).cloned(),
            examples: object.get("examples").and_then(Value::as_array).cloned().unwrap_or_default(),
            ..Node::default()
        };
        if let Some(reference) = self.read(object, "$ref", "a string", Value::as_str) {
            match self.resolve(reference) {
                Some(target) => node.all_of.push(self.id_of(target, "what a `$ref` names")),
                None => node.opaque = Some(format!("$ref {reference}")),
            }
            if self.is_old_draft {
                return node;
            }
        }
        self.scalars(object, &mut node);
        self.arrays(object, &mut node);
        self.objects(object, &mut node);
        self.applicators(object, &mut node);
        node
    }

    fn scalars(&mut self, object: &'a Object, node: &mut Node) {
        node.types = self
            .read(object, "type", "a JSON type's name, or a list of them", types)
            .unwrap_or(Types::ALL);
        node.values = self.read(object, "enum", "a list", |it| it.as_array().cloned());
        if let Some(constant) = object.get("const") {
            let is_listed =
                node.values.as_ref().is_none_or(|all| all.iter().any(|it| is_equal(it, constant)));
            node.values = Some(is_listed.then(|| constant.clone()).into_iter().collect());
        }
        node.listed_strings =
            node.values.iter().flatten().filter_map(Value::as_str).map(String::from).collect();
        node.minimum = self.bound(object, "minimum", "exclusiveMinimum", -1.0);
        node.maximum = self.bound(object, "maximum", "exclusiveMaximum", 1.0);
        node.multiple_of = self
            .read(object, "multipleOf", "above 0", |value| value.as_f64().filter(|it| *it > 0.0));
        node.length = self.size(object, ["minLength", "maxLength"], 0);
        node.pattern = self
            .read(object, "pattern", "a string", Value::as_str)
            .map(|source| self.pattern(source));
        let name = self.read(object, "format", "a string", Value::as_str);
        node.format = name.filter(|name| format::sample(name).is_some()).map(String::from);
        let other_format =
            name.filter(|_| node.format.is_none()).map(|name| format!("format:{name}"));
        let nullable =
            (object.get("nullable") == Some(&true.into())).then(|| "nullable".to_owned());
        let header = object.get("x-mcp-header").map(|name| format!("x-mcp-header:{name}"));
        node.hints = [other_format, nullable, header].into_iter().flatten().collect();
    }

    /// `outward` is the sign of the direction in which the bound is looser.
    fn bound(
        &mut self,
        object: &'a Object,
        inclusive: &str,
        exclusive: &str,
        outward: f64,
    ) -> Option<Bound> {
        // In draft-04 the exclusive keyword is a switch on the other.
        let switch = object.get(exclusive).and_then(Value::as_bool);
        let first = self.read(object, inclusive, "a number", Value::as_f64);
        let second = switch
            .is_none()
            .then(|| self.read(object, exclusive, "a number", Value::as_f64))
            .flatten();
        let bounds = [
            second.map(|value| Bound { value, is_exclusive: true }),
            first.map(|value| Bound { value, is_exclusive: switch == Some(true) }),
        ];
        bounds
            .into_iter()
            .flatten()
            .min_by(|a, b| (a.value * outward + 0.0).total_cmp(&(b.value * outward + 0.0)))
    }

    fn arrays(&mut self, object: &'a Object, node: &mut Node) {
        node.item_count = self.size(object, ["minItems", "maxItems"], 0);
        node.has_unique_items =
            self.read(object, "uniqueItems", "a boolean", Value::as_bool) == Some(true);
        (node.prefix_items, node.items) = match object.get("items") {
            Some(Value::Array(tuple)) => (
                tuple.iter().map(|it| self.id_of(it, "each of `items`")).collect(),
                self.child(object, "additionalItems"),
            ),
            _ => (self.children(object, "prefixItems"), self.child(object, "items")),
        };
        node.contains = self
            .child(object, "contains")
            .map(|id| (id, self.size(object, ["minContains", "maxContains"], 1)));
    }

    fn objects(&mut self, object: &'a Object, node: &mut Node) {
        node.member_count = self.size(object, ["minProperties", "maxProperties"], 0);
        node.properties = self.named_children(object, "properties").into_iter().collect();
        let patterned = self.named_children(object, "patternProperties");
        node.pattern_properties =
            patterned.into_iter().map(|(source, id)| (self.pattern(&source), id)).collect();
        node.additional = self.child(object, "additionalProperties");
        node.property_names = self.child(object, "propertyNames");
        node.required = self.read(object, "required", "a list of names", names).unwrap_or_default();
        for keyword in ["dependencies", "dependentRequired", "dependentSchemas"] {
            for (name, consequence) in
                self.read(object, keyword, "an object", Value::as_object).into_iter().flatten()
            {
                let is_present = Node {
                    types: Types::only(Type::Object),
                    required: [name.clone()].into(),
                    ..Node::default()
                };
                let then = match names(consequence) {
                    Some(required) => self.push(Node { required, ..Node::default() }),
                    None => self.id_of(consequence, &format!("each of `{keyword}`")),
                };
                node.conditions.push([self.push(is_present), then, ANY]);
            }
        }
    }

    fn applicators(&mut self, object: &'a Object, node: &mut Node) {
        node.all_of.extend(self.children(object, "allOf"));
        node.any_of = self.children(object, "anyOf");
        node.one_of = self.children(object, "oneOf");
        node.not = self.child(object, "not");
        if let Some(test) = self.child(object, "if") {
            let [then, otherwise] =
                ["then", "else"].map(|keyword| self.child(object, keyword).unwrap_or(ANY));
            node.conditions.push([test, then, otherwise]);
        }
        // With nothing else to evaluate members, these mean the same as their plain cousins.
        let is_plain =
            !APPLICATORS.iter().chain(&["contains"]).any(|keyword| object.contains_key(*keyword));
        let rests = [
            ("unevaluatedProperties", &mut node.additional),
            ("unevaluatedItems", &mut node.items),
        ];
        for (keyword, rest) in rests.into_iter().filter(|(_, rest)| rest.is_none()) {
            match self.child(object, keyword).filter(|&id| id != ANY) {
                Some(id) if is_plain => *rest = Some(id),
                Some(_) => node.opaque = Some(format!("{keyword} {}", object[keyword])),
                None => {}
            }
        }
        for keyword in
            ["$dynamicRef", "$recursiveRef"].into_iter().filter(|it| object.contains_key(*it))
        {
            node.opaque = Some(format!("{keyword} {}", object[keyword]));
        }
    }

    /// Only within the document.
    fn resolve(&mut self, reference: &str) -> Option<&'a Value> {
        let own_id = self.document["$id"].as_str().unwrap_or_default().trim_end_matches('#');
        let local = reference.strip_prefix(own_id).unwrap_or(reference);
        let target = match local.strip_prefix('#').or(local.is_empty().then_some("")) {
            Some(pointer) if pointer.is_empty() || pointer.starts_with('/') => {
                self.document.pointer(&percent_decode_str(pointer).decode_utf8_lossy())
            }
            _ => self.anchors.get_or_insert_with(|| anchors(self.document)).get(local).copied(),
        };
        if target.is_none() && local.starts_with('#') {
            self.problems.push(format!("`$ref` {reference} names nothing"));
        }
        target
    }
}

fn anchors(document: &Value) -> BTreeMap<String, &Value> {
    let (mut found, mut queue) = (BTreeMap::new(), vec![document]);
    while let Some(value) = queue.pop() {
        found.extend(value["$anchor"].as_str().map(|name| (format!("#{name}"), value)));
        found.extend(value["$id"].as_str().map(|name| (name.to_owned(), value)));
        queue.extend(
            value
                .as_object()
                .into_iter()
                .flat_map(Map::values)
                .chain(value.as_array().into_iter().flatten()),
        );
    }
    found
}

fn names(list: &Value) -> Option<std::collections::BTreeSet<String>> {
    list.as_array()?.iter().map(|name| name.as_str().map(String::from)).collect()
}

fn types(keyword: &Value) -> Option<Types> {
    let named = |name: &Value| match name.as_str()? {
        "number" => Some(Types::only(Type::Integer).0 | Types::only(Type::Fraction).0),
        name => {
            Type::ALL.into_iter().find(|kind| kind.name() == name).map(|kind| Types::only(kind).0)
        }
    };
    let list = keyword.as_array().map_or(std::slice::from_ref(keyword), Vec::as_slice);
    list.iter().try_fold(0, |all, name| Some(all | named(name)?)).map(Types)
}
