//! The configured servers, ordered by how easily each can change under you.

mod pinning;

use serde::Serialize;

use crate::clients::{Entry, SettingsFile};
use crate::command::origin_of;
use crate::wrap::{GoodRelease, Routes};
use pinning::{PinLevel, Pinning};

/// What the logs say of a server.
pub trait Recorded {
    type History: Serialize + Default;

    /// Also gives the last release that worked.
    fn history(
        &self,
        file: &SettingsFile,
        entry: &Entry,
    ) -> Option<(Self::History, Option<GoodRelease>)>;
}

#[derive(Serialize)]
pub struct AuditedServer<H> {
    pub server: String,
    /// One server may be set up alike in several clients.
    pub files: Vec<String>,
    pub launch: String,
    #[serde(flatten)]
    pub pinning: Pinning,
    pub is_recorded: bool,
    #[serde(flatten)]
    pub history: H,
}

impl<H> AuditedServer<H> {
    pub fn can_be_pinned(&self) -> bool {
        matches!(self.pinning.hold, PinLevel::MutableTag | PinLevel::Unpinned)
    }
}

/// `keys` are the servers that the user named, if any.
pub fn audit<R: Recorded>(
    files: &[SettingsFile],
    keys: &[String],
    routes: Option<&Routes>,
    recorded: &R,
) -> Vec<AuditedServer<R::History>> {
    let mut servers = Vec::<AuditedServer<_>>::new();
    for file in files {
        for entry in file.entries.iter().filter(|it| it.is_among(keys)) {
            let Some(mut new) = audit_entry(file, entry, routes, recorded) else {
                continue;
            };
            let is_same = |known: &&mut AuditedServer<_>| {
                (&known.server, &known.launch, &known.pinning, known.is_recorded)
                    == (&new.server, &new.launch, &new.pinning, new.is_recorded)
            };
            let path = file.place.path.display().to_string();
            match servers.iter_mut().find(is_same) {
                Some(same) if same.files.contains(&path) => {}
                Some(same) => same.files.push(path),
                None => {
                    new.files.push(path);
                    servers.push(new);
                }
            }
        }
    }
    servers.sort_by(|a, b| (a.pinning.hold, &a.server).cmp(&(b.pinning.hold, &b.server)));
    servers
}

fn audit_entry<R: Recorded>(
    file: &SettingsFile,
    entry: &Entry,
    routes: Option<&Routes>,
    recorded: &R,
) -> Option<AuditedServer<R::History>> {
    let (own, project) = (entry.own_words(), file.project_of(entry));
    let (history, release) = recorded.history(file, entry).unwrap_or_default();

    let routed = entry.url().and_then(|url| routes?.upstream_of(url));
    let (launch, pinning) = match entry.url().map(|url| routed.unwrap_or(origin_of(url))) {
        Some(origin) => (entry.shown(&[origin]), Pinning::from_url(origin.parse().ok())),
        None if own.is_empty() => return None,
        None => (
            entry.shown(&own),
            Pinning::from_command(&own, entry.text("cwd"), project, release.as_ref()),
        ),
    };
    Some(AuditedServer {
        server: entry.key.clone(),
        files: Vec::new(),
        launch,
        pinning,
        is_recorded: routed.is_some() || entry.wrapped_at().is_some(),
        history,
    })
}
