use std::collections::BTreeMap;
use std::time::Duration;

use axum::{Extension, Json};
use evenkeel_iot::{self as iot, Batch, Device, Range, Value};
use evenkeel_table::{Order, parse_duration};
use jiff::Timestamp;
use serde::{Serialize, Serializer};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{Answer, App, List, Routes, found, list};
use crate::access::{KeyedDevice, OwnDevice, RecentOwnDevice};
use crate::body::Body;
use crate::params::{MAX_READINGS_LIMIT, Params};
use crate::unknown::IgnoredFields;
use crate::{Code, Problem, deadline};

const DEFAULT_BUCKET: Duration = Duration::from_secs(3_600);

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(add_readings, readings))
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
        ("from" = Option<String>, Query, description = "Inclusive: RFC 3339 or an epoch number"),
        ("to" = Option<String>, Query, description = "Exclusive"),
        ("order" = Option<String>, Query, pattern = "^(asc|desc)$", description = "`asc`, the default, or `desc`"),
    ),
    responses((status = 200, description = "A page", body = List<Reading>)))]
async fn readings(app: App, OwnDevice(device): OwnDevice, params: Params) -> Answer<List<Reading>> {
    let order = params.get("order", "asc or desc", |text| match text {
        "asc" => Some(Order::Ascending),
        "desc" => Some(Order::Descending),
        _ => None,
    })?;
    let range = Range { order: order.unwrap_or_default(), ..range(&params)? };
    list(app.iot.readings(&device, range, &params.page_of_at_most(MAX_READINGS_LIMIT)?).await?, Reading::from)
}

/// The newest reading, from either tier
#[utoipa::path(get, path = "/v1/devices/{device}/latest", responses((status = 200, description = "The reading", body = Reading)))]
async fn latest(app: App, OwnDevice(device): OwnDevice) -> Answer<Reading> {
    found(app.iot.latest(&device).await?.map(Reading::from), "device: it has no readings")
}

/// The figures of each numeric field, in whole buckets
#[utoipa::path(get, path = "/v1/devices/{device}/summary",
    params(
        ("from" = Option<String>, Query, description = "Rounded down to a bucket's start"),
        ("to" = Option<String>, Query, description = "Rounded up to a bucket's end"),
        ("every" = Option<String>, Query, description = "The buckets' length, from `1s` to `366d`; `1h` by default"),
    ),
    responses((status = 200, description = "A page", body = List<Bucket>)))]
async fn summary(app: App, OwnDevice(device): OwnDevice, params: Params) -> Answer<List<Bucket>> {
    let every =
        params.get("every", "a duration such as 30s, 5m, 1h or 1d", |text| parse_duration(text).ok())?;
    let (range, page) = (range(&params)?, params.page()?);
    list(
        app.iot.summary(&device, range, every.unwrap_or(DEFAULT_BUCKET), &page, deadline()).await?,
        Bucket::from,
    )
}

fn range(params: &Params) -> Result<Range, Problem> {
    Ok(Range { from: params.instant("from")?, to: params.instant("to")?, order: Order::Ascending })
}
