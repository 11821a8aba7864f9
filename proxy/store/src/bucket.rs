//! A place in S3, Google Cloud Storage or Azure. Credentials come from each cloud's own variables,
//! or else from the identity of the pod or machine.

pub(crate) mod arrivals;
pub(crate) mod compact;
pub(crate) mod copies;
mod listing;
mod merge;

use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use mcpblame_record::Timestamp;
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::list::PaginatedListStore;
use object_store::path::Path;
use object_store::{ClientOptions, ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig};
use url::Url;

use crate::remote;

const TIMEOUT: Duration = Duration::from_secs(30);
const MIN_BYTES_PER_SECOND: u64 = 64 << 10;

#[derive(Clone)]
pub(crate) struct Bucket {
    pub(crate) store: Arc<dyn ObjectStore>,
    /// The same store.
    pages: Arc<dyn PaginatedListStore>,
    pub(crate) prefix: Path,
    /// Such as `s3://logs`.
    root: String,
}

pub(crate) fn is_url(text: &str) -> bool {
    text.split_once("://")
        .is_some_and(|(scheme, _)| scheme.bytes().all(|it| it.is_ascii_alphanumeric()))
}

/// Without a query or a password, which someone may have pasted along.
pub fn shown_url(url: &str) -> String {
    let bare = url.split('?').next().unwrap_or_default();
    // As text, because a secret with a slash in it is no valid URL. Azure has `container@account`.
    let (scheme, rest) = bare.split_at(bare.find("://").map_or(0, |at| at + 3));
    match rest.rsplit_once('@') {
        Some((user, place)) if user.contains(':') => format!("{scheme}{place}"),
        _ => bare.to_owned(),
    }
}

impl Bucket {
    /// Makes no request. `is_busy` is for a reader, which keeps its connections.
    pub(crate) fn open(text: &str, is_busy: bool) -> Result<Self, String> {
        let expected = "expected s3://BUCKET/PREFIX, gs://BUCKET/PREFIX or az://CONTAINER/PREFIX";
        if shown_url(text) != text {
            return Err("credentials and options go into the environment, not the URL".into());
        }
        let url = Url::parse(text).ok().filter(|it| it.has_host()).ok_or(expected)?;
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        if !url.host_str().unwrap_or_default().chars().all(is_plain) {
            return Err("a bucket's name has only letters, digits, dots and dashes".into());
        }
        let options = ClientOptions::new()
            // Only an endpoint that the user wrote with `http://` goes without TLS.
            .with_allow_http(true)
            .with_timeout_disabled()
            .with_pool_max_idle_per_host(if is_busy { usize::MAX } else { 0 });
        let retry = RetryConfig { max_retries: if is_busy { 4 } else { 1 }, ..Default::default() };
        macro_rules! build {
            ($builder:expr, $family:literal) => {{
                let builder =
                    $builder.with_client_options(options).with_retry(retry).with_url(text);
                let settings = settings($family)?.into_iter();
                let builder = settings.fold(builder, |it, (key, value)| it.with_config(key, value));
                let store = Arc::new(builder.build().map_err(|error| remote::cause(&error))?);
                (store.clone() as Arc<dyn ObjectStore>, store as Arc<dyn PaginatedListStore>)
            }};
        }
        let (store, pages) = match url.scheme() {
            "s3" | "s3a" => build!(AmazonS3Builder::new(), "AWS_"),
            "gs" => build!(GoogleCloudStorageBuilder::new(), "GOOGLE_"),
            "az" | "azure" | "abfs" | "abfss" => {
                build!(MicrosoftAzureBuilder::from_env(), "AZURE_")
            }
            _ => return Err(expected.into()),
        };
        let prefix = Path::from_url_path(url.path()).map_err(|error| remote::cause(&error))?;
        let root = url.as_str().strip_suffix(url.path()).unwrap_or(url.as_str()).to_owned();
        Ok(Self { store, pages, prefix, root })
    }

    /// Opens it for one job, on a runtime of its own.
    pub(crate) fn with<T>(
        url: &str,
        job: impl AsyncFnOnce(&Self) -> Result<T, String>,
    ) -> Result<T, String> {
        let runtime = remote::runtime().map_err(|error| error.to_string())?;
        let result = Self::open(url, true).and_then(|bucket| runtime.block_on(job(&bucket)));
        runtime.shutdown_background();
        result
    }

    pub(crate) async fn put(&self, key: &Path, content: Bytes) -> Result<(), String> {
        with_timeout(content.len() as u64, self.store.put(key, content.into())).await.map(drop)
    }

    /// It is no error if the object has gone already.
    pub(crate) async fn delete(&self, key: &Path) -> Result<(), String> {
        with_timeout(0, if_there(self.store.delete(key))).await.map(drop)
    }

    pub(crate) fn url_of(&self, key: &Path) -> String {
        format!("{}/{key}", self.root)
    }
}

fn uploaded(object: &ObjectMeta) -> Timestamp {
    Timestamp::from_micros(object.last_modified.timestamp_micros())
}

/// `None` for an object that is not there.
pub(crate) async fn if_there<T>(
    request: impl Future<Output = object_store::Result<T>>,
) -> object_store::Result<Option<T>> {
    match request.await {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        answer => answer.map(Some),
    }
}

/// A request that moves `bytes` may take as long as they need on a poor line.
pub(crate) async fn with_timeout<T>(
    bytes: u64,
    request: impl Future<Output = object_store::Result<T>>,
) -> Result<T, String> {
    let time_limit = TIMEOUT + Duration::from_secs(bytes / MIN_BYTES_PER_SECOND);
    let answer = tokio::time::timeout(time_limit, request).await;
    answer.map_err(|_| format!("no answer within {time_limit:?}"))?.map_err(|error| {
        let cause = remote::cause(&error);
        match error.to_string().contains("169.254.169.254") {
            true => format!("no credentials are set, and this machine has no identity ({cause})"),
            false => cause,
        }
    })
}

/// The library would panic at a value that cannot stand in a URL or a header.
fn settings<Key: FromStr>(family: &str) -> Result<Vec<(Key, String)>, String> {
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let mut settings = Vec::new();
    for name in names.filter(|name| name.starts_with(family)) {
        let (Ok(key), Some(value)) = (name.to_lowercase().parse(), remote::variable(&name)) else {
            continue;
        };
        let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
        let is_word = value.bytes().all(|byte| byte.is_ascii_graphic());
        let is_url = Url::parse(&value).is_ok_and(|it| ["http", "https"].contains(&it.scheme()));
        if has(&["ENDPOINT", "BASE_URL"]) && !has(&["USE_"]) && !(is_url && is_word) {
            return Err(format!("{name} is not a URL that starts with http:// or https://"));
        }
        if has(&["REGION", "ACCESS_KEY", "SESSION_TOKEN", "ACCOUNT_NAME"]) && !is_word {
            return Err(format!("{name} holds a space, or another character that cannot be in it"));
        }
        settings.push((key, value));
    }
    Ok(settings)
}
