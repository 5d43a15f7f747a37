//! Decides what each column is, from the profile and the flags alone. It reads no file.

use std::collections::{HashMap, HashSet};

use crate::files::tagging::TAGS_COLUMN;
use anyhow::Result;
use jiff::Timestamp;

use super::field::{Field, Kind};
use super::layout::Layout;
use super::narrow::Narrow;
use super::profile::{Column, Profile, unnamed};
use super::time_columns::TimeColumns;
use super::time_search::Table;
use crate::files::cells::{Cell, Decimal};
use crate::files::names::is_same;
use crate::files::rows::Separator;
use crate::files::times::{DateOrder, StatedZone, TimeProfile, Times};
use crate::files::{ReadingOptions, Refusal};

/// What a first column without a name is called, unless it only counts the rows.
const ROW_NAME: &str = "row";

pub struct Plan {
    pub time: TimeColumns,
    pub times: Times,
    /// Whether `times` must [study](Times::study) the rows before they are read.
    pub needs_study: bool,
    pub fields: Vec<Field>,
    pub tags: Tags,
    pub narrow: Option<Narrow>,
}

pub enum Tags {
    Columns(Vec<usize>),
    /// This column names each row's.
    StatedIn(usize),
    /// Only a study of the rows can tell.
    Unknown,
}

impl Plan {
    pub fn new(layout: &Layout, profile: &Profile, options: &ReadingOptions, now: Timestamp) -> Result<Self> {
        let names = &layout.names();
        let devices = &profile.device_columns;
        let texts = find_all(layout, &options.types.text, "--text")?;
        let numbers = find_all(layout, &options.types.number, "--number")?;
        let tag_columns = find_all(layout, &options.tagging.tag_column, "--tag-column")?;
        let naming = find_all(layout, options.field_column.as_slice(), "--field-column")?;
        // An export puts it last, after any field of that name.
        let stating = names.iter().rposition(|name| name.trim().eq_ignore_ascii_case(TAGS_COLUMN));
        let table = Table {
            names,
            profile,
            spoken_for: &[&devices[..], &texts, &numbers, &tag_columns, &naming].concat(),
            options,
            now,
        };
        let time = table.time_columns(layout.anchor)?;

        let mut of_time = table.profile_of(&time).cloned().unwrap_or_else(TimeProfile::unknown);
        of_time.divides_days |= time.has_clock_column() && table.date_repeats(&time);
        let stated_order = match time.is_in_parts {
            true => Some(DateOrder::Ymd),
            false => said_of_time(layout, &time).find_map(DateOrder::stated_in),
        };
        let zone = stated_zone(layout, &table, &time);
        let times = options.times.or_in_order(stated_order).settled(
            &of_time,
            zone,
            said_of_time(layout, &time),
            now,
        )?;

        let is_value = |at: &usize| {
            !devices.contains(at)
                && !naming.contains(at)
                && stating != Some(*at)
                && !time.columns().any(|column| column == *at)
        };
        let kind_of = |at: usize| match profile.columns[at] {
            _ if texts.contains(&at) => Kind::Text,
            _ if numbers.contains(&at) => Kind::Number { is_strict: true },
            ref column => Kind::of(names[at], column),
        };
        let kinds = Vec::from_iter((0..names.len()).filter(is_value).map(|at| (at, kind_of(at))));
        // An export's names are as they were stored, whatever its zone is called.
        let is_styled = !options.naming.keep_case
            && !names.contains(&TAGS_COLUMN)
            && time.columns().take(1).any(|at| names[at].contains(char::is_uppercase));
        let mut fields = fields(&table, &kinds, is_styled, layout.separator)?;
        let narrow =
            naming.first().map(|column| Narrow::new(*column, &fields, &profile.columns)).transpose()?;
        for field in fields.iter_mut().filter(|field| matches!(field.kind, Kind::Text | Kind::Mixed)) {
            if !texts.contains(&field.column)
                && narrow.as_ref().is_some_and(|narrow| narrow.is_untyped(field))
            {
                field.kind = Kind::OfManyFields;
            }
        }
        let labels = |narrow: &Narrow| {
            let is_tag = |field: &&Field| narrow.is_tag(field, &profile.columns[field.column]);
            Tags::Columns(fields.iter().filter(is_tag).map(|field| field.column).collect())
        };
        let tags = match stating {
            _ if options.tagging.is_given() => Tags::Columns(tag_columns),
            Some(column) => Tags::StatedIn(column),
            None => narrow.as_ref().map_or(Tags::Unknown, labels),
        };
        Ok(Self { needs_study: times.needs_study(&of_time), time, times, fields, tags, narrow })
    }
}

pub fn find_all(layout: &Layout, wanted: &[String], flag: &str) -> Result<Vec<usize>> {
    wanted.iter().map(|name| find_column(&layout.names(), name, flag, &[layout.anchor])).collect()
}

/// The first column of this name, other than those to `avoid` if there is a choice.
pub fn find_column(names: &[&str], wanted: &str, flag: &str, avoid: &[usize]) -> Result<usize> {
    let found = (0..names.len()).filter(|at| is_same(wanted, Cell::text(names[*at])));
    found.min_by_key(|at| (avoid.contains(at), Cell::text(names[*at]) != wanted)).ok_or_else(|| {
        let known: String = format!("{names:?}").chars().take(300).collect();
        Refusal::BadFile(format!("{flag}: there is no column {wanted:?}; the header has {known}")).into()
    })
}

fn fields(
    table: &Table,
    kinds: &[(usize, Kind)],
    is_styled: bool,
    separator: Separator,
) -> Result<Vec<Field>> {
    let only =
        |marks: &[Decimal]| marks.first().copied().filter(|first| marks.iter().all(|mark| mark == first));
    let numeric = kinds.iter().filter(|(_, kind)| *kind != Kind::Text);
    let marks_of_file =
        Vec::from_iter(numeric.flat_map(|(at, _)| table.profile.columns[*at].numbers.marks.clone()));
    let name_of = |at: usize| {
        let name = Cell::whole_text(table.names[at]);
        if is_styled { name.to_lowercase() } else { name.into() }
    };
    let written: HashSet<_> = kinds.iter().map(|(at, _)| name_of(*at)).collect();

    let (mut fields, mut copies) = (Vec::new(), HashMap::new());
    for &(at, kind) in kinds {
        let column = &table.profile.columns[at];
        let name = match (table.names[at].trim().is_empty(), &column.first) {
            (false, _) => name_of(at),
            (true, None) => continue,
            (true, Some(_)) if at == 0 && column.has_only_digits() => continue,
            (true, Some(_)) if at == 0 => ROW_NAME.into(),
            (true, Some((line, cell))) => return Err(unnamed(*line, cell)),
        };
        // A second column of one name is numbered, so that neither is lost.
        let count: &mut usize = copies.entry(name.clone()).or_default();
        let mut numbered = (*count + 1..)
            .map(|number| (number, if number == 1 { name.clone() } else { format!("{name}_{number}") }));
        let (number, name) =
            numbered.find(|(number, name)| *number == 1 || !written.contains(name)).unwrap_or_default();
        *count = number;
        let decimal = table.options.types.decimal.or(only(&column.numbers.marks)).or(only(&marks_of_file));
        let prefers_point = separator != Separator::Mark(b';');
        fields.push(Field { column: at, name: name.into(), kind, decimal, prefers_point });
    }
    Ok(fields)
}

/// The names of the time's columns, and their cells in the rows of units.
fn said_of_time<'a>(layout: &'a Layout, time: &'a TimeColumns) -> impl Iterator<Item = &'a str> {
    let names = layout.names();
    let units = layout.between.iter().filter(|row| row.mark.is_none());
    let in_units = units.flat_map(|row| time.columns().map(|column| row.cell(column)));
    time.columns().map(move |column| names[column]).chain(in_units)
}

/// The zone in the time's own names and units, or else in a column or a note that is about the zone.
fn stated_zone(layout: &Layout, table: &Table, time: &TimeColumns) -> Option<StatedZone> {
    let in_column = |(name, column): (&&str, &Column)| {
        StatedZone::in_column(name, &column.first.as_ref()?.1, column.varies)
    };
    let in_names = said_of_time(layout, time).find_map(StatedZone::find);
    in_names
        .or_else(|| table.names.iter().zip(&table.profile.columns).find_map(in_column))
        .or_else(|| StatedZone::in_notes(layout.above.iter().chain(&layout.between), layout.separator))
}
