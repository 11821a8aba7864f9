//! A way to a server: messages go out, and messages come back.

use std::time::Duration;

use serde_json::Value;

use super::child::Child;
use super::web::Web;
use super::{ClientError, Target};

/// Of one message from the server.
pub(super) const MESSAGE_BYTES: usize = 64 << 20;

#[derive(Debug)]
pub(super) enum Fault {
    /// A JSON-RPC error.
    Refused {
        code: i64,
        message: String,
    },
    /// An HTTP error that held none.
    Status(u16),
    /// The process or the stream ended.
    Ended(String),
    Silence(Duration),
    /// Trying another era or transport would not help.
    Fatal(String),
}

impl Fault {
    pub(super) fn of_error(error: &Value) -> Self {
        let message = error["message"].as_str().map_or_else(|| error.to_string(), String::from);
        Self::Refused { code: error["code"].as_i64().unwrap_or_default(), message }
    }

    pub(super) fn during(self, method: &str) -> ClientError {
        ClientError(match self {
            Self::Refused { code, message } => {
                format!("the server refused {method} with error {code}: {message}")
            }
            Self::Status(status) => {
                format!("the server answered {method} with HTTP {status}, and no MCP reply")
            }
            Self::Ended(how) => format!("{how} before it answered {method}"),
            Self::Silence(waited) => {
                format!("the server did not answer {method} within {waited:?} (--timeout)")
            }
            Self::Fatal(cause) => cause,
        })
    }
}

/// Messages are objects, and a batch holds several.
pub(super) fn messages(bytes: &[u8]) -> Option<Vec<Value>> {
    let text = String::from_utf8_lossy(bytes);
    match serde_json::from_str(text.trim_start_matches('\u{feff}')).ok()? {
        Value::Array(batch) => Some(batch),
        single => Some(vec![single]),
    }
}

pub(super) enum Link {
    Child(Child),
    Web(Box<Web>),
}

impl Link {
    pub(super) fn open(target: &Target) -> Result<Self, ClientError> {
        Ok(match target {
            Target::Command(command) => Self::Child(Child::start(command)?),
            Target::Url(url, headers) => {
                Self::Web(Box::new(Web::new(url.clone(), headers.clone())))
            }
        })
    }

    pub(super) async fn send(&mut self, message: &Value) -> Result<(), Fault> {
        match self {
            Self::Child(child) => {
                child.send(message);
                Ok(())
            }
            Self::Web(web) => web.send(message).await,
        }
    }

    pub(super) async fn receive(&mut self) -> Result<Value, Fault> {
        match self {
            Self::Child(child) => child.receive().await,
            Self::Web(web) => web.receive().await,
        }
    }

    /// Returns the end of a child's stderr.
    pub(super) async fn close(self) -> String {
        match self {
            Self::Child(child) => child.end().await,
            Self::Web(web) => {
                web.close().await;
                String::new()
            }
        }
    }
}
