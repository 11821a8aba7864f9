//! Gathers complete tool lists from traffic, and says which one applies to a call.

use std::sync::Arc;
use std::time::Duration;

use mcpblame_contract::{CallToCheck, Contract, declared_value};
use mcpblame_record::json::{Json, JsonType};
use mcpblame_record::{
    Event, Flag, Flags, Labels, Outcome, Record, SessionKind, Side, Text, VersionSource,
};
use serde_json::{Value, json};

use super::caller::SessionId;
use super::contract_cache::ListedContract;
use super::{Call, CallTracker};
use crate::digest::digest;
use crate::message::Peer;
use crate::reply::Reply;
use crate::request::pick;
use crate::{Masked, mask};

/// Of all the pages of one list.
const LIST_BYTES: usize = 8 << 20;
/// When one build shows two lists, two servers may be answering under one name. For this long after
/// the other was last seen, neither applies.
const SPLIT_FLEET_WINDOW: Duration = Duration::from_secs(10 * 60);

impl CallTracker {
    pub(super) fn forget_tool_list(&mut self, id: Option<SessionId>) {
        let count = self.contracts.changes.peek(&id).copied().unwrap_or(0);
        self.contracts.changes.put(id, count + 1);
        self.contracts.by_build.clear();
        if let Some(session) = id.and_then(|id| self.sessions.get_mut(id)) {
            session.handshake.contract = None;
        }
    }

    /// Sets the call's `contract_hash` and `violations`, and adds to its flags.
    pub(super) fn apply_contract(
        &mut self,
        call: &Call,
        reply: Option<&Reply<'_>>,
        flags: &mut Flags,
        record: &mut Record,
    ) {
        let is_list = call.requester == Peer::Client && call.request.method == "tools/list";
        let listed =
            reply.filter(|_| is_list).and_then(|reply| self.take_page(call, reply, record));
        record.contract_hash = match listed {
            Some(contract) => Some(self.adopt(call, &contract, record)),
            // A page that completes no list says nothing of the one before.
            None if is_list => None,
            None => self.hash_for(call, record),
        };
        let Some(hash) = &record.contract_hash else { return };

        let Some(tool) = record.tool.as_ref().filter(|_| call.is_tool_call(*flags)) else { return };
        let work = &call.request.work;
        let is_whole =
            work.raw.is_some() && !flags.has(Flag::Oversize) && !flags.has(Flag::Truncated);
        let Some(contract) = self.contracts.cache.get(hash).filter(|_| is_whole) else {
            return flags.add(Flag::Unchecked);
        };
        let structured_content = reply.and_then(|reply| reply.structured_content);
        let is_task_status = call.request.method != "tools/call" && structured_content.is_none();
        let checked = self.contracts.checker.check(&CallToCheck {
            contract: &contract,
            tool,
            arguments: work.arguments(),
            succeeded: reply.is_some_and(|reply| reply.outcome == Outcome::Ok) && !is_task_status,
            structured_content,
        });
        checked.flags.into_iter().for_each(|flag| flags.add(flag));
        record.violations = (!checked.violations.is_empty())
            .then(|| checked.violations.iter().map(|it| mcpblame_record::text::name(it)).collect());
    }

    /// With no tool list on record, only booleans and the sizes of numbers.
    pub(super) fn declared_values(&mut self, call: &Call, record: &Record) -> Option<Labels> {
        let (tool, work) = (record.tool.as_ref()?, &call.request.work);
        let contract =
            record.contract_hash.as_ref().and_then(|hash| self.contracts.cache.get(hash));
        let listed =
            contract.and_then(|contract| self.contracts.checker.listed_values(&contract, tool));
        let members =
            work.raw.as_ref().map(|_| work.arguments())?.into_iter().flat_map(Json::members);
        let values =
            members.filter(|it| !mask::is_sensitive_name(&it.0)).filter_map(|(name, value)| {
                let listed = listed.and_then(|it| it.get(&*name)).map_or(&[][..], |it| it);
                Some((mcpblame_record::text::name(&name), declared_value(value, listed)?))
            });
        Some(Arc::new(values.take(self.config.limits.argument_names).collect()))
    }

    /// Returns the contract if this page is the last of a list whose every page we saw.
    fn take_page(
        &mut self,
        call: &Call,
        reply: &Reply<'_>,
        record: &Record,
    ) -> Option<Arc<Contract>> {
        let is_whole = reply.outcome == Outcome::Ok
            && ![Flag::Oversize, Flag::Truncated]
                .iter()
                .any(|&flag| reply.flags.has(flag) || call.request.flags.has(flag));
        let [tools, next] = pick(reply.result.filter(|_| is_whole), ["tools", "nextCursor"]);
        let changes = self.contracts.changes.peek(&Some(call.session)).copied();
        let lister = digest((call.session, changes, &record.server_version, &record.build));
        let mut pages = match call.request.cursor {
            Some(cursor) => self.contracts.unfinished.pop(&digest((lister, cursor)))?,
            None => Vec::new(),
        };
        pages.push(tools.filter(|tools| tools.kind() == JsonType::Array)?.raw().into());
        if pages.iter().map(|page| page.len()).sum::<usize>() > LIST_BYTES {
            return None;
        }
        // Before 2026-07-28, some servers end a list with an empty cursor.
        if let Some(next) = next.filter(|value| call.request.is_modern || value.raw() != b"\"\"") {
            self.contracts.unfinished.put(digest((lister, digest(next.as_text()))), pages);
            return None;
        }
        let key = digest(&pages);
        let known =
            self.contracts.parsed.peek(&key).and_then(|hash| self.contracts.cache.get(hash));
        let contract = known.or_else(|| self.parse(call, &pages))?;
        self.contracts.parsed.put(key, contract.hash.clone());
        Some(contract)
    }

    fn parse(&mut self, call: &Call, pages: &[Box<[u8]>]) -> Option<Arc<Contract>> {
        let own = call.secrets(&self.config);
        let secrets: Vec<_> = self.config.secrets.iter().chain(&own).map(String::as_str).collect();
        let read = |tool: Json<'_>| {
            let mut tool = serde_json::from_str::<Value>(&String::from_utf8_lossy(tool.raw()))
                .ok()
                .filter(|it| it["name"].is_string())?;
            mask::contract(&mut tool, &secrets);
            Some(tool)
        };
        let tools = pages
            .iter()
            .flat_map(|page| Json::whole(page).elements())
            .map(read)
            .collect::<Option<_>>()?;
        let contract = Contract::new(tools);
        self.tool_words.add(contract.list());
        Some(self.contracts.cache.put(Arc::new(contract)))
    }

    /// Lists vary with the caller, so the build alone is not enough. `None` if the build is a guess.
    fn build_key(&self, call: &Call, record: &Record) -> Option<u64> {
        let is_exact = [VersionSource::Result, VersionSource::Process]
            .iter()
            .any(|it| record.version_source == it.field());
        let version = record.server_version.as_ref().filter(|_| record.build.is_none());
        let capabilities = &self.sessions.get(call.session)?.handshake.client_capabilities;
        (is_exact || record.build.is_some())
            .then(|| digest((&record.build, version, &record.tenant, capabilities)))
    }

    fn adopt(&mut self, call: &Call, contract: &Contract, record: &Record) -> Text {
        if let Some(key) = self.build_key(call, record) {
            let other_seen_at = match self.contracts.by_build.peek(&key) {
                Some(known) if known.hash == contract.hash => known.other_seen_at,
                known => known.map(|known| known.at).filter(|_| self.config.side == Side::Client),
            };
            self.contracts.by_build.put(
                key,
                ListedContract { hash: contract.hash.clone(), at: self.now, other_seen_at },
            );
        }
        let session = self.sessions.get_mut(call.session);
        let client_capabilities =
            session.as_ref().and_then(|it| it.handshake.client_capabilities.clone());
        if let Some(session) = session.filter(|session| session.kind != SessionKind::Derived) {
            session.handshake.contract = Some(contract.hash.clone());
        }
        let about = json!({"name": record.server_name, "version": record.server_version});
        let snapshot = format!(
            r#"{{"serverInfo":{about},"protocolVersion":{},"tools":{}}}"#,
            json!(record.protocol_version),
            contract.list()
        );
        let sighting = Record {
            session_id: record.session_id.clone(),
            tenant: record.tenant.clone(),
            server_name: record.server_name.clone(),
            server_version: record.server_version.clone(),
            build: record.build.clone(),
            contract_hash: Some(contract.hash.clone()),
            contract: Some(snapshot.into()),
            client_capabilities,
            ..self.out.new_record(Event::Contract, call.request.started)
        };
        self.out.write(Masked::new(sighting));
        contract.hash.clone()
    }

    pub(super) fn hash_for(&self, call: &Call, record: &Record) -> Option<Text> {
        self.sessions.get(call.session)?.handshake.contract.clone().or_else(|| {
            let listed = (!self.contracts.by_build.is_empty())
                .then(|| self.contracts.by_build.peek(&self.build_key(call, record)?))??;
            listed
                .other_seen_at
                .is_none_or(|at| self.now.since(at) >= SPLIT_FLEET_WINDOW)
                .then(|| listed.hash.clone())
        })
    }
}
