//! Lists of a user's likes and passes.

use evenkeel_ambient::Freshness;
use evenkeel_shard::Shard;
use evenkeel_table::{CursorScope, Fetched, Id, Merge, Page, PageRequest, Query, Stored};

use crate::erasure::Cutoff;
use crate::model::Stance;
use crate::swipe::Swipe;
use crate::{Dating, Like, Result};

type Read<T> = evenkeel_table::Result<T>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum List {
    Given,
    Received,
}

impl Dating {
    /// The likes that the user has given, in order of the liked user's id.
    pub async fn likes_given(
        &self,
        user: &Id,
        page: &PageRequest,
        freshness: Freshness,
    ) -> Result<Page<Like>> {
        let cutoff = self.cutoff(user).await?;
        let read = self.swipes_of(user, cutoff, page, Swipe::into_like);
        self.cached((List::Given, user.clone(), page.clone()), cutoff, freshness, read).await
    }

    /// Newest first.
    pub async fn likes_received(
        &self,
        user: &Id,
        page: &PageRequest,
        freshness: Freshness,
    ) -> Result<Page<Like>> {
        let (cutoff, scope) = (self.cutoff(user).await?, newest_received(user, 0).scope());
        let sift = |rows| std::future::ready(Ok(cutoff.pass_over(rows, |like: &Like| like.renewed_at)));
        let read = async { self.admirers(user, &scope, page).await?.page_with(&scope, page, sift).await };
        self.cached((List::Received, user.clone(), page.clone()), cutoff, freshness, read).await
    }

    /// The likes received on all of the user's shards, newest first, from the page's cursor on.
    pub(crate) async fn admirers(
        &self,
        user: &Id,
        scope: &CursorScope,
        page: &PageRequest,
    ) -> Read<Merge<Like>> {
        let on_shard = |shard| newest_received(user, shard);
        self.shards.merge_by_time(&self.likes, user.as_str(), on_shard, scope.open(page)?).await
    }

    /// The user's own likes or passes, by the other user's id, hidden ones included.
    pub(crate) async fn swipes_of<T>(
        &self,
        user: &Id,
        cutoff: Cutoff,
        page: &PageRequest,
        pick: fn(Swipe) -> Option<T>,
    ) -> Read<Page<T>> {
        let now = self.likes.now();
        let sift = |row: Fetched<Stance>| {
            let swipe = row.entity.as_ref().and_then(|stance| stance.swipe(now));
            // A cursor can hold the key of a row that the page skipped, and a marker's key names the blocker.
            // So a marker with no like or pass inside is dropped entirely, where other rows are skipped.
            let is_bare_marker = swipe.is_none() && matches!(row.entity, Some(Stance::Blocked(_)));
            let shown = swipe.filter(|swipe| !cutoff.covers(swipe.given_at())).and_then(pick);
            (!is_bare_marker).then(|| row.and_then(|_| shown))
        };
        self.likes.page_with(Like::query(user).collection(), page, sift).await
    }

    async fn cached(
        &self,
        key: (List, Id, PageRequest),
        cutoff: Cutoff,
        freshness: Freshness,
        read: impl Future<Output = Read<Page<Like>>>,
    ) -> Result<Page<Like>> {
        let now = self.likes.now();
        let may_show = |like: &Like| like.is_visible(now) && !cutoff.covers(like.renewed_at);
        Ok(self.pages.get_or_read(key, freshness, |page| page.items.iter().all(may_show), read).await?)
    }
}

fn newest_received(user: &Id, shard: Shard) -> Query<Like> {
    Like::received(user, shard).descending()
}
