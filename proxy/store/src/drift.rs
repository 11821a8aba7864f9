//! Turns a tool list that differs from the last into an `mcp_drift`. That reads files and compares
//! schemas, so it has a thread of its own, which starts with the first list.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Instant;

use mcpblame_contract::Snapshot;
use mcpblame_contract::diff::{Severity, diff};
use mcpblame_observe::{Masked, Sink};
use mcpblame_record::display::at_most;
use mcpblame_record::micros::SECOND;
use parking_lot::Mutex;

use crate::Folder;
use crate::contracts::ContractHistory;

/// A list that finds the queue full is not compared. The next one from that caller is.
const QUEUED_LISTS: usize = 64;
/// A caller that keeps getting the same list is looked up on disk this often.
const RECHECK_MICROS: i64 = SECOND;
const CHANGES_NAMED: usize = 10;

enum Worker {
    Unstarted(Option<Folder>, Box<dyn Sink>),
    /// The receiver ends when the thread does.
    Running(SyncSender<Masked>, Receiver<()>),
    Closed,
}

#[derive(Clone)]
pub struct DriftWatch(Arc<Mutex<Worker>>);

impl DriftWatch {
    pub fn new(folder: Option<Folder>, sink: Box<dyn Sink>) -> Self {
        Self(Arc::new(Mutex::new(Worker::Unstarted(folder, sink))))
    }

    /// Takes an `mcp_contract`.
    pub fn see(&self, contract: &Masked) {
        let mut state = self.0.lock();
        *state = match std::mem::replace(&mut *state, Worker::Closed) {
            Worker::Unstarted(folder, sink) => {
                let ((lists, queued), (alive, ended)) =
                    (mpsc::sync_channel(QUEUED_LISTS), mpsc::sync_channel(0));
                let _ = std::thread::Builder::new().name("drift".into()).spawn(move || {
                    watch(ContractHistory::new(folder), queued, sink);
                    drop(alive);
                });
                Worker::Running(lists, ended)
            }
            other => other,
        };
        if let Worker::Running(lists, _) = &*state {
            let _ = lists.try_send(contract.clone());
        }
    }

    pub fn close(self, deadline: Instant) {
        let state = std::mem::replace(&mut *self.0.lock(), Worker::Closed);
        if let Worker::Running(lists, ended) = state {
            drop(lists);
            let _ = ended.recv_timeout(deadline.saturating_duration_since(Instant::now()) / 2);
        }
    }
}

fn watch(mut history: ContractHistory, lists: Receiver<Masked>, mut sink: Box<dyn Sink>) {
    let mut last = HashMap::new();
    for contract in lists {
        last.retain(|_, (_, due)| contract.ts < *due);
        let caller = ContractHistory::caller_of(&contract);
        if last.get(&caller).is_some_and(|(hash, _)| *hash == contract.contract_hash) {
            continue;
        }
        last.insert(
            caller,
            (contract.contract_hash.clone(), contract.ts.map(|ts| ts.plus_micros(RECHECK_MICROS))),
        );
        if let Some(drift) = history.note(&contract) {
            let (severity, message) =
                describe(drift.previous.as_deref(), contract.contract.as_deref());
            tracing::info!(server = %contract.server.as_deref().unwrap_or_default(), "the tool list changed: {message}");
            sink.record(contract.drift_from(drift.previous_hash, severity.word(), &message));
            sink.flush();
        }
    }
}

fn describe(old: Option<&str>, new: Option<&str>) -> (Severity, String) {
    let read = |text: Option<&str>| Snapshot::from_json(serde_json::from_str(text?).ok()?).ok();
    let Some((old, new)) = read(old).zip(read(new)) else {
        return (Severity::Warning, "cannot tell how: the earlier list is no longer stored".into());
    };
    let changes = diff(&old, &new);
    let Some(gravest) = changes.first() else {
        return (Severity::Info, "only its spelling changed".into());
    };
    let told = changes.iter().map(|change| format!("{}: {}", change.name, change.message));
    (gravest.severity, at_most(CHANGES_NAMED, told).join("; "))
}
