//! What a stdio command turned out to run.

use mcpblame_record::{Ecosystem, Text};
use sha2::{Digest, Sha256};

#[derive(Default)]
pub struct Identity {
    pub build: Option<String>,
    pub dependencies: Option<Dependencies>,
    pub runtime: Option<String>,
}

pub struct Dependencies {
    pub ecosystem: Ecosystem,
    pub program: Option<Text>,
    /// Each as `NAME@VERSION`, sorted.
    pub packages: Vec<Text>,
}

impl Dependencies {
    /// Stored in logs, so what goes into it must never change under the prefix `d1:`.
    pub(crate) fn hash(&self) -> Text {
        format!("d1:{}", hex::encode(&Sha256::digest(self.packages.join("\n"))[..8])).into()
    }
}
