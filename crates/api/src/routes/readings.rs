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
}

fn values_of<S: Serializer>(reading: &series::Reading, serializer: S) -> Result<S::Ok, S::Error> {
    reading.values().serialize(serializer)
}

impl From<series::Reading> for Reading {
    fn from(reading: series::Reading) -> Self {
        Self { time: reading.time(), values: reading }
    }
}

#[derive(Serialize, ToSchema)]
struct Bucket {
    /// Its start.
    #[schema(value_type = String, format = DateTime)]
    time: Timestamp,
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
        let figures = |f: series::Aggregate| Figures {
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
            fields: summary.fields.into_iter().map(|(name, field)| (name, figures(field))).collect(),
        }
    }
}

fn query<'a>(app: &'a App, device: &Device, params: &Params) -> Result<(Query<'a>, Period), Problem> {
    let period = Period::of(params, app.ambient.clock.now())?;
    let mut query = Query::new(&app.iot.store.reader, device.group(), deadline());
    (query.from, query.to, query.fields) = (period.from, period.to, params.fields());
    Ok((query, period))
}

/// Readings from both tiers, in order
#[utoipa::path(get, path = "/v1/devices/{device}/readings",
    params(
        ("from" = Option<String>, Query, description = "Inclusive: RFC 3339, an epoch number, a date, `now` or a time such as `now-24h`"),
        ("to" = Option<String>, Query, description = "Exclusive"),
        ("timezone" = Option<String>, Query, description = "The IANA zone whose midnight a date means; UTC by default"),
        ("field" = Option<Vec<String>>, Query, description = "Only these fields, and only readings that have one. It may repeat"),
        ("order" = Option<String>, Query, pattern = "^(asc|desc)$", description = "`asc`, the default, or `desc`"),
    ),
    responses((status = 200, description = "A page", body = List<Reading>)))]
async fn readings(app: App, OwnDevice(device): OwnDevice, params: Params) -> Answer<List<Reading>> {
    let order = params.get("order", "asc or desc", |text| match text {
        "asc" => Some(Order::Ascending),
        "desc" => Some(Order::Descending),
        _ => None,
    })?;
    let (query, period) = query(&app, &device, &params)?;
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
    app.iot.store.writer.delete(&device.group(), from, to).await?;
    Ok(StatusCode::ACCEPTED)
}

/// The newest reading, from either tier
#[utoipa::path(get, path = "/v1/devices/{device}/latest",
    params(
        ("from" = Option<String>, Query, description = "Only readings from this on, such as `now-1h`"),
        ("to" = Option<String>, Query, description = "Only readings before this, such as `now`"),
        ("timezone" = Option<String>, Query, description = "The IANA zone whose midnight a date means; UTC by default"),
        ("field" = Option<Vec<String>>, Query, description = "Only these fields, and only readings that have one. It may repeat"),
    ),
    responses((status = 200, description = "The reading", body = Reading)))]
async fn latest(app: App, OwnDevice(device): OwnDevice, params: Params) -> Answer<Reading> {
    let (query, _) = query(&app, &device, &params)?;
    let is_of_all = query.from.or(query.to).is_none() && query.fields.is_all();
    let none = if is_of_all { "device: it has no readings" } else { "device: it has no such reading" };
    found(query.latest().await?.map(Reading::from), none)
}

/// The figures of each numeric field, in whole buckets
#[utoipa::path(get, path = "/v1/devices/{device}/summary",
    params(
        ("from" = Option<String>, Query, description = "Rounded down to a bucket's start"),
        ("to" = Option<String>, Query, description = "Rounded up to a bucket's end"),
        ("every" = Option<String>, Query, description = "The buckets' length, from `1s` to `366d`, or from `1mo` to `1y`; `1h` by default"),
        ("timezone" = Option<String>, Query, description = "The IANA zone whose calendar buckets and dates follow; UTC by default. Weeks start on Monday"),
        ("field" = Option<Vec<String>>, Query, description = "Only these fields, and only readings that have one. It may repeat"),
    ),
    responses((status = 200, description = "A page", body = List<Bucket>)))]
async fn summary(app: App, OwnDevice(device): OwnDevice, params: Params) -> Answer<List<Bucket>> {
    let (query, period) = query(&app, &device, &params)?;
    let calendar = parse_calendar(params.text("every")?.unwrap_or(DEFAULT_BUCKET), period.zone.clone())?;
    list(period.pin(query.summary(&calendar, &period.unpin(params.page()?)).await?), Bucket::from)
}
