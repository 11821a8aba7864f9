//! What `watch` serves on its admin port.

use std::collections::BTreeMap;

use bytes::Bytes;
use hyper::{Method, Request, StatusCode};
use mcpblame_analyze::gate::{Answer, Gate};
use mcpblame_store::{derived_name, key};
use mcpblame_transport::http::{Access, Page};
use serde::Deserialize;
use serde_json::json;

use super::watcher::Watcher;
use crate::render::diagnosis::site::Site;

const JSON: &str = "application/json";

#[derive(Deserialize)]
struct FlaggerHook {
    name: String,
    #[serde(default)]
    namespace: String,
    #[serde(default)]
    checksum: String,
    #[serde(default)]
    metadata: Option<BTreeMap<String, String>>,
}

fn refusal(status: StatusCode, why: &str) -> Page {
    (status, "text/plain; charset=utf-8", format!("mcpblame: {why}\n"))
}

pub(super) fn answer(watcher: &Watcher, request: &Request<Bytes>, access: Access) -> Page {
    let is_post = request.method() == Method::POST;
    let query = request.uri().query().unwrap_or_default();
    let query: BTreeMap<_, _> = url::form_urlencoded::parse(query.as_bytes()).collect();
    match request.uri().path() {
        "/gate/flagger/promote" if is_post => {
            for_flagger(watcher, request.body(), Answer::NoWorse, access)
        }
        "/gate/flagger/rollback" if is_post => {
            for_flagger(watcher, request.body(), Answer::Worse, access)
        }
        _ if access == Access::LacksToken => access.refusal(),
        _ if ![Method::GET, Method::HEAD].contains(request.method()) => {
            refusal(StatusCode::METHOD_NOT_ALLOWED, "only Flagger's hooks take POST")
        }
        "/gate" => {
            let value = |name| query.get(name).map(|it| &**it).filter(|it| !it.is_empty());
            match value("candidate") {
                // To Argo Rollouts any other status is an error, and no verdict.
                Some(candidate) => (
                    StatusCode::OK,
                    JSON,
                    shown(&watcher.gate(value("server"), candidate, None), access),
                ),
                None => {
                    refusal(StatusCode::BAD_REQUEST, "ask for /gate?server=NAME&candidate=BUILD")
                }
            }
        }
        "/" | "/diagnosis.json" if access != Access::Full => access.refusal(),
        path @ ("/" | "/diagnosis.json") => match &*watcher.latest.lock() {
            Some((diagnoses, made)) if path == "/" => {
                let (alerts, token) = (watcher.state.lock().alerts.clone(), query.get("token"));
                let site = Site {
                    diagnoses,
                    alerts: &alerts,
                    made: *made,
                    logs: &watcher.logs,
                    token: token.map(|it| &**it),
                };
                match query
                    .get("server")
                    .map_or_else(|| Some(site.overview()), |name| site.of_server(name))
                {
                    Some(page) => (StatusCode::OK, "text/html; charset=utf-8", page),
                    None => refusal(StatusCode::NOT_FOUND, "the window has no server of that name"),
                }
            }
            Some((diagnoses, _)) => (StatusCode::OK, JSON, json!(diagnoses).to_string()),
            None => refusal(StatusCode::SERVICE_UNAVAILABLE, "the logs are still being read"),
        },
        _ => refusal(
            StatusCode::NOT_FOUND,
            "there are /, /diagnosis.json, /gate, /metrics, /healthz and /readyz, and for POST /gate/flagger/promote and /gate/flagger/rollback",
        ),
    }
}

/// A reason may quote an error, so without the token there is only the verdict.
fn shown(gate: &Gate, access: Access) -> String {
    match access {
        Access::Full => json!(gate),
        _ => json!({"verdict": gate.verdict, "reason": "The admin token is needed to see why."}),
    }
    .to_string()
}

/// Flagger acts on a hook when it succeeds, so each of the two succeeds for its own verdict only.
/// It cannot take a token from a Secret, so these two need none.
fn for_flagger(watcher: &Watcher, body: &[u8], wanted: Answer, access: Access) -> Page {
    let Ok(FlaggerHook { name, namespace, checksum, metadata }) = serde_json::from_slice(body)
    else {
        return refusal(
            StatusCode::BAD_REQUEST,
            "expected Flagger's JSON, with `name` and `metadata`",
        );
    };
    let value = |key| metadata.as_ref()?.get(key).cloned();
    // Flagger's stable pods have the label NAME-primary.
    let candidate = value("candidate").unwrap_or_else(|| format!("app={name}"));
    let server = value("server").unwrap_or_else(|| name.clone());
    let canary = derived_name(&key::list([&namespace, &name, &server, &candidate]));
    let checksum = if checksum.is_empty() { checksum } else { derived_name(&checksum) };
    let gate = watcher.gate(Some(&server), &candidate, Some([&canary, &checksum]));
    let status = if gate.verdict == wanted { StatusCode::OK } else { StatusCode::CONFLICT };
    (status, JSON, shown(&gate, access))
}
