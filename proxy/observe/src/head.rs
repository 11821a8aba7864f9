//! An HTTP head as it travels from the proxy to the observer: for each field, the lengths of
//! its name and its value, and then the two.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mcpblame_record::text;
use percent_encoding::percent_decode;

use crate::Config;
use crate::mask::{self, Known, is_sensitive_name};

pub(crate) const METHOD: &str = ":method";
pub(crate) const TARGET: &str = ":target";
pub(crate) const STATUS: &str = ":status";
/// The number of the upstream connection.
const CONNECTION: &str = ":connection";
/// The `Host` that the client sent, and the one that the upstream got.
pub(crate) const CLIENT_HOST: &str = ":client";
pub(crate) const SENT_HOST: &str = ":sent";
const BUILD_WORDS: [&str; 7] = ["build", "commit", "release", "revision", "sha", "sha1", "version"];

/// Appends a head to a buffer.
pub struct HeadWriter<'a>(&'a mut Vec<u8>);

impl<'a> HeadWriter<'a> {
    pub fn request(out: &'a mut Vec<u8>, method: &str, target: &str, hosts: [&[u8]; 2]) -> Self {
        let mut writer = Self(out);
        writer.header(METHOD, method.as_bytes());
        writer.header(TARGET, target.as_bytes());
        writer.header(CLIENT_HOST, hosts[0]);
        writer.header(SENT_HOST, hosts[1]);
        writer
    }

    pub fn response(out: &'a mut Vec<u8>, status: &[u8]) -> Self {
        let mut writer = Self(out);
        writer.header(STATUS, status);
        writer
    }

    pub fn connection(&mut self, number: u64) {
        self.header(CONNECTION, &number.to_le_bytes());
    }

    #[inline]
    pub fn header(&mut self, name: &str, value: &[u8]) {
        let lengths = (name.len() as u64) << 32 | value.len() as u64;
        self.0.extend_from_slice(&lengths.to_le_bytes());
        self.0.extend(name.bytes().map(|byte| byte.to_ascii_lowercase()));
        self.0.extend_from_slice(value);
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Head<'a>(pub(crate) &'a [u8]);

impl<'a> Head<'a> {
    pub(crate) fn lines(self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        self.fields().map(|(name, value)| (name, value.trim_ascii()))
    }

    fn fields(self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let (lengths, after) = rest.split_first_chunk()?;
            let lengths = u64::from_le_bytes(*lengths);
            let (name, after) = after.split_at_checked((lengths >> 32) as usize)?;
            let (value, after) = after.split_at_checked(lengths as u32 as usize)?;
            rest = after;
            Some((name, value))
        })
    }

    /// The first value of each name. An empty one is as good as absent.
    #[inline(always)]
    pub(crate) fn pick<const N: usize>(self, names: [&str; N]) -> [Option<Cow<'a, str>>; N] {
        let mut found = [const { None }; N];
        // A bit for each length, so that most fields are passed over at once.
        let lengths = names.iter().fold(0_u64, |bits, name| bits | 1 << (name.len() % 64));
        for (name, value) in self.fields().filter(|(name, _)| lengths >> (name.len() % 64) & 1 == 1)
        {
            for (wanted, slot) in names.iter().zip(&mut found) {
                if wanted.as_bytes() == name && slot.is_none() {
                    *slot = Some(value.trim_ascii()).filter(|it| !it.is_empty()).map(text::lossy);
                }
            }
        }
        found
    }

    pub(crate) fn connection(self) -> Option<u64> {
        let (_, number) = self.fields().take(2).find(|it| it.0 == CONNECTION.as_bytes())?;
        number.try_into().ok().map(u64::from_le_bytes)
    }

    /// All of them, for a header that may be split over several lines.
    pub(crate) fn joined(self, name: &str) -> String {
        let values = self.lines().filter(|line| line.0 == name.as_bytes());
        values.map(|(_, value)| String::from_utf8_lossy(value)).collect::<Vec<_>>().join(",")
    }

    pub(crate) fn query(self) -> Vec<(String, String)> {
        let [target] = self.pick([TARGET]);
        let query =
            target.as_deref().and_then(|it| it.split_once('?')).map_or("", |(_, query)| query);
        let decoded = |part: &str| percent_decode(part.as_bytes()).decode_utf8_lossy().into_owned();
        let pairs = query.split('&').filter(|pair| !pair.is_empty());
        pairs
            .map(|pair| pair.split_once('=').unwrap_or(("", pair)))
            .map(|(k, v)| (decoded(k), decoded(v)))
            .collect()
    }

    pub(crate) fn credential(self) -> Option<Cow<'a, str>> {
        let [authorization] = self.pick(["authorization"]);
        authorization.or_else(|| api_key(self, true).map(Cow::from))
    }

    /// The parts of a request, or of a response, that a server may repeat and we must not store.
    pub(crate) fn secrets(self, config: &Config) -> Vec<String> {
        let mut secrets: Vec<_> = self.query().into_iter().map(|(_, value)| value).collect();
        for (name, value) in self.lines() {
            let (name, value) = (String::from_utf8_lossy(name), String::from_utf8_lossy(value));
            let is_configured = [&config.tenant_header, &config.run_id_header]
                .iter()
                .any(|it| it.as_deref() == Some(&*name));
            if name.ends_with("cookie") {
                // In `Set-Cookie`, attributes follow the one pair.
                let pairs = value.split(';').take(if name == "cookie" { usize::MAX } else { 1 });
                let values = pairs.map(|pair| pair.split_once('=').map_or(pair, |(_, pair)| pair));
                secrets.extend(values.map(str::to_owned));
            } else if name == "last-event-id" || (is_sensitive_name(&name) && !is_configured) {
                // Without the scheme, which is an ordinary word.
                let credential = value.split_once(' ').map_or(&*value, |(_, rest)| rest);
                // Some services take an API key as the user name.
                secrets.extend(basic(&value).into_iter().flat_map(<[_; 2]>::from));
                secrets.push(credential.to_owned());
            }
        }
        secrets.retain(|secret| secret.len() >= mask::MIN_SECRET_BYTES);
        secrets
    }

    /// A response's headers, a line each, with whatever may be private taken out.
    pub(crate) fn masked(self, known: &Known<'_>, keep_values: bool) -> String {
        let headers = self.lines().filter(|(name, _)| !name.starts_with(b":"));
        let lines = headers.map(|(name, value)| {
            let (name, value) = (String::from_utf8_lossy(name), String::from_utf8_lossy(value));
            let is_hidden = is_sensitive_name(&name) || name.starts_with("mcp-param");
            let value = if is_hidden || !keep_values || !known.is_searchable() {
                mask::SECRET.to_owned()
            } else if name.split(['-', '_']).any(|word| BUILD_WORDS.contains(&word)) {
                mask::build_name(&value, known)
            } else if name.ends_with("location") {
                mask::head(value.split(['?', '#']).next().unwrap_or_default(), 256, known)
            } else {
                mask::head(&value, 256, known)
            };
            format!("{name}: {value}")
        });
        lines.collect::<Vec<_>>().join("\n")
    }
}

/// A credential outside `Authorization`. Cookies and session ids change too often to be one.
pub(crate) fn api_key(head: Head<'_>, has_query: bool) -> Option<String> {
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

pub(crate) fn basic(credential: &str) -> Option<(String, String)> {
    let (scheme, encoded) = credential.split_once(' ')?;
    let decoded =
        STANDARD.decode(encoded.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    let (user, password) = std::str::from_utf8(&decoded).ok()?.split_once(':')?;
    Some((user.to_owned(), password.to_owned()))
}
