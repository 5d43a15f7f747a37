//! Passes: a user has seen someone and does not like them. Only its maker can see a pass.

use evenkeel_table::{Expiry, Id, Page, PageRequest};

use crate::error::{happened, two_users};
use crate::pair::Pair;
use crate::swipe::{Swipe, is_free_for_a_swipe};
use crate::{Dating, Match, Pass, Result};

impl Dating {
    /// Records a pass or renews it. It withdraws the user's like, and ends any match.
    pub async fn pass(&self, from: &Id, to: &Id) -> Result<()> {
        two_users(from, to)?;
        let now = self.likes.now();
        let expires_at = Expiry::after(now, self.settings.like_lifetime);
        let pass = Pass { from: from.clone(), to: to.clone(), passed_at: now, expires_at };
        // A pass must end any match. A match outlives its likes, so there can be one even if no like is
        // stored.
        let has_match = self.matches.get(Match::between(from, to)).await?.is_some();
        if !has_match && happened(self.likes.put(&pass).when(is_free_for_a_swipe(now)).await)? {
            return Ok(());
        }
        self.change_pair(from, to, |pair| pair.pass(pass.clone())).await
    }

    /// Takes back a pass. A like that the pass withdrew does not come back.
    pub async fn unpass(&self, from: &Id, to: &Id) -> Result<()> {
        two_users(from, to)?;
        match happened(self.likes.delete(Pass::key(from, to)).unless_another_type().await)? {
            true => Ok(()),
            false => self.apply(from, to, Pair::unpass).await,
        }
    }

    /// By the other user's id.
    pub async fn passes_of(&self, user: &Id, page: &PageRequest) -> Result<Page<Pass>> {
        Ok(self.swipes_of(user, self.cutoff(user).await?, page, Swipe::into_pass).await?)
    }
}
