//! Files with a header and a row for each reading.
//!
//! `layout` finds the header, and `body` tells the rows of data from the others. A first pass makes a `profile`
//! of each column, `plan` decides from those what each column is, and a second pass reads the rows by that plan.

mod body;
mod field;
mod head;
mod header;
mod layout;
mod plan;
mod profile;
mod time_columns;
mod time_search;

use anyhow::Result;
use clap::Args;
use evenkeel_series::{Reading, Values};

use super::intake::Intake;
use super::report::Skipped;
use super::rows::Row;
use super::source::Source;
use crate::files::cells::{Cell, Decimal};
use crate::files::{ReadingOptions, bad_line};
use layout::Layout;
use plan::Plan;
use profile::Profile;

#[derive(Args)]
pub struct Types {
    /// Read this column as text, whatever it looks like. It may repeat
    #[arg(long, value_name = "COLUMN")]
    text: Vec<String>,
    /// Read this column as numbers, also ones such as 007. It may repeat
    #[arg(long, value_name = "COLUMN")]
    number: Vec<String>,
    /// Settles numbers such as 1,234 [default: as the file's other numbers show]
    #[arg(long)]
    decimal: Option<Decimal>,
}

impl Types {
    pub fn names_columns(&self) -> bool {
        !self.text.is_empty() || !self.number.is_empty()
    }
}

pub fn read(source: &Source, options: &ReadingOptions, intake: &mut Intake) -> Result<()> {
    let layout = Layout::find(source, options)?;
    let each_row = |skipped: &mut Skipped, visit: &mut dyn FnMut(&Row) -> Result<()>| {
        body::each_row(source.rows(layout.separator)?, &layout, &options.times, skipped, visit)
    };
    let devices = plan::find_all(&layout, &options.naming.device_column, "--device-column")?;
    let mut profile = Profile::new(layout.names().len(), devices);
    each_row(&mut intake.report.skipped, &mut |row| profile.see(row, &layout, &options.times))?;
    let Plan { mut times, time, fields, needs_study } = Plan::new(&layout, &profile, options, intake.now)?;

    let device_of = |row: &Row| {
        let text = |column: &usize| Cell::text(row.cells.get(*column).unwrap_or_default());
        options.naming.device_id(profile.device_columns.iter().map(text))
    };
    if needs_study {
        each_row(&mut Skipped::default(), &mut |row| {
            times.study(&device_of(row), &time.text(row));
            Ok(())
        })?;
    }
    let start = if options.naming.columns.is_empty() { "header" } else { "first row" };
    intake.report.format =
        format!("a table separated by {}, with its {start} on line {}", layout.separator, layout.header.line);
    each_row(&mut Skipped::default(), &mut |row| {
        let (device, written) = (device_of(row), time.text(row));
        if intake.report.time.is_empty() {
            intake.report.time = format!("{}: {}", time.describe(&layout.names()), times.describe(&written));
        }
        let instant = times.read(&device, &written).map_err(|problem| bad_line(row.line, problem))?;
        let values = fields.iter().filter_map(|field| field.read(row).transpose()).collect::<Result<_, _>>();
        let values = Values::sharing_names(values.map_err(|problem| bad_line(row.line, problem))?);
        intake.add(row.line, &device, Reading::new(instant, values))
    })
}
