//! Making, listing and ending matches.

use evenkeel_table::{Id, Merge, Page, PageRequest, Stored, Transaction};

use crate::error::{happened, two_users};
use crate::pair::Pair;
use crate::{Dating, Like, Match, Result};

impl Dating {
    /// Makes the match that this like completes, if any, and says whether it did. `like` may be
    /// stale or replayed: only what the table holds now decides.
    pub async fn find_match(&self, like: &Like) -> Result<bool> {
        if like.from == like.to {
            return Ok(false);
        }
        let Some(opposite) = self.likes.get(Like::key(&like.to, &like.from)).await? else { return Ok(false) };
        let new = Match::of(like, &opposite, self.matches.now());
        let cutoff = self.later_cutoff(&like.from, &like.to).await?;
        if cutoff.covers(like.renewed_at.min(opposite.renewed_at)) {
            return Ok(false);
        }
        let live = |like: &Like| {
            self.likes.check(like.primary_key()).when(Like::EXPIRES_AT.at_least(like.expires_at))
        };
        let make = || {
            let likes = Transaction::new().with("like", live(like)).with("opposite", live(&opposite));
            likes.with("match", self.matches.create(&new))
        };
        let mut outcome = make().await;
        let standing = outcome.as_ref().err().map_or(Ok(None), |error| error.found::<Match>())?;
        // An old match that is waiting to be erased must not prevent the match of two newer likes.
        if let Some(old) = standing.filter(|old| cutoff.covers(old.dates_from())) {
            self.delete_match(&old).await?;
            outcome = make().await;
        }
        let made = happened(outcome)?;
        self.matches.ambient().metrics.count("Matches", made.into());
        Ok(made)
    }

    pub async fn get_match(&self, user: &Id, other: &Id) -> Result<Option<Match>> {
        two_users(user, other)?;
        let (found, cutoff) =
            futures::try_join!(self.matches.get(Match::between(user, other)), self.cutoff(user))?;
        Ok(found.filter(|found| !cutoff.covers(found.dates_from())))
    }

    /// Newest first.
    pub async fn matches_of(&self, user: &Id, page: &PageRequest) -> Result<Page<Match>> {
        let sides = [Match::of_left(user).descending(), Match::of_right(user).descending()];
        let (scope, cutoff) = (sides[0].scope(), self.cutoff(user).await?);
        let sift = |rows| std::future::ready(Ok(cutoff.pass_over(rows, Match::dates_from)));
        Ok(Merge::new(&self.matches, sides, scope.open(page)?)?.page_with(&scope, page, sift).await?)
    }

    /// Deletes the match and both likes, also when the match is still to be made. A like that was
    /// never returned stays.
    pub async fn unmatch(&self, user: &Id, other: &Id) -> Result<()> {
        two_users(user, other)?;
        self.apply(user, other, Pair::unmatch).await
    }

    /// Deletes this match, but not a newer one between the same users. Then looks for a match again, because
    /// likes that were given while the old one existed could not make theirs.
    pub(crate) async fn remove_match(&self, old: &Match) -> Result<bool> {
        let removed = self.delete_match(old).await?;
        if let Some(like) = self.likes.get(Like::key(&old.left, &old.right)).await? {
            self.find_match(&like).await?;
        }
        Ok(removed)
    }

    async fn delete_match(&self, old: &Match) -> Result<bool> {
        happened(self.matches.delete(old.primary_key()).when(Match::MATCHED_AT.equals(old.matched_at)).await)
    }
}
