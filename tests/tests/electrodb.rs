//! ElectroDB and this library on one table. It needs Node, and `npm --prefix tests ci`.

use evenkeel_table::{Entity, Index, Nested, Result, Schema, Set};
use evenkeel_tests::{Design, ForeignTable, World};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

struct Planner;

impl Schema for Planner {
    const TYPE_ATTRIBUTE: Option<&str> = Some("__edb_e__");
}

const GSI1: Index = Index::new("gsi1", "gsi1pk", "gsi1sk");

#[derive(Clone, Debug, PartialEq, Entity)]
#[entity(table = Planner, name = "Task", rename_all = "camelCase", lowercase_keys)]
#[entity(partition = "$planner#project_{project}", sort = "$task_1#taskid_{task_id}")]
#[entity(index(
    of_assignee = GSI1,
    partition = "$planner#assignee_{assignee}",
    sort = "$task_1#points_{points:03}#taskid_{task_id}"
))]
struct Task {
    project: String,
    task_id: String,
    assignee: String,
    points: u32,
    labels: Set<String>,
    comments: Vec<String>,
    review: Review,
    #[entity(rename = "__edb_v__")]
    model_version: String,
}

#[derive(Clone, Debug, PartialEq, Nested, Serialize, Deserialize)]
struct Review {
    approved: bool,
}

async fn planner() -> (World, ForeignTable<Planner>) {
    let world = World::new().await;
    let planner =
        Design::keyed(&["pk", "sk"]).index("gsi1", &["gsi1pk", "gsi1sk"]).create(&world.stack).await;
    (world, planner)
}

async fn electrodb(world: &World, table: &ForeignTable<Planner>, operation: &str, input: Value) -> Value {
    let program = concat!(env!("CARGO_MANIFEST_DIR"), "/programs/electrodb_client.js");
    let endpoint = &world.dynamodb_endpoint().await;
    let mut node = tokio::process::Command::new("node");
    let output = node.args([program, endpoint, &table.name, operation, &input.to_string()]).output().await;
    let output = output.expect("this test needs Node");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn task() -> (Task, Value) {
    let task = Task {
        project: "Ærø #1".into(),
        task_id: "T-7".into(),
        assignee: "Ann".into(),
        points: 8,
        labels: Set::from_iter(["bug".into()]),
        comments: Vec::new(),
        review: Review { approved: false },
        model_version: "1".into(),
    };
    let json = json!({
        "project": "Ærø #1", "taskId": "T-7", "assignee": "Ann", "points": 8, "labels": ["bug"], "comments": [],
        "review": {"approved": false},
    });
    (task, json)
}

#[tokio::test]
async fn we_read_and_update_what_electrodb_wrote() -> Result<()> {
    let ((world, planner), (task, mut theirs)) = (planner().await, task());
    (theirs["colour"], theirs["review"]["by"]) = ("red".into(), "Bob".into());
    electrodb(&world, &planner, "create", theirs.clone()).await;
    let key = || Task::key("Ærø #1", "T-7");
    assert_eq!(planner.get(key()).await?.as_ref(), Some(&task));
    assert_eq!(planner.all(Task::of_assignee("ANN").since(8_u32).before(10_u32)).await?, [task]);

    planner
        .update(key())
        .set(Task::REVIEW.field(Review::APPROVED), true)
        .append(Task::COMMENTS, ["ok".into()])
        .await?;
    planner.patch(key(), |task| Some(Task { assignee: "Cy".into(), points: 13, ..task? })).await?;
    (theirs["review"]["approved"], theirs["comments"]) = (true.into(), json!(["ok"]));
    (theirs["assignee"], theirs["points"]) = ("Cy".into(), 13.into());
    let found = electrodb(&world, &planner, "ofAssignee", json!({"assignee": "Cy", "points": 13})).await;
    assert_eq!(found, json!([theirs]));
    Ok(())
}

#[tokio::test]
async fn electrodb_reads_and_updates_what_we_wrote() -> Result<()> {
    let ((world, planner), (task, json)) = (planner().await, task());
    electrodb(&world, &planner, "create", json.clone()).await;
    let theirs = planner.raw().await;
    planner.delete(Task::key(&task.project, &task.task_id)).await?;
    planner.create(&task).await?;
    assert_eq!(planner.raw().await, theirs);

    assert_eq!(
        electrodb(&world, &planner, "ofProject", json!({"project": task.project})).await,
        json!([json])
    );
    electrodb(&world, &planner, "comment", json!({"project": task.project, "taskId": task.task_id})).await;
    assert_eq!(planner.all(Task::query(&task.project)).await?[0].comments, ["from node"]);
    Ok(())
}
