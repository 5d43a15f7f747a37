//! Blocks. While either user blocks the other, the two have no match, and neither sees a like from the other.

use evenkeel_table::{Fetched, Id, Page, PageRequest};

use crate::error::two_users;
use crate::pair::Pair;
use crate::{Block, Dating, Result};

impl Dating {
    /// Unmatches the two, and replaces the user's own like or pass. The other user goes on seeing a like or pass of
    /// theirs that led to no match, so they cannot tell that they are blocked.
    pub async fn block(&self, user: &Id, other: &Id) -> Result<()> {
        two_users(user, other)?;
        self.apply(user, other, |pair| pair.block(self.likes.now())).await
    }

    /// Restores nothing, and leaves the other user's own block in force.
    pub async fn unblock(&self, user: &Id, other: &Id) -> Result<()> {
        two_users(user, other)?;
        self.apply(user, other, Pair::unblock).await
    }

    /// Newest first.
    pub async fn blocks_of(&self, user: &Id, page: &PageRequest) -> Result<Page<Block>> {
        let cutoff = self.cutoff(user).await?;
        let is_spared = |block: &Block| !cutoff.covers(block.blocked_at);
        let sift = |row: Fetched<Block>| Some(row.and_then(|block| Some(block).filter(is_spared)));
        Ok(self.likes.page_with(Block::made_by(user).descending(), page, sift).await?)
    }
}
