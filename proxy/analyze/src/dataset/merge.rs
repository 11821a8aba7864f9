//! Adds the dataset of one stretch of time to that of others. Each has its own numbers for its values.

use super::session::OnlyVersion;
use super::traffic::When;
use super::{
    Beat, Counted, CountedCell, CountedDay, Dataset, Row, Session, SessionState, Span, SumGroup,
    SumKey, TenantKey,
};

/// The whole's number for each of a part's values.
struct Numbers {
    sources: Vec<u32>,
    tenants: Vec<u32>,
    requests: Vec<u32>,
    endings: Vec<u32>,
    lives: Vec<u32>,
    keys: Vec<u32>,
    sessions: Vec<u32>,
    when: When,
}

impl Numbers {
    #[inline]
    fn row(&self, row: Row) -> Row {
        Row {
            session: self.sessions[row.session as usize],
            source: self.sources[row.source as usize],
            tenant: self.tenants[row.tenant as usize],
            request: self.requests[row.request as usize],
            ending: self.endings[row.ending as usize],
            is_baseline: self.when == When::Baseline,
            ..row
        }
    }

    /// A part is made as if it were all of a period.
    fn session(&self, session: Session) -> Session {
        let version = |version| match version {
            OnlyVersion::Is(source) => OnlyVersion::Is(self.sources[source as usize]),
            other => other,
        };
        let [is_period, is_baseline] = [When::Period, When::Baseline].map(|it| it == self.when);
        Session {
            row: session.row.map(|row| Row { is_baseline: false, ..self.row(row) }),
            keys: self.keys.get(session.keys as usize).copied().unwrap_or_default(),
            life: session.life.map(|life| self.lives[life as usize]),
            version: version(session.version),
            process: version(session.process),
            is_in_period: is_period && session.is_in_period,
            is_in_baseline: is_baseline && session.is_in_period,
            has_baseline_call: is_baseline && session.has_counted_call,
            has_counted_call: is_period && session.has_counted_call,
            has_summarised_work: (is_period || is_baseline) && session.has_summarised_work,
            has_counted_failure: is_period && session.has_counted_failure,
            ..session
        }
    }
}

impl Dataset {
    pub(super) fn merge(&mut self, mut part: Self, when: When) {
        let (endings, known) =
            (std::mem::take(&mut part.endings).into_values(), self.sessions.len());
        let numbers = Numbers {
            sessions: self.session_numbers_for(&part),
            sources: self.sources.merge(std::mem::take(&mut part.sources)),
            tenants: self.tenants.merge(std::mem::take(&mut part.tenants)),
            requests: self.requests.merge(std::mem::take(&mut part.requests)),
            lives: self.lives.merge(std::mem::take(&mut part.lives)),
            keys: self.keys.merge(std::mem::take(&mut part.keys)),
            endings: endings
                .map(|ending| self.endings.id(ending.bounded(self.endings.len())))
                .collect(),
            when,
        };
        for (session, &number) in part.sessions.drain(..).zip(&numbers.sessions) {
            let (own, session) = (&mut self.sessions[number as usize], numbers.session(session));
            if (number as usize) < known {
                own.merge(session, &self.sources);
            } else {
                *own = session;
            }
        }
        if when != When::Outside {
            self.rows.extend(part.rows.iter().map(|row| numbers.row(*row)));
            self.left_out.merge(&part.left_out);
            self.merge_counted(std::mem::take(&mut part.counted), &numbers);
            let group = |group: SumGroup| SumGroup {
                source: numbers.sources[group.source as usize],
                keys: numbers.keys[group.keys as usize],
                session: group.session.map(|own| numbers.sessions[own as usize]),
                ..group
            };
            let key = |key: SumKey| SumKey {
                request: numbers.requests[key.request as usize],
                ending: numbers.endings[key.ending as usize],
                ..key
            };
            self.sums.merge(std::mem::take(&mut part.sums), &numbers.sessions, group, key);
        }
        self.merge_events(part, when == When::Period);
    }

    /// Adds a blank session for each that is new.
    fn session_numbers_for(&mut self, part: &Self) -> Vec<u32> {
        let mut keys = vec![None; part.sessions.len()];
        part.session_numbers.iter().for_each(|(key, own)| keys[*own as usize] = Some(*key));
        let number = |(key, session): (Option<u64>, &Session)| {
            let next = self.sessions.len() as u32;
            let known = key.map(|key| *self.session_numbers.entry(key).or_insert(next));
            // Someone else's log may use one id twice.
            let has_ended = |it: &Session| it.state == SessionState::Ended;
            let is_same = |number: &u32| {
                self.sessions
                    .get(*number as usize)
                    .is_some_and(|it| !has_ended(it) || !has_ended(session))
            };
            known.filter(is_same).unwrap_or_else(|| {
                self.sessions.push(Session::default());
                next
            })
        };
        keys.into_iter().zip(&part.sessions).map(number).collect()
    }

    fn merge_counted(&mut self, part: Counted, numbers: &Numbers) {
        let Some([limit, _]) = part.sample_limits else { return };
        let own = &mut self.counted;
        own.is_of_one_machine = part.is_of_one_machine;
        let add = |cell: CountedCell| {
            let row = numbers.row(cell.row);
            own.add(CountedCell { row, ..cell }, &self.sessions[row.session as usize])
        };
        let cells: Vec<_> = part.cells.into_iter().map(add).collect();
        own.days.extend(part.days.into_iter().map(|day| CountedDay {
            numbers: [&cells, &numbers.tenants, &numbers.sessions].map(Vec::clone),
            thinned_rows: if numbers.when == When::Period { day.thinned_rows } else { 0 },
            ..day
        }));
        for (key, count) in part.of_tenants {
            let (tenant, is_baseline) =
                (numbers.tenants[key.tenant as usize], numbers.when == When::Baseline);
            *own.of_tenants.entry(TenantKey { tenant, is_baseline, ..key }).or_default() += count;
        }
        own.labels.extend(part.labels);
        let beat = |beat: Beat| Beat { source: numbers.sources[beat.source as usize], ..beat };
        own.beats.extend(part.beats.into_iter().map(beat));
        let limits = own.sample_limits.get_or_insert([u32::MAX; 2]);
        let lowest = &mut limits[usize::from(numbers.when == When::Baseline)];
        *lowest = limit.min(*lowest);
        if numbers.when == When::Period {
            own.longest_auth_loop = own.longest_auth_loop.max(part.longest_auth_loop);
        }
    }

    fn merge_events(&mut self, part: Self, is_in_period: bool) {
        for (hash, listed) in part.contracts {
            let own = self.contracts.entry(hash).or_default();
            own.text = own.text.take().or(listed.text);
            own.is_in_period |= is_in_period;
            own.seen = Span::covering([own.seen, listed.seen]);
            for (own, names) in
                [(&mut own.versions, listed.versions), (&mut own.builds, listed.builds)]
            {
                own.extend(names);
                own.sort();
                own.dedup();
            }
        }
        self.shapes.extend(part.shapes);
        part.dependencies
            .into_iter()
            .for_each(|(hash, installed)| self.add_installed(hash, installed));
        self.acceptances.extend(part.acceptances);
        if is_in_period {
            self.drifts.extend(part.drifts);
            for (severity, count) in part.drifts_by_severity {
                *self.drifts_by_severity.entry(severity).or_default() += count;
            }
            self.notices.extend(part.notices);
            self.gaps.extend(part.gaps);
            self.stops.extend(part.stops);
        }
    }

    /// Drops the other sessions, and returns the new number of each. Only those that are not whole can
    /// still be found by their ids.
    pub(crate) fn keep_sessions(&mut self, are_kept: &[bool]) -> Vec<u32> {
        let mut next = 0;
        let number = |&is_kept: &bool| {
            next += u32::from(is_kept);
            next.saturating_sub(1)
        };
        let (numbers, mut are_kept): (Vec<_>, _) =
            (are_kept.iter().map(number).collect(), are_kept.iter());
        self.session_numbers.retain(|_, own| self.sessions[*own as usize].summarised.is_none());
        self.sessions.retain(|_| are_kept.next() == Some(&true));
        let of_rows = (self.rows.iter_mut())
            .chain(self.sessions.iter_mut().flat_map(|session| &mut session.row))
            .chain(self.counted.cells.iter_mut().map(|cell| &mut cell.row));
        let all = (of_rows.map(|row| &mut row.session))
            .chain(self.session_numbers.values_mut())
            .chain(self.sums.groups.iter_mut().flat_map(|group| &mut group.session))
            .chain(self.sums.open.iter_mut().map(|(session, ..)| session));
        all.for_each(|session| *session = numbers[*session as usize]);
        numbers
    }
}
