//! Shrinks JSON of any size, as it streams by, to the parts that a record needs.
//!
//! The TypeScript SDK writes `id` after the result, so a prefix would not do. Kept are objects
//! down to a server's stamp, with short strings. Arrays and deeper objects are left empty.

use mcpblame_record::json::closing_quote;

/// `result._meta.serverInfo` is the fourth level.
const MAX_DEPTH: usize = 4;
const TOKEN_BYTES: usize = 256;
/// For each member of `params` or `result`, so that a huge one does not crowd out the next.
const MEMBER_BYTES: usize = 32 << 10;
const TOTAL_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Skeleton {
    kept: Vec<u8>,
    depth: usize,
    /// 1 in a batch, whose array does not count as a level.
    base: usize,
    /// Nothing is kept until the container at this depth closes.
    muted_at: Option<usize>,
    quote: Option<u8>,
    escaped: bool,
    token_bytes: usize,
    member_start: usize,
}

impl Skeleton {
    pub(super) fn bytes(&self) -> &[u8] {
        &self.kept
    }

    pub(super) fn push(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            if let Some(quote) = self.quote
                && !self.escaped
                && (self.muted_at.is_some() || self.token_bytes >= TOKEN_BYTES)
            {
                let Some(skipped) = closing_quote(bytes, quote) else {
                    self.escaped =
                        bytes.iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1;
                    return;
                };
                bytes = &bytes[skipped..];
            }
            match self.quote {
                Some(quote) => self.in_string(bytes[0], quote),
                None => self.outside_string(bytes[0]),
            }
            bytes = &bytes[1..];
        }
    }

    fn in_string(&mut self, byte: u8, quote: u8) {
        if self.escaped {
            self.escaped = false;
            // Both bytes or neither: a lone backslash would swallow the closing quote.
            if self.token_bytes < TOKEN_BYTES {
                self.token_bytes += 2;
                self.keep(&[b'\\', byte]);
            }
        } else if byte == b'\\' {
            self.escaped = true;
        } else if byte == quote {
            self.quote = None;
            self.keep(&[byte]);
        } else {
            self.keep_token(byte);
        }
    }

    fn outside_string(&mut self, byte: u8) {
        match byte {
            b'"' | b'\'' => {
                self.quote = Some(byte);
                self.keep(&[byte]);
            }
            b'{' | b'[' => self.open(byte),
            b'}' | b']' => {
                self.muted_at.take_if(|depth| *depth == self.depth);
                self.depth = self.depth.saturating_sub(1);
                self.keep(&[byte]);
            }
            b',' => self.next_member(),
            b':' => self.keep(b":"),
            _ if byte.is_ascii_whitespace() => return,
            _ => return self.keep_token(byte),
        }
        self.token_bytes = 0;
    }

    fn open(&mut self, byte: u8) {
        self.keep(&[byte]);
        self.depth += 1;
        if self.depth == 1 {
            self.base = usize::from(byte == b'[');
        } else if byte == b'[' || self.depth - self.base > MAX_DEPTH {
            self.muted_at.get_or_insert(self.depth);
        }
    }

    fn next_member(&mut self) {
        let full = match self.depth.saturating_sub(self.base) {
            0 | 1 => false,
            2 => {
                self.member_start = self.kept.len();
                self.kept.len() > TOTAL_BYTES / 2
            }
            _ => self.kept.len() - self.member_start > MEMBER_BYTES,
        };
        if full {
            self.muted_at.get_or_insert(self.depth);
        }
        self.keep(b",");
    }

    fn keep_token(&mut self, byte: u8) {
        if self.token_bytes < TOKEN_BYTES {
            self.token_bytes += 1;
            self.keep(&[byte]);
        }
    }

    fn keep(&mut self, bytes: &[u8]) {
        if self.muted_at.is_none() && self.kept.len() < TOTAL_BYTES {
            self.kept.extend_from_slice(bytes);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn skeleton_of(text: &str) -> serde_json::Value {
        let mut skeleton = Skeleton::default();
        skeleton.push(text.as_bytes());
        assert!(skeleton.bytes().len() < 2 * MEMBER_BYTES);
        serde_json::from_slice(skeleton.bytes()).unwrap()
    }

    #[test]
    fn what_follows_a_huge_value_is_kept() {
        let keys: Vec<_> = (0..100_000).map(|n| format!(r#""k{n}":{{"a":"\"]"}}"#)).collect();
        let text = format!(
            r#"{{"result":{{"content":[{{"text":"x"}}],"blob":"{}","data":{{{}}},
                "_meta":{{"info":{{"version":"2"}}}},"isError":true}},"id":9}}"#,
            r#"ab\""#.repeat(100_000),
            keys.join(","),
        );
        let skeleton = skeleton_of(&text);
        assert_eq!(skeleton["id"], 9);
        assert_eq!(skeleton["result"]["isError"], true);
        assert_eq!(skeleton["result"]["_meta"]["info"]["version"], "2");
        assert_eq!(skeleton["result"]["content"], serde_json::json!([]));
        assert_eq!(skeleton_of(&format!("[{text}]"))[0]["result"]["_meta"]["info"]["version"], "2");
    }
}
