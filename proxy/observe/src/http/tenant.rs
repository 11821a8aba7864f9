//! Who is calling: a keyed hash that stands for a credential and outlives a JWT's refresh.

use std::fmt::Write;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use super::head::{Head, TARGET};
use crate::json::Json;
use crate::ledger::Caller;
use crate::mask::is_sensitive_name;
use crate::recent::{Recent, digest};
use crate::{Config, Text, text};

/// Claims that say who a token is for, as opposed to when it was made.
const IDENTITY_CLAIMS: [&str; 7] = ["sub", "oid", "client_id", "azp", "cid", "appid", "email"];

pub(super) struct Tenants(Recent<u64, Text>);

impl Tenants {
    pub(super) fn new() -> Self {
        Self(Recent::new(1024))
    }

    pub(super) fn caller(&mut self, config: &Config, head: Head<'_>) -> Caller {
        let [run_header, tenant_header] = [&config.run_id_header, &config.tenant_header]
            .map(|it| it.as_deref().unwrap_or_default());
        let [agent, run_id, tenant, authorization, target] =
            head.pick(["user-agent", run_header, tenant_header, "authorization", TARGET]);
        let tenant = config.tenant.clone().or_else(|| match tenant {
            // Someone who names a credential as the tenant's header does not want it stored.
            Some(named) if is_sensitive_name(tenant_header) => Some(self.hashed(config, &named)),
            Some(named) => Some(text::name(&named)),
            None => {
                let has_query = target.is_some_and(|target| target.contains('?'));
                let credential =
                    authorization.or_else(|| api_key(head, has_query).map(Into::into))?;
                Some(self.hashed(config, &credential))
            }
        });
        let run_id = config.run_id.clone().or_else(|| run_id.as_deref().map(text::name));
        Caller { run_id, tenant, agent: digest(agent) }
    }

    fn hashed(&mut self, config: &Config, credential: &str) -> Text {
        let key = digest(credential);
        if let Some(tenant) = self.0.get(&key) {
            return tenant.clone();
        }
        let mut mac = Hmac::<Sha256>::new_from_slice(&config.hash_key).expect("HMAC takes any key");
        mac.update(identity(credential).as_bytes());
        let mut tenant = String::from("t1:");
        for byte in &mac.finalize().into_bytes()[..8] {
            let _ = write!(tenant, "{byte:02x}");
        }
        self.0.insert(key, tenant.as_str().into());
        tenant.into()
    }
}

/// A credential outside `Authorization`. Cookies and session ids change too often to be one.
pub(super) fn api_key(head: Head<'_>, has_query: bool) -> Option<String> {
    let is_key = |name: &[u8]| {
        let name = name.to_ascii_lowercase();
        name.ends_with(b"key") || name.ends_with(b"token")
    };
    let names_a_key = |name: &[u8]| {
        name.last().is_some_and(|last| b"ynYN".contains(last))
            && is_key(name)
            && is_sensitive_name(&String::from_utf8_lossy(name))
            && !name.starts_with(b"mcp-param")
            && !name.starts_with(b"idempotency")
            && !name.ends_with(b"srf-token")
    };
    let header = head.lines().find(|(name, _)| names_a_key(name));
    header.map(|(_, value)| String::from_utf8_lossy(value).into_owned()).or_else(|| {
        let query = has_query.then(|| head.query())?;
        query
            .into_iter()
            .find(|(name, _)| name == "key" || names_a_key(name.as_bytes()))
            .map(|it| it.1)
    })
}

fn identity(credential: &str) -> String {
    let token = credential.rsplit(' ').next().unwrap_or_default();
    let basic_user = || basic(credential).map(|it| it.0).filter(|user| user.len() > 1);
    jwt_subject(token).or_else(basic_user).unwrap_or_else(|| token.to_owned())
}

/// The signature is not checked: this groups records, and grants nothing.
fn jwt_subject(token: &str) -> Option<String> {
    let [_, payload, _] = token.splitn(4, '.').collect::<Vec<_>>()[..] else { return None };
    let claims = URL_SAFE_NO_PAD.decode(payload.trim_end_matches('=')).ok()?;
    let claims = Json::whole(&claims);
    let subject = claims.pick(IDENTITY_CLAIMS).into_iter().flatten().find_map(Json::as_text)?;
    let issuer = claims.get("iss").and_then(Json::as_text).unwrap_or_default();
    Some(format!("{issuer}\n{subject}"))
}

fn basic(credential: &str) -> Option<(String, String)> {
    let (scheme, encoded) = credential.split_once(' ')?;
    let decoded =
        STANDARD.decode(encoded.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    let (user, password) = std::str::from_utf8(&decoded).ok()?.split_once(':')?;
    Some((user.to_owned(), password.to_owned()))
}

pub(super) fn basic_password(credential: &str) -> Option<String> {
    basic(credential).map(|(_, password)| password)
}
