//! Which requests to make for some parts of an object.

use std::ops::Range;

/// Passing over this many bytes takes about as long as a request of its own, and costs nothing.
const CHEAP_GAP: u64 = 128 << 10;

/// In order, and with those that lie near each other joined.
pub(crate) fn joined(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let is_near = next.start <= kept.end.saturating_add(CHEAP_GAP);
        if is_near {
            kept.end = kept.end.max(next.end);
        }
        is_near
    });
    ranges
}
