//! Gives calls the argument values that `--capture` kept of them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;

use super::{Dataset, Request};

const MAX_VALUES: usize = 20;

impl Dataset {
    pub(super) fn fill_in_captured_values(&mut self) {
        let captured = std::mem::take(&mut self.captured).0;
        if captured.is_empty() {
            return;
        }
        let mut seen = BTreeMap::<_, BTreeSet<_>>::new();
        for ((_, _, tool), values) in &captured {
            for (name, value) in values {
                let known = seen.entry((tool, name)).or_default();
                known.extend((known.len() <= MAX_VALUES).then_some(value));
            }
        }
        let keys: HashMap<u32, u64> =
            self.session_numbers.iter().map(|(key, number)| (*number, *key)).collect();
        for row in &mut self.rows {
            let request = &self.requests[row.request];
            let Some((tool, &session)) = request
                .tool
                .as_ref()
                .filter(|_| request.values.is_none())
                .zip(keys.get(&row.session))
            else {
                continue;
            };
            if let Some(values) = captured.get(&(session, row.time, tool.clone())) {
                let values =
                    values.iter().filter(|it| seen[&(tool, &it.0)].len() <= MAX_VALUES).cloned();
                let values = Some(Arc::new(values.collect()));
                row.request = self.requests.id(Request { values, ..request.clone() });
            }
        }
    }
}
