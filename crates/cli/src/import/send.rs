//! Sends the spooled readings, each once, in requests of one device.

use std::cell::Cell;

use anyhow::{Context, Result};
use evenkeel_formats::Batch;
use evenkeel_formats::files::{Sieve, Sifted, Spool, Spooled};
use evenkeel_series::Mode;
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
    mode: Mode,
    readings: Vec<String>,
    /// With those that were repeats.
    rows: u64,
    /// Without those that only add fields to another.
    distinct: u64,
    replaced: u64,
    bytes: usize,
    days: usize,
}

impl Request {
    fn is_full(&self) -> bool {
        self.readings.len() >= Batch::MAX_READINGS || self.bytes >= BATCH_BYTES || self.days >= BATCH_DAYS
    }
}

#[derive(Clone, Copy, Default)]
pub struct Sent {
    pub readings: u64,
    /// The rows that were equal to another, and those that later ones replaced.
    pub repeats: u64,
    pub replaced: u64,
}

pub async fn send(client: &Client, spool: &Spool) -> Result<Sent> {
    let (progress, total) = (progress(spool.rows)?, Cell::new(Sent::default()));
    let send = async |request: Request| {
        let body = format!(r#"{{"readings":[{}]}}"#, request.readings.join(","));
        client.store_readings(request.device.as_str(), request.mode, body).await?;
        let repeats = request.rows - request.readings.len() as u64 - request.replaced;
        total.update(|it| Sent {
            readings: it.readings + request.distinct,
            repeats: it.repeats + repeats,
            replaced: it.replaced + request.replaced,
        });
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
    Ok(total.get())
}

fn requests(mut sorted: impl Iterator<Item = Result<Spooled>>) -> impl Iterator<Item = Result<Request>> {
    let (mut open, mut sieve, mut last_day) = (None::<Request>, Sieve::default(), None);
    let mut next = move || {
        while let Some(reading) = sorted.next().transpose()? {
            let (reading, is_new) = match sieve.sift(reading)? {
                Sifted::New(reading) => (reading, true),
                Sifted::More(reading) => (reading, false),
                dropped => {
                    if let Some(request) = &mut open {
                        request.rows += 1;
                        request.replaced += u64::from(matches!(dropped, Sifted::Replaced));
                    }
                    continue;
                }
            };
            let (json, day, Spooled { device, mode, .. }) =
                (reading.json(""), reading.time.as_second().div_euclid(86_400), reading);
            let done =
                open.take_if(|request| request.device != device || request.mode != mode || request.is_full());
            let empty = || Request {
                device,
                mode,
                readings: Vec::new(),
                rows: 0,
                distinct: 0,
                replaced: 0,
                bytes: 0,
                days: 0,
            };
            let request = open.get_or_insert_with(empty);
            request.rows += 1;
            request.distinct += u64::from(is_new);
            request.bytes += json.len();
            request.days += usize::from(last_day.replace(day) != Some(day));
            request.readings.push(json);
            if done.is_some() {
                return Ok(done);
            }
        }
        Ok(open.take())
    };
    std::iter::from_fn(move || next().transpose())
}
