//! Fetches each file of a bucket once, as it arrives, and keeps no copy.

use foldhash::HashMap;
use futures_util::{StreamExt, stream};
use mcpblame_record::{Timestamp, text_key};
use object_store::{ObjectMeta, ObjectStoreExt};
use tokio::runtime::Runtime;

use super::listing::{Lister, last_upload};
use super::{Bucket, if_there, uploaded, with_timeout};
use crate::remote;

/// Each is held in memory.
const CONCURRENCY: usize = 8;
/// A file that has gone was merged into another, which the next listing finds.
const MAX_LISTINGS: usize = 4;

#[derive(Default)]
pub(crate) struct Arrivals {
    /// It stays open, with its connections and its credentials, for as long as it works.
    open: Option<(Runtime, Bucket)>,
    lister: Lister,
    /// When each file that has been listed was uploaded, by a key of its name and that time.
    known: HashMap<u64, Timestamp>,
    waiting: Vec<ObjectMeta>,
}

impl Arrivals {
    /// Gives the URL and the bytes of each new file that was uploaded since then, the oldest first.
    pub(crate) fn poll(
        &mut self,
        url: &str,
        since: Timestamp,
        each: &mut dyn FnMut(&str, &[u8]),
    ) -> Result<(), String> {
        let (runtime, bucket) = match self.open.take() {
            Some(open) => open,
            None => (remote::runtime().map_err(|it| it.to_string())?, Bucket::open(url, true)?),
        };
        let polled = runtime.block_on(async {
            for _ in 0..MAX_LISTINGS {
                self.list(&bucket, since).await?;
                if self.fetch(&bucket, each).await? {
                    break;
                }
            }
            Ok(())
        });
        match polled {
            Ok(()) => self.open = Some((runtime, bucket)),
            Err(_) => runtime.shutdown_background(),
        }
        polled
    }

    async fn list(&mut self, bucket: &Bucket, since: Timestamp) -> Result<(), String> {
        self.known.retain(|_, time| *time >= since);
        self.waiting.retain(|object| uploaded(object) >= since);
        let mut note = |object: ObjectMeta| {
            let key = text_key(Some(&format!("{} {}", object.location, object.last_modified)));
            if uploaded(&object) >= since && self.known.insert(key, uploaded(&object)).is_none() {
                self.waiting.push(object);
            }
        };
        self.lister.look(bucket, since, &mut note).await
    }

    /// What cannot be fetched waits for the next look. Returns whether all were still there.
    async fn fetch(
        &mut self,
        bucket: &Bucket,
        each: &mut dyn FnMut(&str, &[u8]),
    ) -> Result<bool, String> {
        self.waiting.sort_by_key(|object| object.last_modified);
        let fetches = std::mem::take(&mut self.waiting).into_iter().map(async |object| {
            let bytes = if_there(async { bucket.store.get(&object.location).await?.bytes().await });
            (with_timeout(object.size, bytes).await, object)
        });
        let (mut fetches, mut outcome) = (stream::iter(fetches).buffered(CONCURRENCY), Ok(true));
        while let Some((fetched, object)) = fetches.next().await {
            match fetched {
                Ok(Some(bytes)) => each(&bucket.url_of(&object.location), &bytes),
                Ok(None) => {
                    self.lister.catch_up_from(last_upload(&object));
                    outcome = outcome.and(Ok(false));
                }
                Err(cause) => {
                    self.waiting.push(object);
                    outcome = Err(cause);
                }
            }
        }
        outcome
    }
}
