//! One server's records that are no calls and no sessions, such as tool lists and notices.

use std::collections::VecDeque;

use foldhash::HashSet;
use mcpblame_record::{Record, Timestamp};

use super::row::key_of;

struct Kept {
    record: Record,
    bytes: usize,
    /// Of a definition, which is kept once and does not age.
    key: Option<u64>,
}

#[derive(Default)]
pub(super) struct Events {
    kept: VecDeque<Kept>,
    bytes: usize,
    definitions: HashSet<u64>,
}

fn definition_key(record: &Record) -> Option<u64> {
    let hashes = [&record.contract_hash, &record.result_shape, &record.dependencies_hash];
    record.is_definition().then(|| {
        key_of((&record.event, &record.side, hashes, &record.server_version, &record.build))
    })
}

impl Events {
    /// Past `max_bytes` the oldest go, and definitions last.
    pub(super) fn add(&mut self, record: Record, max_bytes: usize) {
        let key = definition_key(&record);
        if key.is_some_and(|key| !self.definitions.insert(key)) {
            return;
        }
        let mut line = Vec::new();
        record.write_line(&mut line);
        let bytes = line.len() + size_of::<Record>();
        self.bytes += bytes;
        self.kept.push_back(Kept { record, bytes, key });
        while self.bytes > max_bytes {
            let oldest = self.kept.iter().position(|it| it.key.is_none()).unwrap_or(0);
            let Some(Kept { bytes, key, .. }) = self.kept.remove(oldest) else { break };
            self.bytes -= bytes;
            key.into_iter().for_each(|key| _ = self.definitions.remove(&key));
        }
    }

    pub(super) fn forget_before(&mut self, time: Timestamp) {
        let lasts = |it: &Kept| it.key.is_some() || it.record.is_acceptance();
        self.kept.retain(|it| lasts(it) || it.record.ts >= Some(time));
        self.bytes = self.kept.iter().map(|it| it.bytes).sum();
    }

    pub(super) fn records(&self) -> impl Iterator<Item = &Record> {
        self.kept.iter().map(|it| &it.record)
    }
}
