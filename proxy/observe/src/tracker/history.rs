//! What clients have sent lately. An error or a log line may repeat it long after its call has ended.

use std::collections::VecDeque;
use std::time::Duration;

use mcpblame_record::Moment;
use mcpblame_record::json::{Json, JsonType};

use super::caller::SessionId;
use crate::mask::Known;

const MAX_MESSAGES: usize = 1024;
const MAX_BYTES: usize = 2 << 20;
/// A larger message is kept with the start of each string, and the first few are also kept whole.
const ABRIDGED_BYTES: usize = 16 << 10;
const STRING_BYTES: usize = 256;
const WHOLE_MESSAGES: usize = 16;
const WHOLE_BYTES: usize = 1 << 20;
/// Of its own session, for each error.
const SEARCHED_MESSAGES: usize = 64;

struct Sent {
    session: SessionId,
    /// When, if it is a client's answer to the server's question.
    answered: Option<Duration>,
    short: Box<[u8]>,
    whole: Option<Box<[u8]>>,
}

impl Sent {
    fn fullest(&self) -> &[u8] {
        self.whole.as_ref().unwrap_or(&self.short)
    }
}

/// The newest first.
#[derive(Default)]
pub(super) struct History {
    messages: VecDeque<Sent>,
    bytes: usize,
}

impl History {
    pub(super) fn add_request(&mut self, session: SessionId, raw: Box<[u8]>) {
        self.add(session, None, raw);
    }

    /// What a person typed into a form, what a model wrote, or the client's folders.
    pub(super) fn add_answer(&mut self, session: SessionId, result: Json<'_>, now: Moment) {
        let content = result.get("content").unwrap_or(result);
        let is_block = content.get("type").is_some_and(|it| it.raw() == b"\"text\"");
        let answer = content.get("text").filter(|_| is_block).unwrap_or(content);
        let as_request = [br#"{"params":{"answer":"#, answer.raw(), b"}}"].concat();
        self.add(session, Some(now.steady), as_request.into());
    }

    fn add(&mut self, session: SessionId, answered: Option<Duration>, raw: Box<[u8]>) {
        let (short, whole) =
            if raw.len() > ABRIDGED_BYTES { (abridge(&raw), Some(raw)) } else { (raw, None) };
        self.bytes += short.len();
        self.messages.push_front(Sent { session, answered, short, whole });
        while self.messages.len() > MAX_MESSAGES || self.bytes > MAX_BYTES {
            self.bytes -= self.messages.pop_back().map_or(0, |it| it.short.len());
        }
        let mut bytes = 0;
        for (age, sent) in self.messages.iter_mut().enumerate().take(WHOLE_MESSAGES + 1) {
            bytes += sent.whole.as_ref().map_or(0, |it| it.len());
            sent.whole.take_if(|_| age == WHOLE_MESSAGES || (age > 0 && bytes > WHOLE_BYTES));
        }
    }

    /// For text that belongs to no one call.
    pub(super) fn add_all_to<'a>(&'a self, known: &mut Known<'a>) {
        known.requests.extend(self.messages.iter().take(WHOLE_MESSAGES).map(Sent::fullest));
        known.earlier.extend(self.messages.iter().skip(WHOLE_MESSAGES).map(|it| &*it.short));
    }

    /// For the error of a call. Answers that came while it ran are as good as its own arguments.
    pub(super) fn add_session_to<'a>(
        &'a self,
        known: &mut Known<'a>,
        session: SessionId,
        started: Moment,
    ) {
        for sent in self.messages.iter().filter(|it| it.session == session).take(SEARCHED_MESSAGES)
        {
            match sent.answered >= Some(started.steady) {
                true => known.requests.push(sent.fullest()),
                false => known.earlier.push(&sent.short),
            }
        }
    }
}

/// Its end may be missing, which the scanner allows.
fn abridge(raw: &[u8]) -> Box<[u8]> {
    let (mut short, mut copied) = (Vec::new(), 0);
    for (token, _) in Json::whole(raw).tokens() {
        let start = token.raw().as_ptr().addr() - raw.as_ptr().addr();
        if short.len() + start - copied > ABRIDGED_BYTES {
            break;
        }
        if token.kind() == JsonType::String && token.raw().len() > STRING_BYTES {
            let opening = Json::whole(&token.raw()[..STRING_BYTES]).as_str().unwrap_or_default();
            short.extend_from_slice(&raw[copied..start]);
            short.extend(serde_json::Value::from(opening).to_string().bytes());
            copied = start + token.raw().len();
        }
    }
    short.extend(raw[copied..].iter().take(ABRIDGED_BYTES.saturating_sub(short.len())));
    short.into()
}
