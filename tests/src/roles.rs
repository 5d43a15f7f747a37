//! What IAM would make of a call: the actions and resources it needs, and whether a role has them.

use evenkeel_local::template::Template;
use evenkeel_local::wire::Call;
use serde_json::Value;

/// Pairs such as `("dynamodb:Query", "LikeTable/index/reverse")` and `("s3:PutObject", "ArchiveBucket/readings/…")`.
pub fn needs(template: &Template, call: &Call) -> Vec<(String, String)> {
    if call.is_publish() {
        return vec![("sns:Publish".into(), "AlertTopic".into())];
    }
    let Some(operation) = call.operation() else { return s3_needs(template, call) };
    let need = |action: &str, name: &str| {
        let table =
            template.tables.iter().find(|table| table.name == name).map_or(name, |table| &table.logical_id);
        (format!("dynamodb:{action}"), table.to_owned())
    };
    let request = call.json();
    match operation {
        "BatchGetItem" | "BatchWriteItem" => {
            request["RequestItems"].as_object().unwrap().keys().map(|table| need(operation, table)).collect()
        }
        "TransactWriteItems" | "TransactGetItems" => {
            let steps = request["TransactItems"]
                .as_array()
                .unwrap()
                .iter()
                .flat_map(|step| step.as_object().unwrap());
            steps
                .map(|(kind, step)| need(&format!("{kind}Item"), step["TableName"].as_str().unwrap()))
                .collect()
        }
        _ => {
            let (action, table) = need(operation, request["TableName"].as_str().unwrap());
            vec![(
                action,
                request["IndexName"].as_str().map_or(table.clone(), |index| format!("{table}/index/{index}")),
            )]
        }
    }
}

fn s3_needs(template: &Template, call: &Call) -> Vec<(String, String)> {
    let url = reqwest::Url::parse(call.request.uri()).unwrap();
    let (bucket, key) = url.path()[1..].split_once('/').unwrap_or((&url.path()[1..], ""));
    let bucket = template.buckets.iter().find(|(_, name)| *name == bucket).unwrap().0;
    let on_object = |action: &str, key: &str| (format!("s3:{action}"), format!("{bucket}/{key}"));
    match (call.request.method(), key) {
        ("GET", "") => vec![("s3:ListBucket".into(), bucket.clone())],
        ("GET", key) => vec![on_object("GetObject", key)],
        ("PUT", key) => vec![on_object("PutObject", key)],
        ("POST", "") => {
            let keys = str::from_utf8(call.request.body().bytes().unwrap()).unwrap().split("<Key>").skip(1);
            keys.map(|rest| on_object("DeleteObject", rest.split_once('<').unwrap().0)).collect()
        }
        (method, _) => panic!("no rule for S3's {method} {url}"),
    }
}

pub fn allows(statements: &[Value], (action, resource): &(String, String)) -> bool {
    let texts = |value: &Value| -> Vec<String> {
        serde_json::from_value(value.clone()).unwrap_or_else(|_| vec![value.as_str().unwrap().into()])
    };
    let covers = |pattern: &String| {
        let pattern = pattern.replace(".Arn", "").replace(['$', '{', '}'], "");
        pattern.strip_suffix('*').map_or(pattern == *resource, |prefix| resource.starts_with(prefix))
    };
    statements.iter().any(|it| {
        it["Effect"] == "Allow"
            && texts(&it["Action"]).contains(action)
            && texts(&it["Resource"]).iter().any(covers)
    })
}
