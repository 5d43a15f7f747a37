//! How much one page may hold, and how much work it may take.

use evenkeel_series::Reading;
use evenkeel_store::Scan;

/// A page's items take at most this much JSON, which leaves room for the envelope in 4 MB.
pub const PAGE_BYTES: usize = 3_990_000;
/// More readings than this would weigh too much for one chunk.
pub(crate) const MOST_READINGS: usize = Scan::MAX_WEIGHT / Scan::LEAST_WEIGHT;
/// The most chunks that one page may scan before it returns with a cursor.
pub(crate) const MOST_CHUNKS: usize = 32;

/// How many of these readings fit in one page.
pub(crate) fn fitting(readings: &[Reading]) -> usize {
    const ENVELOPE: usize = r#"{"time":"0000-00-00T00:00:00.000000000Z","values":},"#.len();
    let by = |cost: fn(&Reading) -> usize| {
        let mut bytes = 0;
        let fits = |reading: &&Reading| {
            bytes += ENVELOPE + cost(reading);
            bytes <= PAGE_BYTES
        };
        readings.iter().take_while(fits).count()
    };
    // Measuring means writing each reading out, so it is done only where the page might be too large.
    match by(|reading| reading.values().json_bound()) {
        all if all == readings.len() => all,
        _ => by(|reading| json_cost(reading.values())),
    }
}

/// What a value counts towards a page's size. Lambda escapes the answer once more, and allows 6 MB.
pub fn json_cost(value: &impl serde::Serialize) -> usize {
    let json = serde_json::to_vec(value).unwrap_or_default();
    let escaped = json.len() + json.iter().filter(|byte| matches!(byte, b'"' | b'\\')).count();
    json.len().max(escaped * 2 / 3)
}
