//! The formats that servers enforce. Each check is lenient: a false violation is worse than none.

use std::net::{Ipv4Addr, Ipv6Addr};

struct Format {
    names: &'static [&'static str],
    sample: &'static str,
    check: fn(&str) -> bool,
}

const FORMATS: &[Format] = &[
    Format {
        names: &["date-time"],
        sample: "2026-03-02T12:00:00Z",
        check: |it| it.parse::<jiff::Timestamp>().is_ok(),
    },
    Format {
        names: &["date"],
        sample: "2026-03-02",
        check: |text| text.len() == 10 && text.parse::<jiff::civil::Date>().is_ok(),
    },
    Format {
        names: &["time"],
        sample: "12:00:00Z",
        check: |time| {
            time.get(..5)
                .is_some_and(|text| text.contains(':') && text.parse::<jiff::civil::Time>().is_ok())
        },
    },
    Format {
        names: &["duration"],
        sample: "P1D",
        check: |text| text.starts_with('P') && text.parse::<jiff::Span>().is_ok(),
    },
    Format { names: &["email", "idn-email"], sample: "a@example.com", check: is_email },
    Format { names: &["hostname"], sample: "example.com", check: is_host_name },
    Format { names: &["ipv4"], sample: "192.0.2.1", check: |it| it.parse::<Ipv4Addr>().is_ok() },
    Format { names: &["ipv6"], sample: "2001:db8::1", check: |it| it.parse::<Ipv6Addr>().is_ok() },
    Format { names: &["uri", "iri", "url"], sample: "https://example.com/a", check: is_uri },
    Format { names: &["uuid"], sample: "123e4567-e89b-42d3-a456-426614174000", check: is_uuid },
];

fn named(name: &str) -> Option<&'static Format> {
    FORMATS.iter().find(|format| format.names.contains(&name))
}

/// Any string fits a format that is not known.
pub(super) fn fits(name: &str, text: &str) -> bool {
    named(name).is_none_or(|format| (format.check)(text))
}

pub(super) fn sample(name: &str) -> Option<&'static str> {
    named(name).map(|format| format.sample)
}

fn is_email(text: &str) -> bool {
    text.rsplit_once('@').is_some_and(|(local, domain)| !local.is_empty() && !domain.is_empty())
}

fn is_host_name(text: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty() && label.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-')
    };
    text.trim_end_matches('.').split('.').all(is_label)
}

fn is_uri(text: &str) -> bool {
    text.split_once(':').is_some_and(|(scheme, _)| {
        scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+.-".contains(c))
    })
}

fn is_uuid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && text.bytes().all(|it| it.is_ascii_hexdigit() || it == b'-')
}
