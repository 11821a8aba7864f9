//! What the clients for buckets and for the collector share.

use std::error::Error;
use std::io;
use std::time::Duration;

use serde::Deserialize;
use tokio::runtime::{Builder, Runtime};

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const MAX_PAUSE: Duration = Duration::from_secs(30);
const CAUSE_CHARACTERS: usize = 300;

/// Each client has a thread and a runtime of its own, so that none can hold up traffic or another.
pub fn runtime() -> io::Result<Runtime> {
    #[expect(deprecated, reason = "the provider with post-quantum algorithms needs aws-lc")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Builder::new_current_thread().enable_all().build()
}

/// Secrets made with `echo` end in a line feed, and manifests leave a variable empty to unset it.
pub fn variable(name: &str) -> Option<String> {
    Some(std::env::var(name).ok()?.trim().to_owned()).filter(|value| !value.is_empty())
}

/// It doubles with each failure, and is spread so that a fleet does not come back all at once.
pub fn pause_after(failures: u32) -> Duration {
    let full = (FIRST_PAUSE * 2u32.pow(failures.clamp(1, 16) - 1)).min(MAX_PAUSE);
    full.mul_f64(0.5 + f64::from(getrandom::u32().unwrap_or(0)) / f64::from(u32::MAX) / 2.0)
}

/// The body of an error of S3, Google or Azure. `object_store` gives it only as a part of its own text.
#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ServiceError {
    code: Option<String>,
    message: Option<String>,
}

/// The innermost cause, in one short line. A service's answer may quote the signed request, and a
/// URL's query may be a credential, so both are left out.
pub fn cause(error: &(dyn Error + 'static)) -> String {
    let innermost = std::iter::successors(Some(error), |&it| it.source()).last().unwrap_or(error);
    let text = innermost.to_string();
    let body = text.find('<').and_then(|start| quick_xml::de::from_str(&text[start..]).ok());
    let ServiceError { code, message } = body.unwrap_or_default();
    let message = message.and_then(|text| text.lines().next().map(String::from));
    let before_body = text.split(['<', '\n']).next().unwrap_or_default();
    let status = before_body.trim_start_matches("Server returned non-2xx status code: ");
    let parts = [Some(status.trim_end_matches([':', ' ']).into()), code, message];
    let line = parts.into_iter().flatten().collect::<Vec<String>>().join(": ");
    let words = line.split(' ').map(|word| word.split('?').next().unwrap_or_default());
    let line = words.collect::<Vec<_>>().join(" ");
    line.trim_end_matches('.').chars().take(CAUSE_CHARACTERS).collect()
}
