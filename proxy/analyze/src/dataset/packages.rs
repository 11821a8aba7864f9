//! On a laptop, two projects may give one key to different packages. Those are two servers.

use std::collections::{BTreeMap, BTreeSet};

use mcpblame_record::Text;
use mcpblame_record::registry::Registry;
use serde::Serialize;

use super::{Dataset, Row};

/// What stands behind a laptop's server.
#[derive(Clone, Default, Serialize)]
#[serde(into = "Option<Text>")]
pub struct Runs {
    /// The package, or else what the command names.
    pub name: Option<Text>,
    /// That, and each name that a command has had for it.
    aliases: BTreeSet<String>,
    /// The records name its command, as older ones do not.
    pub has_command: bool,
    /// Another server has the same key.
    pub shares_its_key: bool,
}

impl From<Runs> for Option<Text> {
    fn from(runs: Runs) -> Self {
        runs.name
    }
}

impl Runs {
    pub fn is(&self, name: &str) -> bool {
        self.aliases.contains(&spelt_alike(name))
    }
}

fn spelt_alike(name: &str) -> String {
    Registry::Pypi.normalized(name)
}

impl Dataset {
    pub(crate) fn into_servers(self) -> Vec<Self> {
        let mut servers = BTreeMap::<String, (Runs, BTreeSet<u32>)>::new();
        let names = if self.is_of_one_machine() { self.names_of_sessions() } else { Vec::new() };
        for (session, name) in names {
            let (runs, sessions) = servers.entry(spelt_alike(name)).or_default();
            runs.name = Some(name.into());
            let names = [Some(name), self.launched_in(session).map(Text::as_str)];
            runs.aliases.extend(names.into_iter().flatten().map(spelt_alike));
            runs.has_command |= self.launched_in(session).is_some();
            sessions.insert(session);
        }
        if servers.len() <= 1 {
            let runs = servers.into_values().next().unwrap_or_default().0;
            return vec![Self { runs, ..self }];
        }
        let part = |(runs, sessions)| self.only(Runs { shares_its_key: true, ..runs }, &sessions);
        servers.into_values().map(part).filter(|part| !part.rows.is_empty()).collect()
    }

    fn launched_in(&self, session: u32) -> Option<&Text> {
        self.lives[self.sessions[session as usize].life?].launched.as_ref()
    }

    /// A start that failed may show no package, and older records name no command. Such a session is
    /// taken for what its command ran at other times, or else for what ran last.
    fn names_of_sessions(&self) -> Vec<(u32, &str)> {
        let mut packages = vec![None; self.sessions.len()];
        for row in self.sessions.iter().flat_map(|it| &it.row).chain(&self.rows) {
            let build = self.sources[row.source].build.as_ref().and_then(|it| it.rsplit_once('@'));
            let own = &mut packages[row.session as usize];
            *own = own.or(build.map(|(name, _)| name).filter(|name| !name.is_empty()));
        }
        let mut sessions: Vec<_> = (0..self.sessions.len() as u32).collect();
        sessions.sort_by_key(|it| self.sessions[*it as usize].row.map(|row| row.time));
        let both = |session: &u32| self.launched_in(*session).zip(packages[*session as usize]);
        let of_commands: BTreeMap<_, _> = sessions.iter().filter_map(both).collect();
        let name = |session: u32| {
            let launched = self.launched_in(session);
            let usual = launched.and_then(|it| of_commands.get(it).copied());
            packages[session as usize].or(usual).or(launched.map(Text::as_str))
        };
        let mut last = sessions.iter().find_map(|session| name(*session));
        let named = |session: u32| {
            last = name(session).or(last);
            Some((session, last?))
        };
        sessions.iter().copied().filter_map(named).collect()
    }

    fn only(&self, runs: Runs, sessions: &BTreeSet<u32>) -> Self {
        let mut part = self.clone();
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
        part.notices.retain(|notice| {
            self.session_numbers.get(&notice.session).is_none_or(|it| sessions.contains(it))
        });
        part.acceptances.retain(|it| it.launched.as_ref().is_none_or(|name| runs.is(name)));
        Self { runs, ..part }
    }
}
