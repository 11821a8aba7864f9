//! What a server's maintainer needs to see a laptop's trouble too.

use mcpblame_contract::diff::ArgumentTypes;
use mcpblame_record::Text;

use crate::assessment::Assessment;
use crate::dataset::{Dataset, Lifecycle, Role, Row};
use crate::text::naming;

/// What ran in one session.
pub struct Setup {
    pub release: Option<Text>,
    pub runtime: Option<Text>,
    pub client: Option<String>,
    pub protocol: Option<Text>,
}

pub struct Reproduction {
    pub good: Option<Setup>,
    pub bad: Setup,
    /// Of the commonest call that it hit. A start has no tool.
    pub tool: Option<Text>,
    pub arguments: ArgumentTypes,
    /// Which field has changed, or where the results stop.
    pub detail: Option<String>,
    pub exit_code: Option<i64>,
    pub stderr: Option<Text>,
}

fn life<'a>(data: &'a Dataset, row: &Row) -> Option<&'a Lifecycle> {
    Some(&data.lives[data.sessions[row.session as usize].life?])
}

impl Setup {
    fn of(data: &Dataset, row: &Row) -> Self {
        // A handshake's row has less than the session's own.
        let own = data.sessions[row.session as usize].row.unwrap_or(*row);
        let [source, session] = [row, &own].map(|row| &data.sources[row.source]);
        let client = [&source.client_name, &source.client_version].into_iter().flatten();
        Self {
            release: source.release_name().or(session.release_name()).cloned(),
            runtime: life(data, row).and_then(|life| life.runtime.clone()),
            client: client.map(Text::to_string).reduce(|name, version| format!("{name} {version}")),
            protocol: source.protocol_version.clone(),
        }
    }
}

impl Reproduction {
    /// Of the first cause, or else the first lead.
    pub(super) fn of(assessment: &Assessment<'_>) -> Option<Self> {
        let (history, data) = (assessment.history, assessment.history.data);
        let details = assessment.all().next().filter(|_| history.names().is_of_one_machine)?;
        let is_its_error =
            |outcome| history.names().signature(outcome) == details.error.map(|it| it.0);
        let hit = details.hits.iter().max_by_key(|hit| (is_its_error(hit.outcome), hit.count))?;
        let began = details.cause.timing.onset;
        let good = history.calls().rfind(|call| {
            call.row.role == Role::Work && call.is_good() && call.row.time.get() < began
        });
        let ended = life(data, &hit.row);
        Some(Self {
            good: good.map(|call| Setup::of(data, &call.row)),
            bad: Setup::of(data, &hit.row),
            tool: hit.request.tool.clone().filter(|_| !hit.row.is_session()).or(details
                .cause
                .symptom_trait
                .removed
                .first()
                .cloned()),
            arguments: hit.request.arguments.clone(),
            detail: naming::detail(assessment, &details.cause),
            exit_code: ended.and_then(|life| life.exit_code),
            stderr: ended.and_then(|life| life.stderr_tail.clone()),
        })
    }
}
