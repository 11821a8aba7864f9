//! Makes a row of each call, and adds up what calls and sessions' own records say of a session.

use mcpblame_record::{ErrorClass, Event, Record, Timestamp};

use super::groups::{ENDING, Fields, LIFE, REQUEST, SESSION, SOURCE, TENANT};
use super::place::Place;
use super::{
    CompactTime, Dataset, Detail, Ending, Lifecycle, Request, Role, Row, Session, SessionState,
    Source,
};

/// The fields that differ from row to row. The ids are keys, and zero for none.
pub(super) struct Head {
    pub(super) time: Option<Timestamp>,
    pub(super) session: u64,
    pub(super) run: u64,
    pub(super) duration_ms: f64,
    pub(super) request_bytes: f32,
    pub(super) response_bytes: f32,
    pub(super) detail: Option<Detail>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum When {
    Period,
    Baseline,
    Outside,
}

impl Dataset {
    pub(super) fn session_number(&mut self, key: u64, fields: &impl Fields) -> u32 {
        *self.session_numbers.entry(key).or_insert_with(|| {
            let id = fields.read(SESSION, |record| record.session_id.clone());
            // Calls that name no session share one grouping.
            self.sessions.push(Session { id, is_grouping: key == 0, ..Session::default() });
            self.sessions.len() as u32 - 1
        })
    }

    pub(super) fn row(
        &mut self,
        head: &Head,
        session: u32,
        request: u32,
        fields: &impl Fields,
    ) -> Row {
        let (known, is_for_report) = (self.endings.len(), head.detail.is_some());
        let ending = fields.id_in(&mut self.endings, ENDING, |record| {
            let ending = Ending::from_record(record);
            if is_for_report { Ending { message: None, ..ending } } else { ending.bounded(known) }
        });
        let count =
            |record: &Record| record.result_items.unwrap_or(0).clamp(0, u16::MAX.into()) as u16;
        let items = fields.id_in(&mut self.item_counts, ENDING, count);
        Row {
            items: self.item_counts[items],
            place: Place::default(),
            time: CompactTime::new(head.time),
            session,
            source: fields.id_in(&mut self.sources, SOURCE, Source::from_record),
            tenant: fields.id_in(&mut self.tenants, TENANT, |record| record.tenant.clone()),
            request,
            ending,
            duration_ms: head.duration_ms as f32,
            request_bytes: head.request_bytes,
            response_bytes: head.response_bytes,
            is_baseline: false,
            is_summarised: false,
            role: Role::Session,
            failed: self.endings[ending].failed,
        }
    }

    pub(super) fn add_call(&mut self, head: &Head, fields: &impl Fields, when: When) {
        let number = self.session_number(head.session, fields);
        let request = fields.id_in(&mut self.requests, REQUEST, Request::from_record);
        let mut row = self.row(head, number, request, fields);
        let (request, ending) = (&self.requests[request], &self.endings[row.ending]);
        row.role = match (ending.counted, request.is_work) {
            (false, _) => Role::Uncounted,
            (true, true) => Role::Work,
            (true, false) => Role::Housekeeping,
        };
        // A failed handshake holds the revision that was offered, and other calls the one agreed.
        if row.failed && request.is("initialize") && !ending.failed_as(ErrorClass::ProtocolVersion)
        {
            let source = Source { protocol_version: None, ..self.sources[row.source].clone() };
            row.source = self.sources.id(source);
        }
        let (session, source) = (&mut self.sessions[number as usize], &self.sources[row.source]);
        if session.state == SessionState::OnlyCalls
            && session.row.is_none_or(|first| row.time < first.time)
        {
            (session.row, session.keys) = (Some(row), head.detail.unwrap_or_default().keys);
            session.run = if head.session == 0 { 0 } else { head.run };
        }
        session.calls.add(ending.is_probe, row.failed, source.version.is_some());
        session.version.add(row.source, &self.sources);
        if source.is_stdio && head.session != 0 {
            session.process.add(row.source, &self.sources);
        }
        match when {
            When::Period => {
                session.is_in_period = true;
                session.has_counted_call |= ending.counted;
                session.has_counted_failure |= ending.counted && row.failed;
            }
            When::Baseline => {
                session.is_in_baseline = true;
                session.has_baseline_call |= ending.counted;
            }
            When::Outside => return,
        }
        self.rows.push(Row { is_baseline: when == When::Baseline, ..row });
        self.details.extend(head.detail);
    }

    pub(super) fn add_session(
        &mut self,
        event: Event,
        head: &Head,
        fields: &impl Fields,
        when: When,
    ) {
        let life = fields.id_in(&mut self.lives, LIFE, Lifecycle::from_record);
        let state = SessionState::from_row(event, self.lives[life].end_reason);
        let known = (head.session != 0).then(|| self.session_number(head.session, fields));
        // Someone else's log may have no session ids, or use one twice. The calls stay with the first.
        let is_free = |number: &u32| {
            state < SessionState::Ended
                || self.sessions[*number as usize].state < SessionState::Ended
        };
        let number = known.filter(is_free).unwrap_or_else(|| {
            self.sessions.push(Session::default());
            self.sessions.len() as u32 - 1
        });
        let session = &mut self.sessions[number as usize];
        session.is_in_period |= when == When::Period;
        session.is_in_baseline |= when == When::Baseline;
        if state <= session.state {
            return;
        }
        // The union of a session's arguments is costly, and says less than its calls do.
        let request = match session.row.filter(|_| session.has_counted_call) {
            Some(call) => call.request,
            None => fields.id_in(&mut self.requests, REQUEST, Request::from_record),
        };
        let row = self.row(head, number, request, fields);
        let session = &mut self.sessions[number as usize];
        (session.row, session.keys) = (Some(row), head.detail.unwrap_or_default().keys);
        (session.life, session.state, session.run) = (Some(life), state, head.run);
        session.is_grouping = self.lives[life].is_derived && head.run == 0;
        session.version.add(row.source, &self.sources);
        if self.endings[row.ending].is_probe {
            session.calls.add(true, false, false);
        }
    }
}
