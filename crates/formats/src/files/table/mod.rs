//! Files with a header and a row for each reading.
//!
//! `layout` finds the header, and `body` tells the rows of data from the others. A first pass makes a `profile`
//! of each column, `plan` decides from those what each column is, and a last pass reads the rows by that plan.
//! If the plan leaves the `tags` open, a pass between those two finds them.
//! `day_rows` and `narrow` are for tables in which a row is more than a reading, or less.

mod body;
mod day_rows;
mod field;
mod head;
mod header;
mod layout;
mod narrow;
mod plan;
mod profile;
mod tags;
mod time_columns;
mod time_search;

use anyhow::{Result, ensure};
use clap::Args;
use evenkeel_series::{Reading, SeriesCache, Values};

use super::intake::Intake;
use super::points::Points;
use super::report::Skipped;
use super::rows::Row;
use super::source::Source;
use super::tagging::stated_tags;
use crate::files::cells::{Cell, Decimal};
use crate::files::{ReadingOptions, Refusal, bad_line};
use day_rows::DayRows;
use field::Kind;
use layout::Layout;
use plan::{Plan, Tags};
use profile::Profile;
use tags::Study;

#[derive(Args, Clone)]
pub struct Types {
    /// Read this column as text, whatever it looks like. It may repeat
    #[arg(long, value_name = "COLUMN")]
    text: Vec<String>,
    /// Read this column as numbers, also ones such as 007. It may repeat
    #[arg(long, value_name = "COLUMN")]
    number: Vec<String>,
    /// Settles numbers such as 1,234 [default: as the file's other numbers show]
    #[arg(long)]
    pub decimal: Option<Decimal>,
}

impl Types {
    pub fn names_columns(&self) -> bool {
        !self.text.is_empty() || !self.number.is_empty()
    }
}

pub fn read(source: &Source, options: &ReadingOptions, intake: &mut Intake) -> Result<()> {
    let written = Layout::find(source, options)?;
    let days = DayRows::find(&written)?;
    let layout = days.as_ref().map_or_else(|| written.clone(), |days| days.layout(&written));
    let each_row = |skipped: &mut Skipped, visit: &mut dyn FnMut(&Row) -> Result<()>| {
        body::each_row(source.rows(written.separator)?, &written, &options.times, skipped, &mut |row| {
            match &days {
                Some(days) => days.split(row).try_for_each(|row| visit(&row)),
                None => visit(row),
            }
        })
    };
    let options = &days.as_ref().map_or_else(|| options.clone(), |days| days.options(&written, options));
    let devices = plan::find_all(&layout, &options.naming.device_column, "--device-column")?;
    let mut profile = Profile::new(layout.names().len(), devices);
    each_row(&mut intake.report.skipped, &mut |row| profile.see(row, &layout, &options.times))?;
    let Plan { mut times, time, mut fields, tags, narrow, needs_study } =
        Plan::new(&layout, &profile, options, intake.now)?;
    let problem = "each row is a day, and its date is not clear; give --time-column and --time-format";
    let has_clock = time.columns().any(|column| column + 2 == layout.names().len());
    ensure!(days.is_none() || profile.rows == 0 || has_clock, Refusal::BadFile(problem.into()));
    if !matches!(tags, Tags::StatedIn(_)) {
        intake.suspect_codes();
    }

    let device_of = |row: &Row| options.naming.device_id(cells_of(row, &profile.device_columns));
    let (tag_columns, stating_column) = match tags {
        Tags::Columns(columns) => (columns, None),
        Tags::StatedIn(column) => (Vec::new(), Some(column)),
        Tags::Unknown => {
            let mut study = Study::new(
                &fields,
                &profile.columns,
                time.columns().all(|column| profile.columns[column].repeats),
            );
            if study.needs_rows() {
                each_row(&mut Skipped::default(), &mut |row| {
                    let written = time.text(row);
                    study.see(row, &device_of(row), &written, times.plainly(&written));
                    Ok(())
                })?;
            }
            let (found, mut agreed) = (study.finish(), Vec::new());
            for field in &fields {
                let guess =
                    tags::guess(field, &profile.columns[field.column], &found, intake.device.is_some());
                agreed.extend(intake.spool.guesses.add(&field.name, guess)?.then_some(field.column));
            }
            (agreed, None)
        }
    };
    let mut tag_names = Vec::new();
    for field in fields.iter_mut().filter(|field| tag_columns.contains(&field.column)) {
        field.kind = Kind::Text;
        tag_names.push(field.name.clone());
    }
    let problem = "--tag-column: every column of values would be a tag, and a reading needs a field";
    ensure!(tag_names.is_empty() || tag_names.len() < fields.len(), Refusal::BadUsage(problem.into()));
    // Each series has its own clock, which is put back once.
    let clock_of = |row: &Row| {
        let others =
            tag_columns.iter().chain(narrow.as_ref().map(|it| &it.column)).map(|column| row.cell(*column));
        others.fold(device_of(row), |key, cell| key + "\n" + cell)
    };
    if needs_study {
        each_row(&mut Skipped::default(), &mut |row| {
            times.study(&clock_of(row), &time.text(row));
            Ok(())
        })?;
    }
    let mut known = SeriesCache::default();
    let points = Points::new()?;
    let start = if options.naming.columns.is_empty() { "header" } else { "first row" };
    let separated =
        if source.is_sheet { String::new() } else { format!(" separated by {}", layout.separator) };
    let of_days = if days.is_some() { " and a row for each day" } else { "" };
    intake.report.format =
        format!("a table{separated}, with its {start} on line {}{of_days}", written.first_line());
    each_row(&mut Skipped::default(), &mut |row| {
        let device = intake.device_id(&options.naming, cells_of(row, &profile.device_columns));
        let (device, written) = (device.map_err(|problem| bad_line(row.line, problem))?, time.text(row));
        if intake.report.time.is_empty() {
            intake.report.time = format!("{}: {}", time.describe(&layout.names()), times.describe(&written));
        }
        let instant = times.read(&clock_of(row), &written).map_err(|problem| bad_line(row.line, problem))?;
        let values = fields.iter().filter_map(|field| field.read(row).transpose()).collect::<Result<_, _>>();
        let values = Values::new(values.map_err(|problem| bad_line(row.line, problem))?);
        let stated = stating_column
            .map(|column| stated_tags(&Cell::whole_text(row.cell(column)), &values))
            .transpose();
        let stated = stated.map_err(|problem| bad_line(row.line, problem))?;
        let is_tag = |name: &str| stated.as_ref().unwrap_or(&tag_names).iter().any(|tag| **tag == *name);
        let (series, fields) = known.split(values, is_tag);
        let Some(narrow) = &narrow else {
            return intake.add(row.line, &device, Reading::in_series(instant, series, fields));
        };
        let part = narrow.part(device, Cell::text(row.cell(narrow.column)), &series, &fields);
        points.add(row.line, instant, &part.map_err(|problem| bad_line(row.line, problem))?, intake)
    })?;
    points.join("name the column that tells them apart with --tag-column", intake)
}

fn cells_of<'a>(row: &'a Row, columns: &'a [usize]) -> impl ExactSizeIterator<Item = &'a str> + Clone {
    columns.iter().map(|column| Cell::text(row.cells.get(*column).unwrap_or_default()))
}
