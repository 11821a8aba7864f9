//! Parsers for the values of settings. Each error says what is allowed.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use hyper::header::HeaderName;
use mcpblame_record::Timestamp;

pub(crate) use mcpblame_record::units::{bytes, duration};

type Parsed<T> = Result<T, String>;

pub(crate) fn name(text: &str) -> Parsed<String> {
    Some(text.trim().to_owned())
        .filter(|name| !name.is_empty())
        .ok_or("it must not be empty".into())
}

pub(crate) fn count(text: &str) -> Parsed<usize> {
    let number = text.trim().replace('_', "").parse().ok();
    number.filter(|&number| number > 0).ok_or("expected a whole number above 0".into())
}

/// As a share: `2` and `2%` are both 0.02.
pub(crate) fn points(text: &str) -> Parsed<f64> {
    let points =
        text.trim().trim_end_matches('%').parse::<f64>().ok().filter(|it| *it > 0.0 && *it < 100.0);
    points
        .map(|it| it / 100.0)
        .ok_or("expected percentage points above 0 and below 100, such as 2".into())
}

/// `2` or `2x`.
pub(crate) fn factor(text: &str) -> Parsed<f64> {
    let factor = text.trim().trim_end_matches('x').parse::<f64>().ok();
    factor
        .filter(|it| *it > 1.0 && *it <= 100.0)
        .ok_or("expected a factor above 1 and up to 100, such as 1.5".into())
}

pub(crate) fn positive_duration(text: &str) -> Parsed<Duration> {
    Some(duration(text)?).filter(|it| !it.is_zero()).ok_or("it must be longer than 0".into())
}

pub(crate) fn instant(text: &str) -> Parsed<Timestamp> {
    let ago = || {
        let has_unit = text.trim().ends_with(char::is_alphabetic);
        let duration = duration(text.trim().trim_end_matches("ago")).ok().filter(|_| has_unit)?;
        Some(mcpblame_store::now().minus(duration))
    };
    let expected = "expected a date or time (2026-03-02, 2026-03-02T12:00Z; UTC unless it has an offset), \
                    a time back from now (90m, 7d), `today` or `yesterday`";
    let today = || mcpblame_store::now().start_of_local_day();
    match &*text.trim().to_lowercase() {
        "today" => Ok(today()),
        "yesterday" => Ok(today().plus_micros(-1).start_of_local_day()),
        _ => ago().or_else(|| Timestamp::parse(text)).ok_or(expected.into()),
    }
}

#[derive(Clone)]
pub(crate) struct Labels(pub(crate) Vec<(String, String)>);

/// `K=V`, or `K=V,K=V` as a variable must have it. A comma that no key follows is part of a value.
pub(crate) fn labels(text: &str) -> Parsed<Labels> {
    let pair = |text: &str| {
        let (key, value) = text.split_once('=').filter(|(key, _)| !key.trim().is_empty())?;
        Some((key.trim().to_owned(), value.to_owned()))
    };
    let several = text.split(',').map(pair).collect::<Option<_>>();
    several.or_else(|| Some(vec![pair(text)?])).map(Labels).ok_or("expected KEY=VALUE".into())
}

pub(crate) fn header_name(text: &str) -> Parsed<String> {
    let name = text.trim().parse::<HeaderName>();
    name.map(|name| name.to_string()).or(Err("expected a header's name, such as X-Tenant".into()))
}

pub(crate) fn origin(text: &str) -> Parsed<String> {
    let text = text.trim().trim_end_matches('/');
    let is_origin =
        text.split_once("://").is_some_and(|(_, host)| !host.is_empty() && !host.contains('/'));
    (is_origin || text == "*" || text == "null")
        .then(|| text.to_owned())
        .ok_or("expected SCHEME://HOST[:PORT], or *".into())
}

pub(crate) fn host(text: &str) -> Parsed<String> {
    let is_host = !text.contains('/') && (text.trim() == "*" || !text.contains('*'));
    name(text).ok().filter(|_| is_host).ok_or("expected HOST, HOST:PORT or *".into())
}

pub(crate) fn address(text: &str) -> Parsed<SocketAddr> {
    let text = text.trim();
    let on_loopback = text
        .trim_start_matches("localhost:")
        .parse()
        .map(|port| (Ipv4Addr::LOCALHOST, port).into());
    let resolved = || text.to_socket_addrs().ok()?.next().filter(|_| !text.starts_with(':'));
    let expected = "expected a port (8808), or an address and a port (127.0.0.1:8808, 0.0.0.0:8808, [::1]:8808)";
    on_loopback.ok().or_else(resolved).ok_or(expected.into())
}

pub(crate) fn file_mode(text: &str) -> Parsed<u32> {
    let mode = u32::from_str_radix(text.trim().trim_start_matches("0o"), 8).ok();
    mode.filter(|mode| mode & 0o600 == 0o600 && mode & !0o666 == 0)
        .ok_or("expected octal permissions such as 600, 640 or 644".into())
}

/// Clients start the wrapper without a shell, so nothing else would expand `~`.
pub(crate) fn path(text: &str) -> Parsed<PathBuf> {
    let under_home =
        text.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with(['/', '\\']));
    match under_home.zip(std::env::home_dir()) {
        Some((rest, home)) => Ok(home.join(rest.trim_start_matches(['/', '\\']))),
        None => name(text).map(|_| text.into()),
    }
}

/// For a flag whose value is a library's enum. A word after `|` is an alias that help leaves out.
pub(crate) fn one_of<T: Copy + Send + Sync + 'static>(
    choices: &'static [(&'static str, T)],
) -> impl TypedValueParser<Value = T> {
    let values = choices.iter().map(|(words, _)| {
        let mut words = words.split('|');
        PossibleValue::new(words.next().unwrap_or_default()).aliases(words)
    });
    PossibleValuesParser::new(values.clone()).map(move |given| {
        choices[values.clone().position(|value| value.matches(&given, true)).unwrap_or(0)].1
    })
}
