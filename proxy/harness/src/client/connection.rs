//! A way to a server: messages go out, and messages come back.

use std::collections::VecDeque;
use std::time::Duration;

use serde_json::Value;

use super::error::RequestError;
use super::http::HttpConnection;
use super::{ClientError, Target, messages};
use crate::child::{Child, ChildEvent};

pub(super) enum Connection {
    /// With the messages that have been read and not yet taken.
    Child(Child, VecDeque<Value>),
    Http(Box<HttpConnection>),
}

impl Connection {
    pub(super) fn open(target: &Target) -> Result<Self, ClientError> {
        Ok(match target {
            Target::Command(program) => Self::Child(Child::start(program)?, VecDeque::new()),
            Target::Url(url, headers) => {
                Self::Http(Box::new(HttpConnection::new(url, headers.clone())?))
            }
        })
    }

    pub(super) async fn send(&mut self, message: &Value) -> Result<(), RequestError> {
        match self {
            Self::Child(child, _) => {
                child.send(message.to_string().into()).await;
                Ok(())
            }
            Self::Http(http) => http.send(message).await,
        }
    }

    pub(super) async fn receive(&mut self) -> Result<Value, RequestError> {
        match self {
            Self::Child(child, inbox) => loop {
                if let Some(message) = inbox.pop_front() {
                    return Ok(message);
                }
                match child.receive().await {
                    // Noise is skipped.
                    ChildEvent::Line(line) => inbox.extend(messages(&line).into_iter().flatten()),
                    ChildEvent::Oversize(cause) => return Err(RequestError::Fatal(cause)),
                    ChildEvent::Ended(Some(status)) => {
                        return Err(RequestError::Ended(format!("the server ended ({status})")));
                    }
                    ChildEvent::Ended(None) => {
                        return Err(RequestError::Ended("the server closed its stdout".into()));
                    }
                }
            },
            Self::Http(http) => http.receive().await,
        }
    }

    /// Returns the end of a child's stderr.
    pub(super) async fn close(self, grace: Duration) -> String {
        match self {
            Self::Child(child, _) => child.end(grace).await,
            Self::Http(http) => {
                http.close().await;
                String::new()
            }
        }
    }
}
