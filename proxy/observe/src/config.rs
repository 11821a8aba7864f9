//! What the operator says about one server, and how much the observer may hold.

use std::time::Duration;

use mcpblame_record::{Labels, Side, Text};

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub server: Text,
    pub side: Side,
    /// Starts every id. No other observer, anywhere, may have the same.
    pub nonce: Text,
    pub instance: Option<Text>,
    pub labels: Option<Labels>,
    pub run_id: Option<Text>,
    pub build: Option<Text>,
    pub launched: Option<Text>,
    pub pinned_to: Option<Text>,
    pub folder_hash: Option<Text>,
    pub tenant: Option<Text>,
    /// Header names, in lower case.
    pub run_id_header: Option<String>,
    pub build_header: Option<String>,
    pub tenant_header: Option<String>,
    /// Keys the hash that stands for a caller's identity.
    pub hash_key: Vec<u8>,
    /// Values from the command line and the environment that no stored text may repeat.
    pub secrets: Vec<String>,
    pub capture: Capture,
    /// Whether calls get `arg_values`.
    pub records_values: bool,
    /// Whether error text, stderr, stdout noise and the names of results' fields are stored at all.
    pub keep_text: bool,
    /// The traffic is played back from a log that did not have all of the calls' arguments.
    pub lacks_arguments: bool,
    /// A client that gives up after this long has timed out, which is a failure.
    pub timeout_after: Duration,
    pub session_idle: Duration,
    /// For derived sessions, which steady traffic would otherwise keep open for good.
    pub session_max_age: Duration,
    /// The traffic is a drill's, and every record says so.
    pub is_injected: bool,
    pub limits: Limits,
}

impl Config {
    pub fn new(server: impl Into<Text>, nonce: impl Into<Text>) -> Self {
        Self {
            server: server.into(),
            side: Side::Client,
            nonce: nonce.into(),
            instance: None,
            labels: None,
            run_id: None,
            build: None,
            launched: None,
            pinned_to: None,
            folder_hash: None,
            tenant: None,
            run_id_header: None,
            build_header: None,
            tenant_header: None,
            hash_key: Vec::new(),
            secrets: Vec::new(),
            capture: Capture::None,
            records_values: false,
            keep_text: true,
            lacks_arguments: false,
            timeout_after: Duration::from_secs(30),
            session_idle: Duration::from_secs(30 * 60),
            session_max_age: Duration::from_secs(60 * 60),
            is_injected: false,
            limits: Limits::default(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Capture {
    None,
    /// Failures, and one success for each tool and build to compare them with.
    Errors,
    All,
}

/// Past any of these, traffic still passes and a record says what was not seen.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    /// Of a longer message only the skeleton is read.
    pub message_bytes: usize,
    /// All unfinished messages and pending requests together.
    pub buffered_bytes: usize,
    /// What one compressed message may expand to.
    pub decompressed_bytes: usize,
    pub depth: usize,
    pub pending_calls: usize,
    pub sessions: usize,
    pub argument_names: usize,
    /// Each half of an `mcp_exchange`.
    pub capture_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            message_bytes: 64 << 20,
            buffered_bytes: 256 << 20,
            decompressed_bytes: 256 << 20,
            depth: 256,
            pending_calls: 100_000,
            sessions: 10_000,
            argument_names: 256,
            capture_bytes: 1 << 20,
        }
    }
}
