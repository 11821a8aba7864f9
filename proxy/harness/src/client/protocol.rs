//! Finds out which era a server speaks, and asks it for every page of every list.

use std::collections::HashSet;
use std::time::Duration;

use serde_json::{Map, Value, json};
use tokio::time::timeout;

use super::connection::Connection;
use super::error::RequestError;
use super::{Answer, ClientError, Era, Options, Target};
use crate::child::GRACE;

const MODERN: &str = "2026-07-28";
const LEGACY: &str = "2025-11-25";
const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
const METHOD_NOT_FOUND: i64 = -32601;
const VERSION_UNSUPPORTED: i64 = -32022;
/// Some legacy stdio servers say nothing to a method that they do not know.
const PROBE_TIME: Duration = Duration::from_secs(3);
const MAX_PAGES: usize = 10_000;
/// Behind a balancer, the pages of one list may come from different builds.
const TRIES_FOR_ONE_BUILD: usize = 20;

/// Each list's member, its method, and the capability that offers it.
const LISTS: [[&str; 3]; 4] = [
    ["tools", "tools/list", "tools"],
    ["prompts", "prompts/list", "prompts"],
    ["resources", "resources/list", "resources"],
    ["resourceTemplates", "resources/templates/list", "resources"],
];

/// Use it inside a runtime, and close it: that is what ends a child.
pub struct Session<'a> {
    connection: Connection,
    target: &'a Target,
    options: &'a Options,
    is_modern: bool,
    last_id: u64,
    /// A result came for a request that we had given up on.
    saw_late_result: bool,
}

impl<'a> Session<'a> {
    /// With a snapshot's parts, each list whole and in the server's order.
    pub async fn open(
        target: &'a Target,
        options: &'a Options,
    ) -> Result<(Self, Value), ClientError> {
        Self::open_with(target, options, &LISTS).await
    }

    /// Agents' clients work on though another list fails.
    pub(crate) async fn open_for_tools(
        target: &'a Target,
        options: &'a Options,
    ) -> Result<(Self, Value), ClientError> {
        Self::open_with(target, options, &LISTS[..1]).await
    }

    async fn open_with(
        target: &'a Target,
        options: &'a Options,
        lists: &[[&str; 3]],
    ) -> Result<(Self, Value), ClientError> {
        let (connection, is_modern, saw_late_result) = (Connection::open(target)?, false, false);
        let mut session =
            Self { connection, target, options, is_modern, last_id: 0, saw_late_result };
        match session.read_contract(lists).await {
            Ok(contract) => Ok((session, contract)),
            Err(cause) => Err(match session.connection.close(GRACE).await.trim() {
                "" => cause,
                stderr => format!("{cause}. Its stderr ended with:\n{stderr}"),
            }),
        }
    }

    async fn read_contract(&mut self, lists: &[[&str; 3]]) -> Result<Value, ClientError> {
        let greeting = self.handshake().await?;
        let mut contract = json!({
            "serverInfo": if self.is_modern { &greeting["_meta"][SERVER_INFO] } else { &greeting["serverInfo"] },
            "protocolVersion": if self.is_modern { MODERN.into() } else { greeting["protocolVersion"].clone() },
            "capabilities": greeting["capabilities"],
            "instructions": greeting["instructions"],
        });
        for &[member, method, capability] in lists {
            let is_offered = !greeting["capabilities"][capability].is_null();
            let build = contract["serverInfo"].clone();
            contract[member] = match is_offered || member == "tools" {
                false => json!([]),
                true => match self.list(member, method, &build).await {
                    Ok(items) => items.into(),
                    // Servers offer resources and have no templates, or have tools and forget to say so.
                    Err(RequestError::Refused { code: METHOD_NOT_FOUND, .. })
                        if !(is_offered && member == "tools") =>
                    {
                        json!([])
                    }
                    Err(error) => return Err(error.during(method)),
                },
            };
        }
        Ok(contract)
    }

    /// `tool` is its definition. The call is sent once, whatever comes of it.
    pub async fn call(&mut self, tool: &Value, arguments: Value) -> Result<Answer, ClientError> {
        if let Connection::Http(http) = &mut self.connection
            && self.is_modern
        {
            http.mirrors = super::param_headers::for_call(tool, &arguments);
        }
        let params = json!({"name": tool["name"], "arguments": arguments});
        match self.request("tools/call", params, self.options.timeout).await {
            Ok(result) => Ok(Answer::Result(result)),
            Err(RequestError::Refused { code, message }) => Ok(Answer::Error { code, message }),
            Err(error) => Err(error.during("tools/call")),
        }
    }

    pub async fn tools(&mut self) -> Result<Vec<Value>, ClientError> {
        self.list("tools", "tools/list", &Value::Null).await.map_err(|it| it.during("tools/list"))
    }

    /// Whether the transport is HTTP+SSE.
    pub fn is_sse(&self) -> bool {
        matches!(&self.connection, Connection::Http(http) if http.is_sse)
    }

    pub async fn close(self) {
        self.close_within(GRACE).await;
    }

    /// `grace` is how long a child may take to end by itself. Returns the end of its stderr.
    pub(crate) async fn close_within(self, grace: Duration) -> String {
        self.connection.close(grace).await
    }

    async fn restart(&mut self) -> Result<(), ClientError> {
        if let Target::Command(_) = self.target {
            std::mem::replace(&mut self.connection, Connection::open(self.target)?)
                .close(GRACE)
                .await;
        }
        Ok(())
    }

    async fn handshake(&mut self) -> Result<Value, ClientError> {
        let (era, time_limit) = (self.options.era, self.options.timeout);
        if era == Era::Auto {
            let is_child = matches!(self.connection, Connection::Child(..));
            match self
                .discover(if is_child { time_limit.min(PROBE_TIME) } else { time_limit })
                .await
            {
                Ok(greeting) => return Ok(greeting),
                Err(error @ RequestError::Fatal(_)) => return Err(error.during("server/discover")),
                Err(error @ RequestError::Silence(_)) if !is_child => {
                    return Err(error.during("server/discover"));
                }
                Err(RequestError::Ended(_)) => self.restart().await?,
                Err(_) => {}
            }
        }
        if era != Era::Modern {
            match self.initialize().await {
                // It was only slow to start, and a process keeps to the era that it began in.
                _ if self.saw_late_result => self.restart().await?,
                Err(RequestError::Refused {
                    code: VERSION_UNSUPPORTED | METHOD_NOT_FOUND, ..
                }) if era == Era::PreferLegacy => self.restart().await?,
                greeting => return greeting.map_err(|error| error.during("initialize")),
            }
        }
        match self.discover(time_limit).await {
            Err(RequestError::Refused { .. }) if era == Era::Auto => {
                self.initialize().await.map_err(|error| error.during("initialize"))
            }
            greeting => greeting.map_err(|error| error.during("server/discover")),
        }
    }

    async fn discover(&mut self, time_limit: Duration) -> Result<Value, RequestError> {
        self.is_modern = true;
        let greeting = self.request("server/discover", json!({}), time_limit).await?;
        match greeting["supportedVersions"]
            .as_array()
            .is_some_and(|all| all.contains(&MODERN.into()))
        {
            true => Ok(greeting),
            false => Err(RequestError::Refused {
                code: VERSION_UNSUPPORTED,
                message: format!("it does not offer {MODERN}"),
            }),
        }
    }

    async fn initialize(&mut self) -> Result<Value, RequestError> {
        self.is_modern = false;
        let time_limit = self.options.timeout;
        let hello = json!({"protocolVersion": LEGACY, "capabilities": self.capabilities(), "clientInfo": client_info()});
        let mut greeting = self.request("initialize", hello.clone(), time_limit).await;
        if let (
            Err(RequestError::Status(400 | 404 | 405) | RequestError::Refused { .. }),
            Connection::Http(http),
        ) = (&greeting, &mut self.connection)
        {
            match timeout(time_limit, http.switch_to_sse()).await {
                Ok(Ok(())) => greeting = self.request("initialize", hello, time_limit).await,
                Ok(Err(fatal @ RequestError::Fatal(_))) => return Err(fatal),
                _ => {}
            }
        }
        let greeting = greeting?;
        let version = greeting["protocolVersion"].as_str();
        let version = version.ok_or_else(|| {
            RequestError::Fatal("the reply to initialize has no protocolVersion".into())
        })?;
        if let Connection::Http(http) = &mut self.connection {
            http.agree_on(version);
        }
        let done = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
        timeout(time_limit, self.connection.send(&done))
            .await
            .unwrap_or(Err(RequestError::Silence(time_limit)))?;
        Ok(greeting)
    }

    fn capabilities(&self) -> Value {
        self.options
            .capabilities
            .iter()
            .map(|name| (name.clone(), json!({})))
            .collect::<Map<_, _>>()
            .into()
    }

    async fn list(
        &mut self,
        member: &str,
        method: &str,
        build: &Value,
    ) -> Result<Vec<Value>, RequestError> {
        let (mut items, mut cursors, mut params) = (Vec::new(), HashSet::new(), json!({}));
        loop {
            let mut page = self.page(method, params, build).await?;
            match page.get_mut(member).map(Value::take) {
                Some(Value::Array(more)) => items.extend(more),
                // Go writes an empty list so.
                Some(Value::Null) if member != "tools" => {}
                _ => {
                    return Err(RequestError::Fatal(format!(
                        "the reply to {method} has no `{member}` list"
                    )));
                }
            }
            // From 2026-07-28 on, an empty string is a cursor like any other.
            let cursor = &page["nextCursor"];
            if cursor.is_null() || (cursor == "" && !self.is_modern) {
                return Ok(items);
            }
            if !cursors.insert(cursor.to_string()) {
                return Err(RequestError::Fatal(format!(
                    "the pages of {method} never end: the cursor came round again after {} of them",
                    cursors.len()
                )));
            }
            if cursors.len() > MAX_PAGES {
                return Err(RequestError::Fatal(format!(
                    "the pages of {method} never end: there are over {MAX_PAGES}"
                )));
            }
            params = json!({"cursor": cursor});
        }
    }

    async fn page(
        &mut self,
        method: &str,
        params: Value,
        build: &Value,
    ) -> Result<Value, RequestError> {
        for _ in 0..TRIES_FOR_ONE_BUILD {
            let page = self.request(method, params.clone(), self.options.timeout).await?;
            let stamp = &page["_meta"][SERVER_INFO];
            if !self.is_modern
                || stamp.is_null()
                || build.is_null()
                || stamp["version"] == build["version"]
            {
                return Ok(page);
            }
        }
        Err(RequestError::Fatal(format!(
            "{method} keeps being answered by another build than version {}",
            build["version"]
        )))
    }

    async fn request(
        &mut self,
        method: &str,
        mut params: Value,
        time_limit: Duration,
    ) -> Result<Value, RequestError> {
        self.last_id += 1;
        if self.is_modern {
            params["_meta"] = json!({
                "io.modelcontextprotocol/protocolVersion": MODERN,
                "io.modelcontextprotocol/clientCapabilities": self.capabilities(),
                "io.modelcontextprotocol/clientInfo": client_info(),
            });
        }
        let request =
            json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params});
        let exchange = async {
            self.connection.send(&request).await?;
            self.reply().await
        };
        timeout(time_limit, exchange).await.unwrap_or(Err(RequestError::Silence(time_limit)))
    }

    async fn reply(&mut self) -> Result<Value, RequestError> {
        loop {
            let mut message = self.connection.receive().await?;
            let id = message["id"].as_f64().or_else(|| message["id"].as_str()?.parse().ok());
            let is_ours = id == Some(self.last_id as f64);
            if let Some(method) = message["method"].as_str() {
                if !message["id"].is_null() {
                    self.connection.send(&answer(method, &message["id"])).await?;
                }
            } else if message["error"].is_object() && (is_ours || message["id"].is_null()) {
                return Err(RequestError::from_jsonrpc(&message["error"]));
            } else if message["result"].is_object() && is_ours {
                return Ok(message["result"].take());
            } else {
                self.saw_late_result |= message["result"]["supportedVersions"].is_array();
            }
        }
    }
}

fn client_info() -> Value {
    json!({"name": "mcpblame", "version": env!("CARGO_PKG_VERSION")})
}

fn answer(method: &str, id: &Value) -> Value {
    match method {
        "ping" => json!({"jsonrpc": "2.0", "id": id, "result": {}}),
        "roots/list" => json!({"jsonrpc": "2.0", "id": id, "result": {"roots": []}}),
        _ => {
            json!({"jsonrpc": "2.0", "id": id, "error": {"code": METHOD_NOT_FOUND, "message": "Method not found"}})
        }
    }
}
