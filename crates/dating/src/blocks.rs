//! Blocks. While either user blocks the other, neither of the pair's two keys holds a like.

use evenkeel_table::{Condition, Id, Page, PageRequest, Transaction};

use crate::error::two_users;
use crate::model::Blocked;
use crate::{Block, Dating, Match, Result};

impl Dating {
    /// Replaces the pair's likes, and ends their match.
    pub async fn block(&self, user: &Id, other: &Id) -> Result<()> {
        two_users(user, other)?;
        let block = Block { from: user.clone(), to: other.clone(), blocked_at: self.likes.now() };
        let marker = Blocked { from: other.clone(), to: user.clone() };
        self.whether_or_not_returned(|returned| {
            let ours = Transaction::new().with("ours", self.likes.put(&block));
            let ours = ours.with("match", self.matches.delete(Match::between(user, other)));
            match returned {
                true => ours.with("theirs", self.likes.check(Block::key(other, user))),
                false => ours.with("theirs", self.likes.put(&marker).when(!Condition::is::<Block>())),
            }
        })
        .await
    }

    /// Restores nothing, and leaves the other user's own block in force.
    pub async fn unblock(&self, user: &Id, other: &Id) -> Result<()> {
        two_users(user, other)?;
        self.unblock_when(user, other, Condition::is::<Block>()).await
    }

    pub(crate) async fn unblock_when(&self, user: &Id, other: &Id, ours: Condition) -> Result<()> {
        let marker = Blocked { from: user.clone(), to: other.clone() };
        self.whether_or_not_returned(|returned| match returned {
            true => Transaction::new()
                .with("ours", self.likes.put(&marker).when(ours.clone()))
                .with("theirs", self.likes.check(Block::key(other, user))),
            false => Transaction::new()
                .with("ours", self.likes.delete(Block::key(user, other)).when(ours.clone()))
                .with("theirs", self.likes.delete(Blocked::key(other, user)).unless_another_type()),
        })
        .await
    }

    /// Newest first.
    pub async fn blocks_of(&self, user: &Id, page: &PageRequest) -> Result<Page<Block>> {
        Ok(self.likes.page(Block::made_by(user).descending(), page).await?)
    }

    /// Runs the transaction for a block that is not returned, and for one that is if `theirs` says so.
    async fn whether_or_not_returned(&self, transaction: impl Fn(bool) -> Transaction) -> Result<()> {
        let (mut returned, mut backoff) = (false, self.likes.backoff());
        loop {
            match transaction(returned).await {
                Err(error) if error.failed("ours") => return Ok(()),
                Err(error) if error.failed("theirs") => {
                    backoff.pause_or(evenkeel_table::Error::Contended).await?
                }
                outcome => return Ok(outcome?),
            }
            returned = !returned;
        }
    }
}
