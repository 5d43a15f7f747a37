use std::collections::BTreeMap;

use axum::http::StatusCode;
use evenkeel_iot::Device;
use evenkeel_query::{Query, Summary, parse_calendar};
use evenkeel_series::{self as series, Value};
use evenkeel_table::Order;
use jiff::Timestamp;
use serde::{Serialize, Serializer};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{Answer, App, List, Routes, found, list};
use crate::Problem;
use crate::access::OwnDevice;
use crate::params::{MAX_READINGS_LIMIT, Params};
use crate::period::Period;
use crate::state::deadline;

const DEFAULT_BUCKET: &str = "1h";

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(readings, delete_readings)).routes(routes!(latest)).routes(routes!(summary))
}

#[derive(Serialize, ToSchema)]
pub(super) struct Reading {
    #[schema(value_type = String, format = DateTime)]
    time: Timestamp,
    #[serde(serialize_with = "values_of")]
    #[schema(value_type = BTreeMap<String, super::described::FieldValue>)]
    values: series::Reading,
    /// The names of the values that are tags. It is left out if there are none, unless the reading's shape has some.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    tags: Option<Vec<String>>,
}

fn values_of<S: Serializer>(reading: &series::Reading, serializer: S) -> Result<S::Ok, S::Error> {
    reading.values().serialize(serializer)
}

impl From<series::Reading> for Reading {
    fn from(reading: series::Reading) -> Self {
        let tags = reading.stated_tags().map(|names| names.into_iter().map(String::from).collect());
        Self { time: reading.time(), values: reading, tags }
    }
}

#[derive(Serialize, ToSchema)]
struct Bucket {
    /// Its start.
    #[schema(value_type = String, format = DateTime)]
    time: Timestamp,
    /// Those that `by` names, or else the readings' own.
    tags: BTreeMap<String, String>,
    fields: BTreeMap<String, Figures>,
}

#[derive(Serialize, ToSchema)]
struct Figures {
    count: u64,
    #[schema(value_type = f64)]
    min: Value,
    #[schema(value_type = f64)]
    max: Value,
    mean: f64,
    /// Exact for integers, while it fits in 64 bits. `null` if it is too large for a float.
    #[schema(value_type = Option<f64>, required)]
    sum: Option<Value>,
    /// The value of the bucket's first reading that has this field.
    #[schema(value_type = f64)]
    first: Value,
    #[schema(value_type = f64)]
    last: Value,
}

impl From<Summary> for Bucket {
    fn from(summary: Summary) -> Self {
        let figures = |f: &series::Aggregate| Figures {
            count: f.count(),
            min: f.min().clone(),
            max: f.max().clone(),
            mean: f.mean(),
            sum: f.sum(),
            first: f.first().clone(),
            last: f.last().clone(),
        };
        Self {
            time: summary.time,
            tags: summary.series.tags().map(|(name, text)| (name.into(), text.into())).collect(),
            fields: summary.figures.iter().map(|(name, field)| (name.into(), figures(field))).collect(),
        }
    }
}

async fn query<'a>(app: &'a App, device: &Device, params: &Params) -> Result<(Query<'a>, Period), Problem> {
    let period = Period::of(params, app.ambient.clock.now())?;
    let mut query = Query::new(&app.iot.store.reader, device.placement(), deadline());
    (query.from, query.to, query.fields) = (period.from, period.to, params.fields());
    for (name, text) in params.tags()? {
        query.tags.wanted.entry(name).or_default().insert(text);
    }
    query.tags.by = params.has("by").then(|| params.each("by").cloned().collect());
    if !query.tags.names_none() {
        query.tags.lent = app.iot.devices.lent_tags(device).await?;
    }
    Ok((query, period))
}

/// Readings from both tiers, in order
#[utoipa::path(get, path = "/v1/devices/{device}/readings",
    params(
        ("from" = Option<String>, Query, description = "Inclusive: RFC 3339, an epoch number, a date, `now` or a time such as `now-24h`"),
        ("to" = Option<String>, Query, description = "Exclusive"),
        ("timezone" = Option<String>, Query, description = "The IANA zone whose midnight a date means; UTC by default"),
        ("field" = Option<Vec<String>>, Query, description = "Only these fields, and only readings that have one. It may repeat"),
        ("tag" = Option<Vec<String>>, Query, description = "`name:text`, for only those series. It may repeat: all names must hold, and any of one name's texts"),
        ("order" = Option<String>, Query, pattern = "^(asc|desc)$", description = "`asc`, the default, or `desc`"),
    ),
    responses((status = 200, description = "A page", body = List<Reading>)))]
async fn readings(app: App, OwnDevice(device): OwnDevice, params: Params) -> Answer<List<Reading>> {
    let order = params.get("order", "asc or desc", |text| match text {
        "asc" => Some(Order::Ascending),
        "desc" => Some(Order::Descending),
        _ => None,
    })?;
    let (query, period) = query(&app, &device, &params).await?;
    let page = period.unpin(params.page_of_at_most(MAX_READINGS_LIMIT)?);
    list(period.pin(query.readings(order.unwrap_or_default(), &page).await?), Reading::from)
}

/// Delete the readings of a range of time
#[utoipa::path(delete, path = "/v1/devices/{device}/readings",
    params(
        ("from" = String, Query, description = "Inclusive: RFC 3339, an epoch number, a date, `now` or a time such as `now-24h`"),
        ("to" = String, Query, description = "Exclusive"),
        ("timezone" = Option<String>, Query, description = "The IANA zone whose midnight a date means; UTC by default"),
    ),
    responses((status = 202, description = "No read shows them any more, and the server will remove their bytes")))]
async fn delete_readings(
    app: App,
    OwnDevice(device): OwnDevice,
    params: Params,
) -> Result<StatusCode, Problem> {
    let Period { from, to, .. } = Period::of(&params, app.ambient.clock.now())?;
    let missing = |name| Problem::invalid(name, "is required; nothing was deleted");
    let (from, to) = (from.ok_or_else(|| missing("from"))?, to.ok_or_else(|| missing("to"))?);
    app.iot.store.writer.delete(&device.placement(), from, to).await?;
    Ok(StatusCode::ACCEPTED)
}

/// The newest reading, from either tier
#[utoipa::path(get, path = "/v1/devices/{device}/latest",
    params(
        ("from" = Option<String>, Query, description = "Only readings from this on, such as `now-1h`"),
        ("to" = Option<String>, Query, description = "Only readings before this, such as `now`"),
        ("timezone" = Option<String>, Query, description = "The IANA zone whose midnight a date means; UTC by default"),
        ("field" = Option<Vec<String>>, Query, description = "Only these fields, and only readings that have one. It may repeat"),
        ("tag" = Option<Vec<String>>, Query, description = "`name:text`, for only those series. It may repeat: all names must hold, and any of one name's texts"),
    ),
    responses((status = 200, description = "The reading", body = Reading)))]
async fn latest(app: App, OwnDevice(device): OwnDevice, params: Params) -> Answer<Reading> {
    let (query, _) = query(&app, &device, &params).await?;
    let is_of_all = query.from.or(query.to).is_none() && !query.is_a_search();
    let none = if is_of_all { "device: it has no readings" } else { "device: it has no such reading" };
    found(query.latest().await?.map(Reading::from), none)
}

/// The figures of each series' numeric fields, in whole buckets
#[utoipa::path(get, path = "/v1/devices/{device}/summary",
    params(
        ("from" = Option<String>, Query, description = "Rounded down to a bucket's start"),
        ("to" = Option<String>, Query, description = "Rounded up to a bucket's end"),
        ("every" = Option<String>, Query, description = "The buckets' length, from `1s` to `366d`, or from `1mo` to `1y`; `1h` by default"),
        ("timezone" = Option<String>, Query, description = "The IANA zone whose calendar buckets and dates follow; UTC by default. Weeks start on Monday"),
        ("field" = Option<Vec<String>>, Query, description = "Only these fields, and only readings that have one. It may repeat"),
        ("tag" = Option<Vec<String>>, Query, description = "`name:text`, for only those series. It may repeat: all names must hold, and any of one name's texts"),
        ("by" = Option<Vec<String>>, Query, description = "Series that agree in these tags are summarised together. It may repeat. An empty one puts all together"),
    ),
    responses((status = 200, description = "A page", body = List<Bucket>)))]
async fn summary(app: App, OwnDevice(device): OwnDevice, params: Params) -> Answer<List<Bucket>> {
    let (query, period) = query(&app, &device, &params).await?;
    let calendar = parse_calendar(params.text("every")?.unwrap_or(DEFAULT_BUCKET), period.zone.clone())?;
    list(period.pin(query.summary(&calendar, &period.unpin(params.page()?)).await?), Bucket::from)
}
