//! How a `SELECT` is best read. It is a guess at first, because nothing lists the fields and their types beforehand.

use std::collections::BTreeSet;
use std::sync::Arc;

use evenkeel_series::{Fields, Rollup};

use super::sent;
use crate::engine::Detail;
use crate::influxql::name::{Kind, Name};
use crate::influxql::plan::{Call, Operand, Reduction, Select};

/// With more fields than this, all are read.
const MOST_NAMED: usize = 1_000;

#[derive(Clone)]
pub(super) struct Guess {
    /// The names that are compared with texts. A tag that a series lacks is empty, but a field that it lacks is null.
    pub tags: BTreeSet<Arc<str>>,
    /// Whether a call needs texts that a rollup does not keep.
    pub needs_texts: bool,
}

impl Guess {
    pub fn first(select: &Select) -> Self {
        Self { tags: select.filter.compared_with_text(), needs_texts: false }
    }

    pub fn is_a_tag(&self, (name, kind): &Operand) -> bool {
        *kind == Kind::Tag || (*kind == Kind::Either && self.tags.contains(name))
    }

    pub fn detail(&self, select: &Select) -> Detail {
        let (calls, every) = (&select.outputs.calls, select.every());
        let is_of_quarters =
            every.is_none_or(|every| every.as_nanos().is_multiple_of(Rollup::QUARTER.as_nanos()));
        if self.needs_texts || !select.filter.condition.leaves().all(|operand| self.is_a_tag(operand)) {
            Detail::Readings
        } else if calls.is_empty() {
            if wants_latest_rows(select) { Detail::Last } else { Detail::Readings }
        } else if select.outputs.keys().next().is_some()
            || !is_of_quarters
            || !calls.iter().all(|it| it.reduction.adds_up())
        {
            Detail::Readings
        } else if every.is_none() && calls.iter().all(|it| it.reduction == Reduction::Last) {
            Detail::Last
        } else {
            Detail::Figures(select.buckets.clone())
        }
    }
}

/// Whether it asks for just the last row of each of several tables.
fn wants_latest_rows(select: &Select) -> bool {
    select.is_descending
        && select.rows.end() == Some(1)
        && select.subqueries.is_empty()
        && !has_one_table(select)
}

fn has_one_table(select: &Select) -> bool {
    select.by.is_empty() && select.subqueries.is_empty() && matches!(select.measurements[..], [Name::Is(_)])
}

/// Whether a read in its order can end once it has enough for `LIMIT`. Of several tables, another may always turn up.
pub(super) fn can_end_early(select: &Select) -> bool {
    let gives_each_bucket = |call: &Call| {
        let is_one_track = call.field.exact().is_some() && call.transformations.is_empty();
        // Read backwards, the readings of one instant would come in another order.
        let minds_order =
            select.is_descending && matches!(call.reduction, Reduction::First | Reduction::Last);
        let has_a_value = call.reduction.is_filled() && !matches!(call.reduction, Reduction::Percentile(_));
        select.every().is_some() && is_one_track && has_a_value && !minds_order
    };
    select.rows.limit.is_some() && has_one_table(select) && select.outputs.calls.iter().all(gives_each_bucket)
}

/// Whether its readings are best read from the last to the first.
pub(super) fn reads_backwards(select: &Select) -> bool {
    select.is_descending && (select.outputs.calls.is_empty() || can_end_early(select))
}

/// The stored fields that it may need.
pub(super) fn fields(select: &Select) -> Fields {
    let shown = select.outputs.keys().filter(|key| key.kind != Kind::Tag).map(|key| key.name.exact());
    let compared =
        select.filter.condition.leaves().filter(|(_, kind)| *kind != Kind::Tag).map(|(name, _)| Some(name));
    let names = shown.chain(select.outputs.calls.iter().map(|call| call.field.exact())).chain(compared);
    names.collect::<Option<_>>().map_or(Fields::ALL, |names| stored(select, &names))
}

/// The stored fields that can have these names in its measurements.
pub(super) fn stored(select: &Select, names: &BTreeSet<&Arc<str>>) -> Fields {
    let measurements: Option<BTreeSet<_>> = select.measurements.iter().map(Name::exact).collect();
    match measurements {
        Some(measurements) if names.len() * measurements.len() <= MOST_NAMED => measurements
            .iter()
            .flat_map(|it| names.iter().flat_map(|name| sent::stored_names(it, name)))
            .collect(),
        _ => Fields::ALL,
    }
}
