//! On a laptop, two projects may give one key to different packages. Those are two servers. So is
//! one package that is pinned in one project, while another goes on to newer releases.

use std::collections::{BTreeMap, BTreeSet};

use mcpblame_record::registry::split_release;
use mcpblame_record::{Stretch, Text};

use super::runs::{Runs, spelt_alike};
use super::values::Lifecycle;
use super::{CompactTime, Dataset, Row, Span};

impl From<Runs> for Option<Text> {
    fn from(runs: Runs) -> Self {
        runs.name
    }
}

impl Dataset {
    pub(crate) fn into_servers(self) -> Vec<Self> {
        let mut packages = BTreeMap::<String, Vec<(u32, &str)>>::new();
        let names = if self.is_of_one_machine() { self.names_of_sessions() } else { Vec::new() };
        names.into_iter().for_each(|(number, name)| {
            packages.entry(spelt_alike(name)).or_default().push((number, name))
        });
        let mut servers = BTreeMap::<_, (Runs, BTreeSet<u32>)>::new();
        for (package, own) in &packages {
            let pins = self.pins_side_by_side(own.iter().map(|it| it.0));
            for (&(session, name), pin) in own.iter().zip(pins) {
                let (runs, sessions) = servers.entry((package, pin)).or_default();
                (runs.name, runs.pin) = (Some(name.into()), pin.map(Text::from));
                let names = [Some(name), self.launched_in(session).map(Text::as_str)];
                runs.aliases.extend(names.into_iter().flatten().map(spelt_alike));
                runs.has_command |= self.launched_in(session).is_some();
                runs.folders.extend(self.life_of(session).and_then(|it| it.folder.clone()));
                sessions.insert(session);
            }
        }
        if servers.len() <= 1 {
            let runs = servers.into_values().next().unwrap_or_default().0;
            return vec![Self { runs, ..self }];
        }
        let part = |(runs, sessions)| self.only(Runs { shares_its_key: true, ..runs }, &sessions);
        servers.into_values().map(part).filter(|part| !part.rows.is_empty()).collect()
    }

    pub(crate) fn may_be_several_servers(&self) -> bool {
        let pins: BTreeSet<_> = self.lives.iter().map(|(_, life)| &life.pinned_to).collect();
        let names = || self.names_of_sessions().into_iter().map(|(_, name)| name);
        self.is_of_one_machine() && (pins.len() > 1 || BTreeSet::from_iter(names()).len() > 1)
    }

    fn life_of(&self, session: u32) -> Option<&Lifecycle> {
        Some(&self.lives[self.sessions[session as usize].life?])
    }

    /// Its folder and its client, which together pick an entry.
    fn place_of(&self, session: u32) -> Option<(&Text, &Option<Text>)> {
        let row = self.sessions[session as usize].row?;
        Some((self.life_of(session)?.folder.as_ref()?, &self.sources[row.source].client_name))
    }

    fn launched_in(&self, session: u32) -> Option<&Text> {
        self.life_of(session)?.launched.as_ref()
    }

    /// For each of a package's sessions, in the order of time: what its client now asks for in its
    /// folder. All are `None` unless two pins are in use at once, since one entry's follow one another.
    fn pins_side_by_side(&self, sessions: impl Iterator<Item = u32> + Clone) -> Vec<Option<&str>> {
        let start = |session: u32| {
            let (life, row) = (self.life_of(session)?, self.sessions[session as usize].row?);
            let place = self.place_of(session)?;
            Some((place, life.pinned_to.as_deref().unwrap_or(Runs::UNPINNED), row.time))
        };
        let mut present = BTreeMap::new();
        for (place, pin, time) in sessions.clone().filter_map(start) {
            let known = present.get(&place).copied().filter(|(own, _)| *own == pin);
            present
                .insert(place, (pin, known.map_or((time, time), |(_, (first, _))| (first, time))));
        }
        let span_of = |pin: &str| {
            Span::covering(
                present
                    .values()
                    .filter(|(own, _)| *own == pin)
                    .map(|(_, times)| Span(Some(*times))),
            )
        };
        let is_beside_another = |pin: &&str| {
            let mut others =
                present.values().filter(|(own, _)| own != pin).map(|(own, _)| span_of(own));
            others.any(|span| {
                span.first() < span_of(pin).last() && span_of(pin).first() < span.last()
            })
        };
        let apart: BTreeSet<_> =
            present.values().map(|it| it.0).filter(is_beside_another).collect();
        let pin_of = |session| Some(present[&start(session)?.0].0).filter(|it| apart.contains(it));
        let first = sessions.clone().find_map(pin_of);
        sessions.map(|session| pin_of(session).or(first)).collect()
    }

    /// A start that failed may show no package, and older records name no command. Such a session is
    /// taken for what its command ran at other times, or else for what ran last. A script whose path
    /// changes within one project is still that project's server.
    fn names_of_sessions(&self) -> Vec<(u32, &str)> {
        let mut packages = vec![None; self.sessions.len()];
        for row in self.sessions.iter().flat_map(|it| &it.row).chain(&self.rows) {
            let build = self.sources[row.source].build.as_deref().and_then(split_release);
            let own = &mut packages[row.session as usize];
            *own = own.or(build.map(|(name, _)| name).filter(|name| !name.is_empty()));
        }
        let mut sessions: Vec<_> = (0..self.sessions.len() as u32).collect();
        sessions.sort_by_key(|number| self.sessions[*number as usize].row.map(|row| row.time));
        let both = |session: &u32| self.launched_in(*session).zip(packages[*session as usize]);
        let of_commands: BTreeMap<_, _> = sessions.iter().filter_map(both).collect();
        let package = |session: u32| {
            let usual = self.launched_in(session).and_then(|it| of_commands.get(it).copied());
            packages[session as usize].or(usual)
        };
        let command = |session: u32| self.launched_in(session).map(Text::as_str);
        let mut last = sessions.iter().find_map(|it| package(*it).or(command(*it)));
        let mut last_in_places = BTreeMap::new();
        let named = |session: u32| {
            let place = self.place_of(session);
            let there = place.and_then(|it| last_in_places.get(&it).copied());
            last = package(session).or(there).or(command(session)).or(last);
            last_in_places.extend(place.zip(last));
            Some((session, last?))
        };
        sessions.iter().copied().filter_map(named).collect()
    }

    fn only(&self, runs: Runs, sessions: &BTreeSet<u32>) -> Self {
        let mut part = self.clone();
        part.counted.keep_only(&self.rows, |row| sessions.contains(&row.session));
        part.rows.retain(|row| sessions.contains(&row.session));
        for (_, other) in (0..).zip(&mut part.sessions).filter(|it| !sessions.contains(&it.0)) {
            *other = super::Session::default();
        }
        let source = |row: &Row| &self.sources[row.source];
        let own =
            || part.rows.iter().chain(part.sessions.iter().flat_map(|it| &it.row)).map(source);
        let contracts: BTreeSet<_> = own().flat_map(|it| &it.contract).collect();
        let builds: BTreeSet<_> = own().flat_map(|it| &it.build).collect();
        part.contracts.retain(|hash, listed| {
            contracts.contains(hash) || listed.builds.iter().any(|it| builds.contains(it))
        });
        part.drifts.retain(|(_, old, new)| contracts.contains(old) && contracts.contains(new));
        // A summarised day has forgotten its sessions' ids, but it is of one program only.
        let day = |time: CompactTime| Stretch::day_of(time.get());
        let days: BTreeSet<_> = part.rows.iter().map(|row| day(row.time)).collect();
        part.notices.retain(|notice| match self.session_numbers.get(&notice.session) {
            Some(session) => sessions.contains(session),
            None => days.contains(&day(notice.time)),
        });
        part.acceptances
            .retain(|acceptance| acceptance.launched.as_ref().is_none_or(|name| runs.is(name)));
        Self { runs, ..part }
    }
}
