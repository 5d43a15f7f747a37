//! `evenkeel import likes`.

use std::cell::Cell;
use std::io::Write;

use anyhow::{Context, Result};
use clap::Args;
use evenkeel_table::Id;
use futures::{TryStreamExt, stream};
use serde_json::json;

use super::source::{Input, Row, SEPARATORS, Source};
use super::{CONCURRENT_REQUESTS, progress};
use crate::client::Target;
use crate::failure::{Failure, bad_line, status_of};

const FROM_NAMES: [&str; 7] = ["from", "liker", "rater", "source", "user", "fromuser", "fromid"];
const TO_NAMES: [&str; 7] = ["to", "liked", "rated", "target", "other", "touser", "toid"];

/// Load likes from `from,to` rows, with or without that header
#[derive(Args)]
#[command(after_help = "Example:\n  evenkeel import likes likes.csv")]
pub struct Likes {
    #[command(flatten)]
    pub(super) input: Input,
    /// Print the likes as JSON Lines, and send nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

impl Likes {
    pub async fn run(self) -> Result<()> {
        let source = self.input.open()?;
        let layout = Layout::find(&source)?;
        let total = layout.likes(&source)?.try_fold(0, |count, like| like.map(|_| count + 1))?;
        layout.note().iter().for_each(|note| eprintln!("note: {note}"));
        if self.dry_run {
            return layout.likes(&source)?.try_for_each(|like| {
                let (from, to) = like?;
                Ok(writeln!(std::io::stdout(), "{}", json!({"from": from, "to": to}))?)
            });
        }

        let (client, progress, blocked) = (self.target.client()?, progress(total)?, Cell::new(0));
        let send = async |(from, to): (Id, Id)| {
            match client.put(&["users", from.as_str(), "likes", to.as_str()]).await {
                Err(error) if status_of(&error) == Some(409) => blocked.update(|count| count + 1),
                outcome => drop(outcome?),
            }
            progress.inc(1);
            Ok(())
        };
        let sent =
            stream::iter(layout.likes(&source)?).try_for_each_concurrent(CONCURRENT_REQUESTS, send).await;
        progress.finish_and_clear();
        sent.with_context(|| {
            format!("stopped after {} of {total} likes; it is safe to run again", progress.position())
        })?;
        match (self.json, total - blocked.get(), blocked.get()) {
            (true, imported, blocked) => println!("{}", json!({"imported": imported, "blocked": blocked})),
            (false, imported, 0) => println!("Imported {imported} likes."),
            (false, imported, blocked) => println!(
                "Imported {imported} likes, and passed over {blocked} for users whom the giver has blocked."
            ),
        }
        Ok(())
    }
}

pub(super) struct Layout {
    separator: u8,
    /// The header, or else the first like.
    first: Row,
    /// The columns of `from` and `to`, if a header names them.
    named: Option<[usize; 2]>,
}

impl Layout {
    pub fn find(source: &Source) -> Result<Self> {
        let mut headless = Vec::new();
        for separator in SEPARATORS {
            let head = source.head(separator)?;
            for row in &head {
                let column = |names: [&str; 7]| {
                    row.cells
                        .iter()
                        .position(|cell| names.contains(&&*cell.to_lowercase().replace([' ', '_', '-'], "")))
                };
                if let (Some(from), Some(to)) = (column(FROM_NAMES), column(TO_NAMES)) {
                    return Ok(Self { separator, first: row.clone(), named: Some([from, to]) });
                }
            }
            let split: Vec<_> = head.into_iter().filter(|row| row.filled() > 1).collect();
            headless.extend(
                split
                    .first()
                    .map(|first| (split.len(), Self { separator, first: first.clone(), named: None })),
            );
        }
        let best = headless.into_iter().min_by_key(|(rows, _)| std::cmp::Reverse(*rows));
        Ok(best.ok_or_else(|| Failure::BadFile("found no from,to rows".into()))?.1)
    }

    fn note(&self) -> Option<String> {
        match self.named {
            None => Some(format!(
                "there is no from,to header, so line {} is read as the first like",
                self.first.line
            )),
            Some(_) => (self.first.filled() > 2).then(|| "only the from and to columns are read".into()),
        }
    }

    pub fn likes<'a>(&'a self, source: &'a Source) -> Result<impl Iterator<Item = Result<(Id, Id)>> + 'a> {
        let is_no_like =
            |row: &Row| row.line < self.first.line || (self.named.is_some() && row.repeats(&self.first));
        let rows = source.rows(self.separator)?.filter(move |row| !row.as_ref().is_ok_and(is_no_like));
        Ok(rows.map(|row| row.and_then(|row| self.like(&row).map_err(|problem| bad_line(row.line, problem)))))
    }

    fn like(&self, row: &Row) -> Result<(Id, Id), String> {
        if row.filled() > self.named.map_or(2, |_| self.first.cells.len()) {
            return Err("has more columns than expected; a header with from and to says which to read".into());
        }
        let [from, to] = self.named.unwrap_or([0, 1]).map(|column| row.cell(column).trim().parse::<Id>());
        let (from, to) =
            (from.map_err(|error| format!("from: {error}"))?, to.map_err(|error| format!("to: {error}"))?);
        if from == to { Err(format!("{from} cannot like themselves")) } else { Ok((from, to)) }
    }
}
