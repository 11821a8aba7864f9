//! One way in which two schemas differ, with the values that prove it.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::schema::node::Type;

/// Several, because a union further up may accept some of them after all.
pub(super) const MAX_PROOFS: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Mismatch {
    Type,
    Enum,
    Bounds,
    Pattern,
    Format,
    Required,
    /// The member was declared, and is now refused.
    Forbidden,
    /// Members that are not declared are now refused.
    Closed,
    Constraint,
    // The rest are worth a message, and reject nothing.
    Added,
    /// The member was declared, and is now merely let through.
    Dropped,
    Description,
    Default,
    Hint,
}

impl Mismatch {
    pub(crate) fn rejects(self) -> bool {
        self < Self::Added
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Finding {
    pub(crate) kind: Mismatch,
    /// Members' names, and `*` for any item or other member.
    pub(crate) path: Vec<String>,
    /// What the first schema and the second say on the point.
    pub(crate) sides: [String; 2],
    /// Whole values that the first schema accepts and the second rejects.
    pub(crate) proofs: Vec<Value>,
    /// For `Type`, those that the second schema lacks.
    pub(crate) types: BTreeSet<Type>,
    /// The top of the schema is a choice of objects, and this holds for some of them only.
    pub(crate) is_conditional: bool,
}

impl Finding {
    pub(super) fn new(
        kind: Mismatch,
        first: impl Into<String>,
        second: impl Into<String>,
        proofs: Vec<Value>,
    ) -> Self {
        Self {
            kind,
            path: Vec::new(),
            sides: [first.into(), second.into()],
            proofs,
            types: BTreeSet::new(),
            is_conditional: false,
        }
    }

    pub(super) fn at(mut self, step: &str) -> Self {
        self.path.insert(0, step.to_owned());
        self
    }

    pub(super) fn undecided(why: &str) -> Self {
        Self::new(Mismatch::Constraint, "", why, Vec::new())
    }
}
