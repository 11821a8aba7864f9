//! Every kind of finding: its id, which never changes, what it means, and its fix. The gravest first.

use serde::{Serialize, Serializer};

/// How much a kind of finding matters. The first three are breakages, by what they break.
#[derive(Clone, Copy, PartialEq)]
pub enum Gravity {
    Contract,
    Sessions,
    Calls,
    Warning,
    /// Nearly every healthy server has some of these, so they are shown only when asked for.
    Quality,
}

macro_rules! rules {
    ($($name:ident $id:literal $gravity:ident $heuristic:literal $meaning:literal $fix:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum FindingRule {
            $($name,)*
        }

        impl FindingRule {
            pub const ALL: &[Self] = &[$(Self::$name,)*];
            const TABLE: &[(&str, bool, &str, &str, Gravity)] =
                &[$(($id, $heuristic, $meaning, $fix, Gravity::$gravity),)*];
        }
    };
}

rules! {
    CrashAtStart "crash-before-handshake" Sessions false
        "The server's process ended, or never started, before it had answered."
        "Run the command by hand. If it worked before, pin the package and its dependencies to what it was then.";
    InvalidContract "invalid-contract" Contract false
        "A tool's input schema is invalid, so strict clients drop all of the server's tools."
        "Have the server send `type: object` schemas. If its own version is the same, pin its dependencies, such as zod.";
    ClientChanged "client-changed" Sessions false
        "A newer version of a client fails or makes no calls, on a contract that served the older."
        "Go back to the older client, and read its release notes for schemas or protocol versions that it now refuses.";
    ServerLacksCapability "server-lacks-capability" Calls false
        "The server offers nothing, or refused a method as unknown."
        "Have the server declare and implement that capability, or have the client check before it calls.";
    ClientLacksCapability "client-lacks-capability" Calls false
        "The server needs something of the client that the client did not declare."
        "Use a client that declares it, or have the server do without it when it is not declared.";
    ProtocolMismatch "protocol-mismatch" Calls false
        "The server refused the client's protocol version."
        "Update the older side, or let the client fall back to a version that the server lists.";
    WrongAudience "wrong-audience" Calls false
        "The token, or the server's OAuth resource, is for another URL."
        "Request a token for this server: `resource` must be the URL that the client dials, in both OAuth requests.";
    AuthLoop "authorization-loop" Calls false
        "A caller was refused three times in a row or more, with no success between."
        "If signing in again does not help, check the token's scopes, its expiry and its `resource`.";
    SessionLost "session-lost" Calls false
        "The server no longer knew a session."
        "Have the client initialize again on a 404. Behind a balancer, route by `Mcp-Session-Id` or share the sessions.";
    Crash "server-crashed" Sessions false
        "The server's process ended badly after its handshake."
        "Start from its last output, and from the call that was in flight.";
    Dropped "session-dropped" Sessions false
        "The client ended sessions over something that the server sent, though no call failed."
        "Have the server stop sending it, or use releases of the two that agree on the protocol.";
    ProxyFault "proxy-fault" Calls false
        "mcpblame itself could not pass requests on. That says nothing about the server."
        "Give the proxy what its message names: a certificate, more descriptors, or more memory.";
    TransportFault "transport-fault" Calls false
        "Requests got no JSON-RPC reply: an HTTP error, no connection, or a broken stream."
        "Check the path to the server: its URL, the balancer's timeouts, restarts. For a 421, see --host-header.";
    Hang "no-reply" Calls false
        "Replies did not come: clients gave up, or are still waiting."
        "Find what the server waits for: a lock, a prompt, a sign-in, or a service that it calls.";
    BadExit "bad-exit" Warning false
        "The server's process ended with an error, after its client had left and with no call open."
        "Have the server exit with status 0 when its stdin closes. No call suffers from this.";
    StdoutNoise "stdout-noise" Warning false
        "The server wrote something other than JSON-RPC to stdout."
        "Send it to stderr. Some clients drop the connection at the first such line.";
    LateProgress "late-progress" Warning false
        "The server sent progress for a request that already had its reply."
        "Send all progress before the reply. Some clients drop the connection at a token that they no longer know.";
    IgnoredArgument "ignored-argument" Warning true
        "Most calls that differ in one argument get the very same list."
        "Check that the server reads the argument under that name. Until it does, paging or filtering by it does nothing.";
    IdMismatch "id-mismatch" Warning false
        "Replies had an id in another form than the request's, or one that no request had."
        "Have the server return each id exactly as it came. Strict clients wait in vain otherwise.";
    StaleToolList "stale-tool-list" Warning false
        "Calls failed after `list_changed`, and the client had not listed the tools again."
        "Have the client list the tools on `notifications/tools/list_changed`. Until then, reconnect it.";
    BreakingChange "breaking-change" Warning false
        "The tool list changed in a way that breaks callers, and no failed call shows it yet."
        "Check prompts and allowlists for what is gone: a tool that is not found is often just not called.";
    InvalidOutput "output-breaks-schema" Calls false
        "A tool's results break its own output schema. That is the server's fault, whatever the arguments."
        "Report it to the server's owner. Do not retry blindly: the tool may have done its work.";
    DoubleEncoded "double-encoded-argument" Warning false
        "The client sent JSON inside a string, where the schema wants an object or an array."
        "Have the client send the value itself. Until then, the server could parse the string.";
    VagueSchema "vague-schema" Quality false
        "The server refused arguments that its own schema allows."
        "Put the real rules into the schema: `required`, `enum`, `format`, bounds, and a description with an example.";
    Instructions "instructs-the-model" Warning true
        "A description or an error reads like an order to the model."
        "Read the whole text. If it is not there to explain the tool, stop using the server.";
    RootCombinator "top-level-combinator" Quality false
        "An input schema has `oneOf`, `anyOf` or `allOf` at its top, which some clients refuse."
        "Move the choice into a property, or split the tool.";
    ArrayWithoutItems "array-without-items" Quality false
        "An input schema has an array that does not say what it holds. VS Code then refuses every chat."
        "Give the array an `items` schema. Until then, turn that tool off in the client.";
    ReplyOverCap "reply-over-cap" Quality true
        "A reply had more than about 25,000 tokens, where Claude Code and other clients refuse or cut it."
        "Give the tool a limit or pages, and have it return less by default.";
    ToolListGrew "tool-list-grew" Warning false
        "The tool list grew by half or more, and by 2,000 tokens or more. Every session pays for it."
        "Turn off the tools that are never called. `mcpblame report` names them.";
    ErrorAsSuccess "error-looks-like-success" Quality true
        "A result reads like an error, and lacks `isError`."
        "Set `isError: true`, or the agent carries on as if the call had worked.";
    LeakedInternals "leaked-internals" Quality true
        "An error holds a stack trace, SQL, an internal address or a path to source code."
        "Keep that in the server's log, and return one sentence on what to do.";
    WrongChannel "wrong-error-channel" Quality true
        "A tool that ran and failed gave a JSON-RPC error, which the model may never see."
        "Return a result with `isError: true`. JSON-RPC errors are for malformed requests and unknown tools.";
    IdenticalRetries "identical-retries" Quality false
        "A failed call was sent again unchanged, and failed again."
        "Have the error say what to change, or that trying again will not help.";
    DeadEnd "dead-end-error" Quality true
        "An error names no fix, and three times or more the agent did not call the tool again."
        "Have the error say what to do: which argument to change, which tool to call first, or that waiting will help.";
}

impl FindingRule {
    pub fn id(self) -> &'static str {
        Self::TABLE[self as usize].0
    }

    pub fn is_heuristic(self) -> bool {
        Self::TABLE[self as usize].1
    }

    pub fn meaning(self) -> &'static str {
        Self::TABLE[self as usize].2
    }

    pub fn fix(self) -> &'static str {
        Self::TABLE[self as usize].3
    }

    pub fn gravity(self) -> Gravity {
        Self::TABLE[self as usize].4
    }
}

impl Serialize for FindingRule {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(self.id())
    }
}
