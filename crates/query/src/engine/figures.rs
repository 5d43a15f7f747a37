//! What is known of one field in one row. Series add to it in any order.

use evenkeel_series::{Aggregate, Number, Sum, Value};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::distribution::Distribution;
use crate::{Statistic, json_cost};

/// A device's place in the fleet, and a series' hash. It orders the values of one instant.
pub(super) type Source = (usize, u64);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Figures {
    /// With the sources of its first and its last value.
    aggregate: Option<(Aggregate, Source, Source)>,
    pub(super) increase: Sum,
    time_means: (Sum, u64),
    pub(super) distribution: Distribution,
    latest: Option<Latest>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Latest(pub Timestamp, pub Source, #[serde(with = "TaggedValue")] pub Value);

/// A value's own form is JSON's, which postcard cannot read back.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Value")]
enum TaggedValue {
    Integer(i64),
    Float(f64),
    Text(String),
    Boolean(bool),
}

impl Figures {
    pub(super) fn add(&mut self, more: &Aggregate, source: Source) {
        let Some((all, first, last)) = &mut self.aggregate else {
            return self.aggregate = Some((more.clone(), source, source));
        };
        let (mut earliest, mut latest) = (all.first, all.last);
        if (more.first.time, source) < (earliest.time, *first) {
            (earliest, *first) = (more.first, source);
        }
        if (more.last.time, source) >= (latest.time, *last) {
            (latest, *last) = (more.last, source);
        }
        all.merge(more);
        (all.first, all.last) = (earliest, latest);
    }

    pub(super) fn add_time_mean(&mut self, mean: f64) {
        self.time_means.0.add(Number::Float(mean));
        self.time_means.1 += 1;
    }

    pub(super) fn add_latest(&mut self, new: Latest) {
        if self.latest.as_ref().is_none_or(|old| (new.0, new.1) >= (old.0, old.1)) {
            self.latest = Some(new);
        }
    }

    pub(super) fn has_readings(&self) -> bool {
        self.aggregate.is_some()
    }

    /// What a text that it has counts towards a page's size.
    pub(super) fn text_bytes(&self) -> usize {
        self.latest.as_ref().and_then(|latest| latest.2.as_text()).map_or(0, |text| json_cost(&text))
    }

    pub fn into_latest(self) -> Option<(Timestamp, Value)> {
        self.latest.map(|Latest(time, _, value)| (time, value))
    }

    pub fn values(&mut self, statistics: &[Statistic]) -> Vec<Option<Number>> {
        statistics.iter().map(|statistic| self.value(statistic)).collect()
    }

    fn value(&mut self, statistic: &Statistic) -> Option<Number> {
        let (all, (time_means, series)) = (self.aggregate.as_ref().map(|it| &it.0), self.time_means);
        match statistic {
            Statistic::Count => Some(Number::Integer(all.map_or(0, |all| all.count().cast_signed()))),
            Statistic::Min => Some(all?.min.value),
            Statistic::Max => Some(all?.max.value),
            Statistic::Mean => Some(Number::Float(all?.mean())),
            Statistic::Sum => all?.sum(),
            Statistic::First => Some(all?.first.value),
            Statistic::Last => Some(all?.last.value),
            Statistic::Increase => all.and(self.increase.value()),
            Statistic::TimeMean => (series > 0).then(|| Number::Float(time_means.divided_by(series as f64))),
            Statistic::Stddev => all?.deviation().map(Number::Float),
            Statistic::Percentile(percentile) => self.distribution.at_rank(percentile.rank(all?.count())),
        }
    }
}
