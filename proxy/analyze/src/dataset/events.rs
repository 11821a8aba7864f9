//! The records that are no calls and no sessions.

use mcpblame_record::{Ecosystem, Event, NoticeKind, Record, Text, text_key};

use super::{Acceptance, CompactTime, Dataset, Gap, Installed, Notice};

impl Dataset {
    pub(super) fn add_definition(&mut self, record: &Record) {
        self.shapes.extend(record.result_shape.clone().zip(record.paths.clone()));
        let installed = record.packages.clone().map(|packages| Installed {
            ecosystem: record.ecosystem.as_deref().and_then(Ecosystem::parse),
            program: record.program.clone(),
            packages,
        });
        if let Some((hash, installed)) = record.dependencies_hash.clone().zip(installed) {
            self.add_installed(hash, installed);
        }
    }

    pub(super) fn add_installed(&mut self, hash: Text, installed: Installed) {
        // A server that died at once may not have shown its program.
        let known = self.dependencies.remove(&hash).filter(|it| it.program.is_some());
        self.dependencies.insert(hash, known.unwrap_or(installed));
    }

    pub(super) fn add_contract(&mut self, record: &Record, is_in_period: bool) {
        let Some(hash) = record.contract_hash.clone() else { return };
        let listed = self.contracts.entry(hash).or_default();
        listed.text = listed.text.take().or(record.contract.clone());
        listed.is_in_period |= is_in_period;
        listed.seen.add(CompactTime::new(record.ts));
        let names = [&record.server_version, &record.build];
        for (known, name) in [&mut listed.versions, &mut listed.builds].into_iter().zip(names) {
            if let Some((name, Err(at))) = name.as_ref().map(|it| (it, known.binary_search(it))) {
                known.insert(at, name.clone());
            }
        }
    }

    pub(super) fn add_acceptance(&mut self, record: &Record) {
        let is_undone = record.kind == NoticeKind::AcceptanceUndone.field();
        let launched = record.launched.clone();
        self.acceptances.push(Acceptance {
            time: CompactTime::new(record.ts),
            is_undone,
            launched,
        });
    }

    pub(super) fn add_other(&mut self, event: Event, record: &Record) {
        let count = |count: Option<i64>, default| count.unwrap_or(default).max(0) as u64;
        let time = CompactTime::new(record.ts);
        match (event, record.kind.as_deref().and_then(NoticeKind::parse)) {
            (Event::Gap, _) => self.gaps.push(Gap {
                time,
                instance: record.instance.clone(),
                requests: count(record.count, 0),
                others: count(record.other_count, 0),
            }),
            (Event::Drift, _) => {
                *self
                    .drifts_by_severity
                    .entry(record.severity.clone().unwrap_or_default())
                    .or_default() += 1;
                let hashes = record.previous_hash.clone().zip(record.contract_hash.clone());
                self.drifts.extend(hashes.map(|(old, new)| (time, old, new)));
            }
            (Event::Notice, Some(NoticeKind::ResponseHeaders | NoticeKind::StreamClosed)) => {}
            (Event::Notice, Some(NoticeKind::Stopped)) => {
                self.stops.push((record.instance.clone(), time))
            }
            (Event::Notice, Some(kind)) => self.notices.push(Notice {
                kind,
                time,
                instance: record.instance.clone(),
                session: text_key(record.session_id.as_deref()),
                count: count(record.count, 1).min(u32::MAX.into()),
                http_status: record.http_status,
                message: record.message.clone().unwrap_or_default(),
            }),
            _ => {}
        }
    }
}
