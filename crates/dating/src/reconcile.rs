//! The batch way of finding matches: a scan of the likes, and then one of the matches.

use evenkeel_table::{Error, Expiry, Id, PageRequest};
use futures::{StreamExt, TryStreamExt, stream};

use crate::model::Stance;
use crate::{Dating, Like, Match, Result};

const CONCURRENT_ITEMS: usize = 16;

/// What one step did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Reconciled {
    pub examined: usize,
    pub made: usize,
    pub removed: usize,
    /// Where the next step starts, or `None` at the end.
    pub next: Option<String>,
}

impl Dating {
    /// Examines the next `page.limit` items. Safe to repeat, and to run beside the matcher.
    pub async fn reconcile(&self, page: &PageRequest) -> Result<Reconciled> {
        let (table, cursor) =
            page.cursor.as_deref().unwrap_or("likes:").split_once(':').ok_or(Error::InvalidCursor)?;
        let page = PageRequest::new(page.limit, Some(cursor.to_owned()).filter(|cursor| !cursor.is_empty()));
        match table {
            "likes" => {
                let likes = self.likes.scan::<Like>(&page).await?;
                // Each pair is looked at from one side only.
                let one_side = likes.items.iter().filter(|like| like.from < like.to);
                let made = count(one_side.map(|like| self.restore_match(like)).collect()).await?;
                let next = likes.next.map_or("matches:".into(), |cursor| format!("likes:{cursor}"));
                Ok(Reconciled { examined: likes.items.len(), made, removed: 0, next: Some(next) })
            }
            "matches" => {
                let matches = self.matches.scan::<Match>(&page).await?;
                let removed =
                    count(matches.items.iter().map(|found| self.remove_if_stray(found)).collect()).await?;
                let next = matches.next.map(|cursor| format!("matches:{cursor}"));
                Ok(Reconciled { examined: matches.items.len(), made: 0, removed, next })
            }
            _ => Err(Error::InvalidCursor.into()),
        }
    }

    async fn restore_match(&self, like: &Like) -> Result<bool> {
        let has_match = self.matches.get(Match::between(&like.from, &like.to)).await?.is_some();
        Ok(!has_match && self.find_match(like).await?)
    }

    async fn remove_if_stray(&self, found: &Match) -> Result<bool> {
        let stands = self.supports(&found.left, &found.right, found.left_like_until).await?
            && self.supports(&found.right, &found.left, found.right_like_until).await?;
        Ok(!stands && self.remove_match(found).await?)
    }

    /// Whether this side of a match is still valid. A match outlives its likes, so a missing like is fine
    /// once it was due to expire. Before that, it must have been taken back.
    async fn supports(&self, from: &Id, to: &Id, like_until: Expiry) -> Result<bool> {
        Ok(match self.likes.get::<Stance>(Like::key(from, to).cast()).await? {
            Some(stance) => matches!(stance, Stance::Like(_)),
            None => like_until.has_passed(self.likes.now()),
        })
    }
}

async fn count(jobs: Vec<impl Future<Output = Result<bool>>>) -> Result<usize> {
    let outcomes: Vec<_> = stream::iter(jobs).buffer_unordered(CONCURRENT_ITEMS).try_collect().await?;
    Ok(outcomes.into_iter().filter(|happened| *happened).count())
}
