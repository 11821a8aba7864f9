//! Which calls a change hits, as far as the names and types of their arguments tell.

use std::collections::BTreeSet;

use mcpblame_record::Text;
use serde::Serialize;

/// Which calls of its tool or prompt a change hits.
#[derive(Clone, Debug, Default)]
pub(super) enum Reach {
    #[default]
    Unknown,
    NoCall,
    AllCalls,
    With(String),
    Without(String),
    WithType(String, Vec<&'static str>),
    WithOthersThan(BTreeSet<String>),
    SomeWith(String),
    SomeCalls,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Impact {
    pub calls: u64,
    pub sessions: u64,
    /// All recorded calls of the tool or prompt, and their sessions.
    pub total_calls: u64,
    pub total_sessions: u64,
    /// False if these are only the calls that could be hit.
    pub exact: bool,
}

/// Argument names, each with its type if that is on record.
pub type ArgumentTypes = Vec<(Text, Option<Text>)>;

impl Reach {
    /// `None` if names and types cannot tell.
    pub(super) fn covers(&self, argument_types: &ArgumentTypes) -> Option<bool> {
        let sent =
            |name: &str| argument_types.iter().find(|(sent, _)| sent == name).map(|(_, kind)| kind);
        match self {
            Self::NoCall => Some(false),
            Self::AllCalls => Some(true),
            Self::With(name) => Some(sent(name).is_some()),
            Self::Without(name) => Some(sent(name).is_none()),
            Self::WithType(name, lost) => {
                sent(name).map_or(Some(false), |kind| Some(lost.contains(&kind.as_deref()?)))
            }
            Self::WithOthersThan(declared) => {
                Some(argument_types.iter().any(|(name, _)| !declared.contains(name.as_str())))
            }
            Self::SomeWith(name) => sent(name).is_none().then_some(false),
            Self::SomeCalls | Self::Unknown => None,
        }
    }
}
