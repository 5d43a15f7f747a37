//! Sends the spooled readings, each once, in requests of one device.

use std::cell::Cell;

use anyhow::{Context, Result};
use evenkeel_formats::Batch;
use evenkeel_formats::files::{Spool, Spooled};
use evenkeel_table::Id;
use futures::{TryStreamExt, stream};

use super::{CONCURRENT_REQUESTS, progress};
use crate::client::Client;

/// These keep a request to some 500 write units, which pass in its time while a device still has one
/// shard. Readings pack to less than their JSON, but each day's are an item of their own.
const BATCH_DAYS: usize = 500;
const BATCH_BYTES: usize = 512 << 10;

struct Request {
    device: Id,
    readings: Vec<String>,
    /// With those that were repeats.
    rows: u64,
    bytes: usize,
    days: usize,
}

impl Request {
    fn is_full(&self) -> bool {
        self.readings.len() >= Batch::MAX_READINGS || self.bytes >= BATCH_BYTES || self.days >= BATCH_DAYS
    }
}

/// Returns the number of distinct readings.
pub async fn send(client: &Client, spool: &Spool) -> Result<u64> {
    let (progress, distinct) = (progress(spool.rows)?, Cell::new(0));
    let send = async |request: Request| {
        let body = format!(r#"{{"readings":[{}]}}"#, request.readings.join(","));
        client.post_readings(request.device.as_str(), body).await?;
        distinct.update(|count| count + request.readings.len() as u64);
        progress.inc(request.rows);
        Ok(())
    };
    let mut cursor = spool.by_device_and_time()?;
    let sent =
        stream::iter(requests(cursor.readings()?)).try_for_each_concurrent(CONCURRENT_REQUESTS, send).await;
    progress.finish_and_clear();
    sent.with_context(|| {
        format!("stopped after {} of {} readings; it is safe to run again", progress.position(), spool.rows)
    })?;
    Ok(distinct.get())
}

fn requests(mut sorted: impl Iterator<Item = Result<Spooled>>) -> impl Iterator<Item = Result<Request>> {
    let (mut open, mut previous) = (None::<Request>, None::<Spooled>);
    let day_of = |reading: &Spooled| reading.time.as_second().div_euclid(86_400);
    let mut next = move || {
        while let Some(reading) = sorted.next().transpose()? {
            let is_repeat = previous.as_ref() == Some(&reading);
            let done =
                open.take_if(|request| !is_repeat && (request.device != reading.device || request.is_full()));
            let empty = |device| Request { device, readings: Vec::new(), rows: 0, bytes: 0, days: 0 };
            let request = open.get_or_insert_with(|| empty(reading.device.clone()));
            request.rows += 1;
            if !is_repeat {
                request.readings.push(reading.json(""));
                request.bytes += request.readings.last().map_or(0, String::len);
                request.days += usize::from(previous.as_ref().map(day_of) != Some(day_of(&reading)));
            }
            previous = Some(reading);
            if done.is_some() {
                return Ok(done);
            }
        }
        Ok(open.take())
    };
    std::iter::from_fn(move || next().transpose())
}
