//! The words that records are written in. Readers must accept others: later releases add more.

use serde::{Deserialize, Serialize};

use crate::Text;

macro_rules! words {
    ($($name:ident { $($variant:ident = $word:literal,)* })*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum $name {
            $(#[serde(rename = $word)] $variant,)*
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];
            pub const WORDS: &[&str] = &[$($word,)*];

            pub const fn word(self) -> &'static str {
                Self::WORDS[self as usize]
            }

            pub fn parse(word: &str) -> Option<Self> {
                match word {
                    $($word => Some(Self::$variant),)*
                    _ => None,
                }
            }

            /// As a record's field holds it.
            pub const fn field(self) -> Option<Text> {
                Some(Text::new_static(self.word()))
            }
        }
    )*};
}

words! {
    Event {
        Call = "mcp_call",
        SessionStart = "mcp_session_start",
        Session = "mcp_session",
        Contract = "mcp_contract",
        Drift = "mcp_drift",
        Notice = "mcp_notice",
        Exchange = "mcp_exchange",
        Gap = "mcp_gap",
        Pending = "mcp_pending",
        Shape = "mcp_shape",
        Dependencies = "mcp_dependencies",
    }
    Outcome {
        Ok = "ok",
        ProtocolError = "protocol_error",
        ToolError = "tool_error",
        TransportError = "transport_error",
        Unanswered = "unanswered",
        Cancelled = "cancelled",
        Continued = "continued",
        Unobserved = "unobserved",
    }
    SessionOutcome {
        Ok = "ok",
        Error = "error",
        Probe = "probe",
    }
    ErrorClass {
        InvalidArguments = "invalid_arguments",
        UnknownTool = "unknown_tool",
        InvalidOutput = "invalid_output",
        Auth = "auth",
        SessionLost = "session_lost",
        Capability = "capability",
        ProtocolVersion = "protocol_version",
        RateLimited = "rate_limited",
        Timeout = "timeout",
        Transport = "transport",
        Internal = "internal",
        Other = "other",
    }
    Fault {
        Caller = "caller",
        Server = "server",
        Dependency = "dependency",
        Unknown = "unknown",
    }
    VersionSource {
        Result = "result",
        Handshake = "handshake",
        Process = "process",
        Inferred = "inferred",
        Unknown = "unknown",
    }
    Transport {
        Stdio = "stdio",
        Http = "http",
        Sse = "sse",
    }
    Side {
        Client = "client",
        Server = "server",
    }
    SessionKind {
        Process = "process",
        Protocol = "protocol",
        Derived = "derived",
    }
    EndReason {
        ClientClosed = "client_closed",
        ServerClosed = "server_closed",
        ServerExited = "server_exited",
        SpawnFailed = "spawn_failed",
        Deleted = "deleted",
        Dropped = "dropped",
        Lost = "lost",
        Idle = "idle",
        MaxAge = "max_age",
        Evicted = "evicted",
        Shutdown = "shutdown",
        Open = "open",
        Abandoned = "abandoned",
    }
    NoticeKind {
        StdoutNoise = "stdout_noise",
        ClientNoise = "client_noise",
        ServerNoise = "server_noise",
        UnknownMethod = "unknown_method",
        UnmatchedReply = "unmatched_reply",
        LateProgress = "late_progress",
        ListChanged = "list_changed",
        TaskFailed = "task_failed",
        ResponseHeaders = "response_headers",
        HttpError = "http_error",
        StreamClosed = "stream_closed",
        OauthResourceMismatch = "oauth_resource_mismatch",
        Refused = "refused",
        Stopped = "stopped",
        Accepted = "accepted",
        AcceptanceUndone = "acceptance_undone",
    }
    Ecosystem {
        Npm = "npm",
        Pypi = "pypi",
        Oci = "oci",
    }
    TextForm {
        MarkdownTable = "markdown_table",
        DrawnTable = "drawn_table",
        Csv = "csv",
        Markup = "markup",
    }
    GapReason {
        QueueFull = "queue_full",
        ObserverPanic = "observer_panic",
        UnreadableRequest = "unreadable_request",
        SinkBlocked = "sink_blocked",
        WriteFailed = "write_failed",
        TornLine = "torn_line",
        SpoolFull = "spool_full",
    }
    Flag {
        Batch = "batch",
        Bom = "bom",
        ClientLeft = "client_left",
        DuplicateId = "duplicate_id",
        EmptyResult = "empty_result",
        Evicted = "evicted",
        IdMismatch = "id_mismatch",
        IdenticalRetry = "identical_retry",
        Injected = "injected",
        InvalidUtf8 = "invalid_utf8",
        Malformed = "malformed",
        Negotiation = "negotiation",
        OtherRevision = "other_revision",
        Oversize = "oversize",
        PartialOutline = "partial_outline",
        ProxyError = "proxy_error",
        ProxyFault = "proxy_fault",
        Redirected = "redirected",
        Resumed = "resumed",
        Shutdown = "shutdown",
        StringifiedArgument = "stringified_argument",
        SuspectedError = "suspected_error",
        TaskRepeat = "task_repeat",
        TaskResult = "task_result",
        TooDeep = "too_deep",
        TooManyArguments = "too_many_arguments",
        Truncated = "truncated",
        Unchecked = "unchecked",
        UndeclaredArgument = "undeclared_argument",
        Undecodable = "undecodable",
        UnknownMethod = "unknown_method",
        UnlistedTool = "unlisted_tool",
        Unseen = "unseen",
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flags(u64);

impl Flags {
    pub fn add(&mut self, flag: Flag) {
        self.add_if(flag, true);
    }

    pub fn add_if(&mut self, flag: Flag, seen: bool) {
        self.0 |= u64::from(seen) << flag as u32;
    }

    pub fn with(mut self, flag: Flag) -> Self {
        self.add(flag);
        self
    }

    pub fn merge(&mut self, other: Flags) {
        self.0 |= other.0;
    }

    pub fn has(self, flag: Flag) -> bool {
        self.0 & 1 << flag as u32 != 0
    }

    pub fn field(self) -> Option<Vec<Text>> {
        let present = Flag::ALL.iter().filter(|&&flag| self.has(flag));
        (self.0 != 0).then(|| present.filter_map(|flag| flag.field()).collect())
    }
}
