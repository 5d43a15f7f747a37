//! A file of likes, checked to its end.

mod layout;

use std::fmt;
use std::io::Write;

use anyhow::{Result, ensure};
use clap::Args;
use evenkeel_id::Id;
use jiff::Timestamp;
use serde::Serialize;

use self::layout::Layout;
use crate::files::bad_line;
use crate::files::questions::{self, Question};
use crate::files::report::Skipped;
use crate::files::rows::Row;
use crate::files::source::{Input, Source};
use crate::files::times::{TimeProfile, Times};

#[derive(Args)]
pub struct LikeOptions {
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    times: Times,
    /// Give every like now, whatever time the file has. Only an operator may import times
    #[arg(long)]
    ignore_times: bool,
}

#[derive(Serialize)]
pub struct Like {
    pub from: Id,
    pub to: Id,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub liked_at: Option<Timestamp>,
}

pub struct LikesFile {
    source: Source,
    layout: Layout,
    /// `None` passes over the time's column.
    times: Option<Times>,
    time_example: String,
    /// The earliest and the latest like's time.
    span: Option<(Timestamp, Timestamp)>,
    pub count: u64,
    pub skipped: Skipped,
}

impl LikeOptions {
    /// Reads every file, and gives `show` the plan of each.
    pub fn check(&self, now: Timestamp, mut show: impl FnMut(String)) -> Result<Vec<LikesFile>> {
        let mut files = Vec::new();
        self.input.each(|source| {
            let check = |answered: &[Question]| {
                let mut times = self.times.clone();
                answered.iter().for_each(|question| times.assume(*question));
                LikesFile::check(source.assuming(answered)?, (!self.ignore_times).then_some(&times), now)
            };
            let file =
                check(&[]).map_err(|refusal| questions::with_further(refusal, |it| check(it).map(drop)))?;
            show(file.to_string());
            files.push(file);
            Ok(())
        })?;
        Ok(files)
    }
}

impl LikesFile {
    fn check(source: Source, times: Option<&Times>, now: Timestamp) -> Result<Self> {
        let (layout, mut profile) = (Layout::find(&source, times)?, TimeProfile::default());
        let mut skipped = Skipped::of_first(source.skip_rows);
        for row in source.rows(layout.separator)? {
            let row = row?;
            match layout.reason_to_skip(&row) {
                Some(_) if row.line == layout.first.line => {}
                Some(reason) => row.check_is_one_line().map(|()| skipped.add(row.line, reason))?,
                None => layout.time_of(&row).iter().for_each(|time| profile.see(row.line, time)),
            }
        }
        let settled = |times: &Times| times.settled(&profile, layout.zone.clone(), layout.time_names(), now);
        let times = times.map(settled).transpose()?;
        let time_example = profile.example().unwrap_or_default().into();
        let file = Self { source, layout, times, time_example, span: None, count: 0, skipped };
        let (mut count, mut span) = (0, None);
        for like in file.numbered_likes()? {
            let (line, like) = like?;
            if let Some(time) = like.liked_at {
                let future = || format!("the time {time} is in the future; check --timezone");
                ensure!(time <= now, bad_line(line, future()));
                let (first, last) = span.unwrap_or((time, time));
                span = Some((time.min(first), time.max(last)));
            }
            count += 1;
        }
        Ok(Self { count, span, ..file })
    }

    pub fn likes(&self) -> Result<impl Iterator<Item = Result<Like>>> {
        Ok(self.numbered_likes()?.map(|like| Ok(like?.1)))
    }

    /// Writes the likes as JSON Lines.
    pub fn print(&self, mut out: impl Write) -> Result<()> {
        self.likes()?.try_for_each(|like| Ok(writeln!(out, "{}", serde_json::to_string(&like?)?)?))
    }

    fn numbered_likes(&self) -> Result<impl Iterator<Item = Result<(u64, Like)>>> {
        let (rows, mut times) = (self.source.rows(self.layout.separator)?, self.times.clone());
        let rows =
            rows.filter(|row| !row.as_ref().is_ok_and(|row| self.layout.reason_to_skip(row).is_some()));
        let mut read = move |row: Row| {
            Ok((row.line, self.like(&row, times.as_mut()).map_err(|problem| bad_line(row.line, problem))?))
        };
        Ok(rows.map(move |row| row.and_then(&mut read)))
    }

    fn like(&self, row: &Row, times: Option<&mut Times>) -> Result<Like, String> {
        let Layout { first, has_header, users, time, .. } = &self.layout;
        if row.filled() > if *has_header { first.cells.len() } else { users.len() + time.len() } {
            return Err("has more columns than expected; a header with from and to says which to read".into());
        }
        let [from, to] = users.map(|column| row.cell(column).parse::<Id>());
        let from = from.map_err(|error| format!("from: {error}"))?;
        let to = to.map_err(|error| format!("to: {error}"))?;
        let liked_at =
            times.zip(self.layout.time_of(row)).map(|(times, text)| times.read("", &text)).transpose();
        let liked_at = liked_at.map_err(|problem| format!("{problem}, or --ignore-times"))?;
        if from == to {
            Err(format!("{from} cannot like themselves"))
        } else {
            Ok(Like { from, to, liked_at })
        }
    }
}

impl fmt::Display for LikesFile {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Layout { separator, first, has_header, users, time, .. } = &self.layout;
        let name = |column: &usize| {
            if *has_header { format!("{:?}", first.cell(*column)) } else { format!("column {}", column + 1) }
        };
        let start =
            if *has_header { "with its header" } else { "with no from,to header, and its first like" };
        writeln!(f, "{}: likes separated by {separator}, {start} on line {}", self.source.name, first.line)?;
        writeln!(f, "  from     {}\n  to       {}", name(&users[0]), name(&users[1]))?;
        match self.times.as_ref().zip(self.span) {
            Some((times, (earliest, latest))) => {
                let (columns, form) =
                    (Vec::from_iter(time.iter().map(name)).join(", "), times.describe(&self.time_example));
                writeln!(f, "  time     {columns}: {form}\n  first    {earliest}\n  last     {latest}")?;
            }
            None => writeln!(f, "  time     now")?,
        }
        let is_read =
            |column: &usize| users.contains(column) || (self.times.is_some() && time.contains(column));
        for (column, _) in first.filled_cells().filter(|(column, _)| !is_read(column)) {
            writeln!(f, "  unread   {}", name(&column))?;
        }
        write!(f, "  skipped  {}", self.skipped)
    }
}
