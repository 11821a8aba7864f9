//! What the logs say of the servers in clients' settings, for `status`, `audit` and `pin`.

use mcpblame_analyze::status::Status;
use mcpblame_analyze::upgrades::{Change, Changed};
use mcpblame_launch::audit::Recorded;
use mcpblame_launch::command::Spec;
use mcpblame_launch::wrap::GoodRelease;
use mcpblame_record::{Selection, Text, Timestamp};
use serde::Serialize;

use crate::analysis::read_statuses;
use crate::flags::logs::Sources;
use crate::output;

#[derive(Default, Serialize)]
pub(crate) struct History {
    pub(crate) build: Option<Text>,
    pub(crate) last_started: Option<Timestamp>,
    pub(crate) last_changed: Option<Change>,
}

pub(crate) struct Statuses(pub(crate) Vec<Status>);

impl Statuses {
    /// A default folder with nothing in it is no error.
    pub(crate) fn read(sources: &Sources, servers: Vec<String>) -> anyhow::Result<Self> {
        let logs = match sources.open(&Selection::default()) {
            Err(_) if sources.is_default() => return Ok(Self(Vec::new())),
            logs => logs?,
        };
        let (statuses, unread) = read_statuses(logs, servers);
        output::warn_of_unread(&unread);
        Ok(Self(statuses))
    }

    pub(crate) fn get(&self, server: &str) -> Option<&Status> {
        self.0.iter().find(|it| it.server.as_deref() == Some(server))
    }
}

impl Recorded for Statuses {
    type History = History;

    fn history(
        &self,
        server: &str,
        package: Option<Spec<'_>>,
    ) -> Option<(History, Option<GoodRelease>)> {
        let status = self.get(server)?;
        let own = package.map(|spec| status.upgrades.for_package(|name| spec.is(name)));
        let own = own.as_ref().unwrap_or(&status.upgrades);
        let history = History {
            build: own.latest(Changed::Build).cloned(),
            last_started: own.last_started(),
            last_changed: own.last_change(),
        };
        Some((history, good_release(status)))
    }
}

pub(crate) fn good_release(status: &Status) -> Option<GoodRelease> {
    let release = status.last_good.as_ref()?;
    let owned = |text: &Option<Text>| text.as_deref().map(String::from);
    // Many servers report a constant, so the word of one whose version has never changed is not taken.
    let has_died = status.troubles.iter().any(|it| it.symptom.is_of_starts());
    let is_telling =
        release.build.is_none() && (has_died || release.server_version != status.server_version);
    Some(GoodRelease {
        server: owned(&status.server)?,
        build: owned(&release.build),
        reported_version: owned(&release.server_version).filter(|_| is_telling),
        dependencies: release
            .dependencies
            .iter()
            .map(|it| (it.0.to_string(), it.1.to_string()))
            .collect(),
        is_still_running: release.is_still_running,
        ecosystem: release.ecosystem,
        program: owned(&release.program),
    })
}
