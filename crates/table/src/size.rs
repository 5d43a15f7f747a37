//! Item sizes by DynamoDB's rules, which decide what a write costs.

use aws_sdk_dynamodb::types::AttributeValue;

use crate::Item;

/// The bytes that DynamoDB counts for an item.
pub fn item_size(item: &Item) -> usize {
    item.iter().map(|(name, value)| name.len() + value_size(value)).sum()
}

/// The write units that one plain write of this item costs in one table or index.
pub fn write_units(item: &Item) -> u32 {
    u32::try_from(item_size(item).div_ceil(1024)).unwrap_or(u32::MAX).max(1)
}

fn value_size(value: &AttributeValue) -> usize {
    let number = |digits: &String| digits.len().div_ceil(2) + 1;
    match value {
        AttributeValue::S(text) => text.len(),
        AttributeValue::N(digits) => number(digits),
        AttributeValue::B(bytes) => bytes.as_ref().len(),
        AttributeValue::Ss(texts) => texts.iter().map(String::len).sum(),
        AttributeValue::Ns(numbers) => numbers.iter().map(number).sum(),
        AttributeValue::Bs(blobs) => blobs.iter().map(|bytes| bytes.as_ref().len()).sum(),
        AttributeValue::L(values) => 3 + values.len() + values.iter().map(value_size).sum::<usize>(),
        AttributeValue::M(fields) => 3 + fields.len() + item_size(fields),
        _ => 1,
    }
}
