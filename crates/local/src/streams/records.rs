//! Stream records in the shape that Lambda gives them, and Lambda's filters on them.

use aws_sdk_dynamodbstreams::types::Record;
use serde_json::{Value, json};

use crate::wire::REGION;

pub(super) fn for_lambda(record: Record, stream_arn: &str) -> Value {
    let mut event = json!({
        "eventID": record.event_id,
        "eventName": record.event_name.as_ref().map(|name| name.as_str()),
        "eventVersion": "1.1",
        "eventSource": "aws:dynamodb",
        "eventSourceARN": stream_arn,
        "awsRegion": REGION,
    });
    if let Some(identity) = record.user_identity {
        event["userIdentity"] = json!({"type": identity.r#type, "principalId": identity.principal_id});
    }
    if let Some(change) = record.dynamodb {
        event["dynamodb"] = json!({
            "ApproximateCreationDateTime": change.approximate_creation_date_time.map_or(0, |time| time.secs()),
            "SequenceNumber": change.sequence_number,
            "SizeBytes": change.size_bytes.unwrap_or_default(),
            "StreamViewType": change.stream_view_type.as_ref().map(|view| view.as_str()),
        });
        for (name, image) in
            [("Keys", change.keys), ("NewImage", change.new_image), ("OldImage", change.old_image)]
        {
            if let Some(image) = image {
                event["dynamodb"][name] = json!(serde_dynamo::Item::from(image));
            }
        }
    }
    event
}

/// Only exact values are compared, which is all that the template uses.
pub(super) fn passes(filters: &[Value], record: &Value) -> bool {
    filters.is_empty() || filters.iter().any(|pattern| fits(pattern, record))
}

fn fits(pattern: &Value, value: &Value) -> bool {
    match pattern {
        Value::Object(fields) => fields.iter().all(|(name, pattern)| fits(pattern, &value[name])),
        Value::Array(allowed) => allowed.contains(value),
        _ => false,
    }
}
