//! Blocks. While either user blocks the other, the two have no match, and neither sees a like from the other.

use evenkeel_table::{Fetched, Id, Page, PageRequest};

use crate::error::two_users;
use crate::pair::Pair;
use crate::{Block, Dating, Result};

impl Dating {
    /// Blocks `other`. This ends any match, and replaces the user's own like or pass. If `other` has a pass
    /// on the user, or a like that led to no match, they go on seeing it as before. So they cannot tell that
    /// they are blocked.
    pub async fn block(&self, user: &Id, other: &Id) -> Result<()> {
        two_users(user, other)?;
        self.apply(user, other, |pair| pair.block(self.likes.now())).await
    }

    /// Removes the user's block. Earlier likes and matches do not come back. If `other` also blocks the user,
    /// that block stays.
    pub async fn unblock(&self, user: &Id, other: &Id) -> Result<()> {
        two_users(user, other)?;
        self.apply(user, other, Pair::unblock).await
    }

    /// The blocks that the user has made, newest first.
    pub async fn blocks_of(&self, user: &Id, page: &PageRequest) -> Result<Page<Block>> {
        let cutoff = self.cutoff(user).await?;
        let is_spared = |block: &Block| !cutoff.covers(block.blocked_at);
        let sift = |row: Fetched<Block>| Some(row.and_then(|block| Some(block).filter(is_spared)));
        Ok(self.likes.page_with(Block::made_by(user).descending(), page, sift).await?)
    }
}
