use std::collections::BTreeMap;

use axum::http::StatusCode;
use axum::{Extension, Json};
use evenkeel_iot::{self as iot, Batch, Device, Range, Value, parse_calendar};
use evenkeel_table::Order;
use jiff::Timestamp;
use serde::{Serialize, Serializer};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{Answer, App, List, Routes, found, list};
use crate::access::{KeyedDevice, OwnDevice, RecentOwnDevice};
use crate::body::Body;
use crate::params::{MAX_READINGS_LIMIT, Params};
use crate::period::Period;
use crate::unknown::IgnoredFields;
use crate::{Code, Problem, deadline};

const DEFAULT_BUCKET: &str = "1h";

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(add_readings, readings, delete_readings))
        .routes(routes!(ingest))
        .routes(routes!(latest))
        .routes(routes!(summary))
}

/// Shapes for the OpenAPI document alone: `Batch` reads the request from its text.
#[expect(dead_code)]
mod described {
    use std::collections::BTreeMap;

    use serde::Serialize;
    use utoipa::ToSchema;

    #[derive(ToSchema)]
    pub struct NewReadings {
        #[schema(max_items = 5_000)]
        readings: Vec<NewReading>,
    }

    #[derive(ToSchema)]
    struct NewReading {
        time: Instant,
        /// At least one, and at most 16 KB as JSON. `null` is an absent field.
        values: BTreeMap<String, Option<Value>>,
    }

    /// RFC 3339 with an offset, or epoch seconds, milliseconds, microseconds or nanoseconds.
    #[derive(Serialize, ToSchema)]
    #[serde(untagged)]
    enum Instant {
        #[schema(format = DateTime)]
        Text(String),
        Epoch(f64),
    }

    /// A 64-bit integer or float, a string or a boolean.
    #[derive(Serialize, ToSchema)]
    #[serde(untagged)]
    pub enum Value {
        Number(f64),
        Text(String),
        Boolean(bool),
    }
}

#[derive(Serialize, ToSchema)]
struct Reading {
    #[schema(value_type = String, format = DateTime)]
    time: Timestamp,
    #[serde(serialize_with = "values_of")]
    #[schema(value_type = BTreeMap<String, described::Value>)]
    values: iot::Reading,
}

fn values_of<S: Serializer>(reading: &iot::Reading, serializer: S) -> Result<S::Ok, S::Error> {
    reading.values().serialize(serializer)
}

impl From<iot::Reading> for Reading {
    fn from(reading: iot::Reading) -> Self {
        Self { time: reading.time(), values: reading }
    }
}

#[derive(Serialize, ToSchema)]
struct Stored {
    /// The number of distinct readings, all of which are now stored.
    stored: usize,
    /// Present with `partial=true`.
    #[serde(skip_serializing_if = "Option::is_none")]
    rejected: Option<Vec<Rejected>>,
}

#[derive(Serialize, ToSchema)]
struct Rejected {
    index: usize,
    code: Code,
    detail: String,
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
    first: Option<Value>,
    #[schema(value_type = f64)]
    last: Option<Value>,
}

impl From<iot::Summary> for Bucket {
    fn from(summary: iot::Summary) -> Self {
        let figures = |f: iot::FieldSummary| Figures {
            count: f.count(),
            min: f.min().clone(),
            max: f.max().clone(),
            mean: f.mean(),
            sum: f.sum(),
            first: f.first().cloned(),
            last: f.last().cloned(),
        };
        Self {
            time: summary.time,
            fields: summary.fields.into_iter().map(|(name, field)| (name, figures(field))).collect(),
        }
    }
}

type StoreAnswer = Result<(Extension<IgnoredFields>, Json<Stored>), Problem>;

/// Store readings
#[utoipa::path(post, path = "/v1/devices/{device}/readings", request_body = described::NewReadings,
    params(("partial" = Option<bool>, Query, description = "Store the good readings, and list the bad ones")),
    responses((status = 200, description = "All are stored", body = Stored)))]
async fn add_readings(
    app: App,
    RecentOwnDevice(device): RecentOwnDevice,
    params: Params,
    body: Body,
) -> StoreAnswer {
    store(app, &device, &params, body).await
}

/// Store readings, as the device itself
#[utoipa::path(post, path = "/v1/ingest/{device}", request_body = described::NewReadings,
    params(("partial" = Option<bool>, Query, description = "Store the good readings, and list the bad ones")),
    responses((status = 200, description = "All are stored", body = Stored)))]
async fn ingest(app: App, KeyedDevice(device): KeyedDevice, params: Params, body: Body) -> StoreAnswer {
    store(app, &device, &params, body).await
}

async fn store(app: App, device: &Device, params: &Params, Body(body): Body) -> StoreAnswer {
    let partial = params.get("partial", "true or false", |text| text.parse().ok())?.unwrap_or(false);
    let mut batch = Batch::parse(&body, app.iot.now(), partial)?;
    let rejected = batch.rejected.drain(..).map(|bad| Rejected {
        index: bad.index,
        code: Code::of(bad.fault),
        detail: bad.detail,
    });
    let rejected = partial.then_some(rejected.collect());
    let ignored = Extension(IgnoredFields(std::mem::take(&mut batch.ignored)));
    Ok((ignored, Json(Stored { stored: app.iot.ingest(device, batch, deadline()).await?, rejected })))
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
    let period = Period::of(&params, app.iot.now())?;
    let range = Range { order: order.unwrap_or_default(), ..period.range };
    let page = period.unpin(params.page_of_at_most(MAX_READINGS_LIMIT)?);
    list(
        period.pin(app.iot.readings_of(&device, range, &params.fields(), &page, deadline()).await?),
        Reading::from,
    )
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
    let Range { from, to, .. } = Period::of(&params, app.iot.now())?.range;
    let missing = |name| Problem::invalid(name, "is required; nothing was deleted");
    let (from, to) = (from.ok_or_else(|| missing("from"))?, to.ok_or_else(|| missing("to"))?);
    app.iot.delete_readings(&device, from, to).await?;
    Ok(StatusCode::ACCEPTED)
}

/// The newest reading, from either tier
#[utoipa::path(get, path = "/v1/devices/{device}/latest",
    params(
        ("to" = Option<String>, Query, description = "Only readings before this, such as `now`"),
        ("timezone" = Option<String>, Query, description = "The IANA zone whose midnight a date means; UTC by default"),
        ("field" = Option<Vec<String>>, Query, description = "Only these fields, and only readings that have one. It may repeat"),
    ),
    responses((status = 200, description = "The reading", body = Reading)))]
async fn latest(app: App, OwnDevice(device): OwnDevice, params: Params) -> Answer<Reading> {
    let params = params.only(&["to", "timezone", "field"]);
    let (to, fields) = (Period::of(&params, app.iot.now())?.range.to, params.fields());
    let none = if to.is_none() && fields.is_all() {
        "device: it has no readings"
    } else {
        "device: it has no such reading"
    };
    found(app.iot.latest_of(&device, to, &fields, deadline()).await?.map(Reading::from), none)
}

/// The figures of each numeric field, in whole buckets
#[utoipa::path(get, path = "/v1/devices/{device}/summary",
    params(
        ("from" = Option<String>, Query, description = "Rounded down to a bucket's start"),
        ("to" = Option<String>, Query, description = "Rounded up to a bucket's end"),
        ("every" = Option<String>, Query, description = "The buckets' length, from `1s` to `366d`, or from `1mo` to `1y`; `1h` by default"),
        ("timezone" = Option<String>, Query, description = "The IANA zone whose calendar buckets and dates follow. With it, weeks start on Monday"),
        ("field" = Option<Vec<String>>, Query, description = "Only these fields, and only readings that have one. It may repeat"),
    ),
    responses((status = 200, description = "A page", body = List<Bucket>)))]
async fn summary(app: App, OwnDevice(device): OwnDevice, params: Params) -> Answer<List<Bucket>> {
    let period = Period::of(&params, app.iot.now())?;
    let calendar = parse_calendar(params.text("every")?.unwrap_or(DEFAULT_BUCKET), period.zone.clone())?;
    let (fields, page) = (params.fields(), period.unpin(params.page()?));
    let buckets = app.iot.summary_of(&device, period.range, &calendar, &fields, &page, deadline()).await?;
    list(period.pin(buckets), Bucket::from)
}
