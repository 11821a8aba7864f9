//! Finds a bucket's new files with a few list requests at each look, however much it holds.
//!
//! Names sort by time, so one request shows the end of today's folder. What is shipped late, or has
//! another kind of name, is found by slower walks that each go on by a few pages a look.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use futures_util::future::try_join_all;
use mcpblame_record::{Event, Selection, Timestamp};
use object_store::list::{PaginatedListOptions, PaginatedListResult};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStoreExt};

use super::copies::is_wanted;
use super::{Bucket, uploaded, with_timeout};
use crate::folder::{has_log_name, is_derived_name, time_prefix};

/// A file is usually shipped within this time of its last record.
const SHIPPING_TIME: Duration = Duration::from_secs(300);
const DAY: Duration = Duration::from_secs(86_400);
const CONCURRENCY: usize = 16;
/// A gap says that calls are missing, so it must not come later than those that are not.
const URGENT: [Event; 2] = [Event::Call, Event::Gap];

#[derive(Clone, Copy)]
enum Walk {
    LatestUrgent,
    LatestOthers,
    TodaysCalls,
    Everything,
}

/// With the requests that each gets at a look. What one does not need goes to the next.
const WALKS: [(Walk, usize); 4] = [
    (Walk::LatestUrgent, 3),
    (Walk::LatestOthers, 3),
    (Walk::TodaysCalls, 2),
    (Walk::Everything, 2),
];

/// One request that is still to be made.
struct Page {
    folder: Path,
    /// In a long folder, only the names from this time until now are listed.
    since: Option<Timestamp>,
    token: Option<String>,
}

#[derive(Default)]
pub(super) struct Lister {
    /// The folders that hold a folder for each event.
    roots: BTreeSet<Path>,
    /// The folders that take more than one page.
    long: BTreeSet<Path>,
    pages: [VecDeque<Page>; WALKS.len()],
    /// When the last look ended. Without one, a look walks through everything.
    last_look: Option<Timestamp>,
    /// In such a walk, the files that were uploaded before this have been given already.
    given_until: Option<Timestamp>,
}

fn date_of(folder: &Path) -> Option<Timestamp> {
    Timestamp::parse(folder.filename()?.strip_prefix("date=")?)
}

impl Lister {
    /// Files from this time on may have been merged before they were read. So the next look walks through
    /// everything, and gives the merged files that can hold them.
    pub(super) fn catch_up_from(&mut self, time: Timestamp) {
        let time = Some(time.minus(SHIPPING_TIME));
        self.given_until =
            if self.last_look.take().is_some() { time } else { self.given_until.min(time) };
        self.pages = Default::default();
    }

    /// Gives files that may hold records from `since` on. The first look finds them all.
    pub(super) async fn look(
        &mut self,
        bucket: &Bucket,
        since: Timestamp,
        each: &mut impl FnMut(ObjectMeta),
    ) -> Result<(), String> {
        if bucket.prefix.filename().is_some_and(has_log_name) {
            return with_timeout(0, bucket.store.head(&bucket.prefix)).await.map(each);
        }
        if let Some(time) = self.last_look.filter(|&time| crate::now().since(time) > SHIPPING_TIME)
        {
            self.catch_up_from(time);
        }
        let is_behind = self.last_look.is_none();
        let merged_since = self.given_until.map_or(since, |time| time.max(since));
        let mut requests = if is_behind { usize::MAX } else { 0 };
        for (number, (walk, share)) in WALKS.into_iter().enumerate() {
            requests = requests.saturating_add(share);
            if self.pages[number].is_empty() {
                self.pages[number] = self.first_pages(walk, bucket);
            }
            while requests > 0 && !self.pages[number].is_empty() {
                let pages = self.pages[number].iter().take(requests.min(CONCURRENCY));
                let answers = try_join_all(pages.map(|page| self.request(bucket, page))).await?;
                requests -= answers.len();
                let pages: Vec<_> = self.pages[number].drain(..answers.len()).collect();
                for (page, answer) in pages.into_iter().zip(answers) {
                    let further = self.further_pages(page, &answer, since);
                    self.pages[number].extend(further);
                    let objects = answer.result.objects.into_iter();
                    // At other looks, the sources of a merged file have been given already.
                    let is_new = |it: &ObjectMeta| {
                        merged_until(&it.location)
                            .is_none_or(|time| is_behind && time >= merged_since)
                    };
                    objects.filter(|it| is_log_since(it, since) && is_new(it)).for_each(&mut *each);
                }
            }
        }
        self.long.retain(|folder| is_wanted(folder, None, &period(since)));
        self.last_look = Some(crate::now());
        Ok(())
    }

    fn first_pages(&self, walk: Walk, bucket: &Bucket) -> VecDeque<Page> {
        let (now, others) = (crate::now(), Event::ALL.iter().filter(|it| !URGENT.contains(it)));
        let recently = now.minus(SHIPPING_TIME);
        let (events, since) = match walk {
            Walk::LatestUrgent => (URGENT.to_vec(), Some(recently)),
            Walk::LatestOthers => {
                (others.copied().filter(|it| *it != Event::Exchange).collect(), Some(recently))
            }
            Walk::TodaysCalls => (vec![Event::Call], None),
            Walk::Everything => {
                return [Page { folder: bucket.prefix.clone(), since: None, token: None }].into();
            }
        };
        let mut pages = VecDeque::new();
        for (root, date) in self.roots.iter().flat_map(|root| {
            BTreeSet::from([recently.date(), now.date()]).into_iter().map(move |date| (root, date))
        }) {
            for event in &events {
                let folder = root.clone().join(event.word()).join(format!("date={date}"));
                // The end of a short folder is all of it.
                if folder.prefix_matches(&bucket.prefix)
                    && (since.is_some() || self.long.contains(&folder))
                {
                    pages.push_back(Page { folder, since, token: None });
                }
            }
        }
        pages
    }

    async fn request(&self, bucket: &Bucket, page: &Page) -> Result<PaginatedListResult, String> {
        let prefix = (!page.folder.as_ref().is_empty()).then(|| format!("{}/", page.folder));
        let since = page.since.filter(|_| page.token.is_none() && self.long.contains(&page.folder));
        let options = PaginatedListOptions {
            offset: since.map(|since| format!("{}/{}", page.folder, time_prefix(since))),
            delimiter: Some("/".into()),
            page_token: page.token.clone(),
            ..Default::default()
        };
        with_timeout(0, bucket.pages.list_paginated(prefix.as_deref(), options)).await
    }

    fn further_pages(
        &mut self,
        page: Page,
        answer: &PaginatedListResult,
        since: Timestamp,
    ) -> Vec<Page> {
        let mut pages = Vec::new();
        let folders = answer.result.common_prefixes.iter();
        for folder in folders.filter(|folder| is_wanted(folder, None, &period(since))) {
            let parts: Vec<_> = folder.parts().collect();
            if let [root @ .., event, _] = &parts[..]
                && date_of(folder).and(Event::parse(event.as_ref())).is_some()
            {
                self.roots.insert(root.iter().cloned().collect());
            }
            // Only the end of a long session is still filed under an earlier day.
            let is_old = date_of(folder).is_some_and(|day| day.plus(DAY) <= since);
            pages.push(Page {
                folder: folder.clone(),
                since: is_old.then_some(since),
                token: None,
            });
        }
        let Some(token) = answer.page_token.clone() else { return pages };
        let last = answer.result.objects.last().and_then(|object| object.location.filename());
        let is_past_now = last > Some(&*time_prefix(crate::now().plus(DAY)));
        let was_long = !self.long.insert(page.folder.clone());
        match page.since {
            Some(_) if !was_long => pages.push(page),
            Some(_) if is_past_now => {}
            _ => pages.push(Page { token: Some(token), ..page }),
        }
        pages
    }
}

fn period(since: Timestamp) -> Selection {
    Selection { since: Some(since), ..Selection::default() }
}

/// For a table that `compact` has merged, when the last of its sources was uploaded.
pub(super) fn merged_until(key: &Path) -> Option<Timestamp> {
    let stem = key.filename()?.strip_prefix("merged-")?.strip_suffix(".parquet")?;
    let (time, _) = stem.split_once('-').filter(|(_, hash)| is_derived_name(hash))?;
    Some(Timestamp::from_micros(i64::from(u32::from_str_radix(time, 16).ok()?) * 1_000_000))
}

/// When the last of a table's rows reached the bucket.
pub(super) fn last_upload(object: &ObjectMeta) -> Timestamp {
    merged_until(&object.location).unwrap_or(uploaded(object))
}

fn is_log_since(object: &ObjectMeta, since: Timestamp) -> bool {
    object.location.filename().is_some_and(has_log_name)
        && uploaded(object) >= since
        && is_wanted(&object.location, Some(uploaded(object)), &period(since))
}
