//! A model makes its table, describes it, and is checked against one.

use std::time::{Duration, Instant};

use evenkeel_table::{
    Entity, Error, Expiry, FindingKind, Index, KeyType, Model, Result, Schema, Set, Stored, TestTable,
};
use evenkeel_tests::{Design, World};
use expect_test::{expect, expect_file};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::library::existing_tables::{assert_invalid, at};

struct Library;

impl Schema for Library {
    const PARTITION_KEY: &str = "PK";
    const SORT_KEY: Option<&str> = Some("SK");
    const TYPE_ATTRIBUTE: Option<&str> = None;
}

const BY_DUE: Index = Index::new("by-due", "GSI1PK", "GSI1SK");
const BY_EMAIL: Index = Index::unsorted("by-email", "Email").including(&["Name", "Email"]);
const BY_FINE: Index = Index::local("by-fine", "Fine").sort_key_type(KeyType::Number).including(&[]);
const BY_SHELF: Index = Index::new("by-shelf", "Branch", "Shelf").and_sort_key("Fine", KeyType::Number);

/// Someone who may borrow
/// books.
///
/// This paragraph is left out.
#[derive(Debug, Entity)]
#[entity(table = Library, rename_all = "PascalCase", partition = "READER#{id}", sort = "PROFILE")]
#[entity(index(by_email = BY_EMAIL, partition = email))]
struct Reader {
    id: String,
    name: String,
    email: Option<String>,
    addresses: Vec<Address>,
    cards: Set<u32>,
    #[entity(version, default)]
    version: u64,
}

#[derive(Debug, Serialize, Deserialize)]
struct Address {
    city: String,
}

#[derive(Debug, Entity)]
#[entity(table = Library, rename_all = "PascalCase", partition = "READER#{reader}", sort = "LOAN|{book:06}")]
#[entity(index(due = BY_DUE, partition = "DUE", sort = "{due:padded_epoch_seconds}"))]
#[entity(index(by_fine = BY_FINE, sort = fine), index(on_shelf = BY_SHELF, partition = branch, sort = [shelf, fine]))]
struct Loan {
    reader: String,
    book: u32,
    #[entity(spelling = "%FT%T")]
    due: Option<Timestamp>,
    fine: Option<f64>,
    branch: Option<String>,
    shelf: Option<String>,
    #[entity(expiry = "show", rename = "on")]
    forget_at: Option<Expiry>,
}

fn model() -> Model<Library> {
    Model::of::<Reader>().with::<Loan>().with::<Reader>()
}

fn loan(book: u32, due: &str) -> Loan {
    let due = Some(at(due));
    Loan { reader: "ann".into(), book, due, fine: None, branch: None, shelf: None, forget_at: None }
}

#[test]
fn a_model_is_printed_for_cloud_formation_for_people_and_for_workbench() -> Result<()> {
    expect_file!["model/library.yaml"].assert_eq(&model().cloud_formation("LibraryTable")?);
    expect_file!["model/library.md"].assert_eq(&model().markdown("Library")?);
    let (samples, now) = ([loan(7, "2020-06-21T12:00:00").to_item()?], at("2020-06-21T19:18:00"));
    expect_file!["model/library.json"].assert_eq(&model().workbench("Library", &samples, now)?);
    assert_invalid(model().cloud_formation("library: table"), "letters and digits");
    Ok(())
}

#[tokio::test]
async fn a_created_table_is_as_its_model_says_and_a_test_s_goes_when_dropped() -> Result<()> {
    let world = World::new().await;
    let library: TestTable<_> = model().test_table_at(&world.dynamodb_endpoint().await).await?;
    let dues = ["1970-01-01T00:00:00", "1999-01-01T00:00:00", "2020-01-01T00:00:00"];
    library.put_all(&Vec::from_iter((0..).zip(dues).map(|(book, due)| loan(book, due)))).await?;
    let report = model().check(&library).await?;
    assert!(report.is_clean() && report.is_whole_table, "{report}");
    assert_eq!(report.counts, [("Reader", 0), ("Loan", 3)]);

    let books =
        async |query| Vec::from_iter(library.all::<Loan>(query).await.unwrap().iter().map(|it| it.book));
    assert_eq!(books(Loan::due().before(at("2010-01-01T00:00:00"))).await, [0, 1]);
    assert_eq!(books(Loan::due().since(Timestamp::MIN).through(Timestamp::MAX)).await, [0, 1, 2]);
    assert_eq!(books(Loan::due().through(at("1969-01-01T00:00:00"))).await, [0; 0]);
    assert_invalid(library.put(&loan(9, "1969-01-01T00:00:00")).await, "from 1970 to 2286");

    assert!(matches!(model().create_table(&library).await, Err(Error::Refused(_))));
    let table = library.clone();
    drop(library);
    assert!(model().check(&table).await.unwrap_err().to_string().contains("not found"));
    Ok(())
}

#[derive(Entity)]
#[entity(table = Library, partition = "READER#{reader}", sort = "LOAN|{code}")]
struct OldLoan {
    reader: String,
    code: String,
}

#[tokio::test]
async fn a_check_reports_each_difference_once_and_only_reads() -> Result<()> {
    let world = World::new().await;
    let design = Design::keyed(&["PK", "SK"])
        .index("by-due", &["GSI1PK", "GSI1SK"])
        .partial_index("by-email", &["Email"], &["Nickname"])
        .global_index("by-fine", &["PK", "Fine:N"])
        .index("theirs", &["GSI2PK"]);
    let library = design.create::<Library>(&world.stack).await;
    let reader = |id: &str, mut item: serde_json::Value| {
        (item["PK"], item["SK"]) = (format!("READER#{id}").into(), "PROFILE".into());
        item
    };
    let lent = |book: &str, mut item: serde_json::Value| {
        (item["PK"], item["SK"]) = ("READER#ann".into(), format!("LOAN|{book}").into());
        item
    };
    for item in [
        reader("ann", json!({"Name": "Ann", "Addresses": [], "Nickname": null})),
        reader(
            "bob",
            json!({"Name": "Bob", "Addresses": [{"city": "Oslo", "zip": 1}], "Note": "x", "Cards": [1]}),
        ),
        reader("cy", json!({"Name": "Cy", "Addresses": [], "GSI2PK": "vip"})),
        reader("di", json!({"Addresses": []})),
        lent("000001", json!({"Due": "2020-06-21T00:00:00"})),
        lent("000002", json!({"Due": "2020-06-21T00:00:00", "GSI1PK": "DUE", "GSI1SK": "2020-06-21"})),
        lent("000003", json!({"Due": "1960-06-21T00:00:00"})),
        lent("000004", json!({"Fine": 9_007_199_254_740_993_u64})),
        lent("5", json!({})),
        lent("000006", json!({"on": 1_592_767_080_000_u64})),
        json!({"PK": "BOOK#1", "SK": "COPY:\n1"}),
    ] {
        library.put_plain(item).await;
    }
    world.tap.take();
    let report = model().check(&library).rate(10_000).await?;
    let is_a_read = |operation: &str| operation == "Scan" || operation.starts_with("Describe");
    assert!(world.tap.take().iter().all(|call| is_a_read(&call.operation)));
    let mut findings = Vec::from_iter(report.findings.iter().map(|it| format!("{:?}: {it}\n", it.kind)));
    findings.sort();
    expect![[r#"
        Attribute: a put of Loan would change attribute Fine (1 item)
            READER#ann, LOAN|000004
        Attribute: a put of Reader would change attribute Cards (1 item)
            READER#bob, PROFILE
        Attribute: a put of Reader would lose attribute Addresses[].zip (1 item)
            READER#bob, PROFILE
        Attribute: a put of Reader would lose attribute GSI2PK (1 item)
            READER#cy, PROFILE
        Attribute: a put of Reader would lose attribute Note (1 item)
            READER#bob, PROFILE
        Expiry: TTL is off, so nothing deletes items by on
        Expiry: attribute on of a stored Loan is not in seconds, so it never expires (1 item)
            READER#ann, LOAN|000006
        Index: index by-email does not hold Name, which is declared
        Index: index by-fine is global, and is declared as local
        Index: index by-shelf is declared, and the table does not have it
        IndexEntry: a put of Loan would give it other keys in index by-due (1 item)
            READER#ann, LOAN|000002
        IndexEntry: a put of Loan would give it other keys in index by-fine (1 item)
            READER#ann, LOAN|000004
        IndexEntry: a put of Reader would take it out of index theirs (1 item)
            READER#cy, PROFILE
        IndexEntry: a stored Loan is not in index by-due, so a query of that misses it (1 item)
            READER#ann, LOAN|000001
        UndeclaredIndex: no entity declares index theirs, with the partition key GSI2PK (S) and no sort key
        Unreadable: a stored Loan has another key than its declaration gives (1 item)
            READER#ann, LOAN|5 (Key("READER#ann", Some("LOAN|5")), not Key("READER#ann", Some("LOAN|000005")))
        Unreadable: attribute Name of a stored Reader is missing (1 item)
            READER#di, PROFILE
        Unrecognised: no entity recognises the keys PK BOOK#…, SK COPY:… (1 item)
            BOOK#1, COPY:�1
        Unwritable: a put of Loan is refused (1 item)
            READER#ann, LOAN|000003 (key GSI1SK: due must be a time from 1970 to 2286)
    "#]]
    .assert_eq(&findings.concat());

    let report = model().with::<OldLoan>().check(&library).rate(10_000).await?;
    let shared = report.findings.iter().find(|finding| finding.kind == FindingKind::Ambiguous).unwrap();
    assert_eq!(
        (&*shared.message, shared.items, shared.examples.len()),
        ("Loan and OldLoan recognise the same items", 6, 3)
    );
    Ok(())
}

struct Typed;
impl Schema for Typed {}

#[derive(Entity)]
#[entity(table = Typed, name = "page", partition("site", site), sort("page", number))]
struct Page {
    site: u32,
    number: u32,
    text: String,
}

#[tokio::test]
async fn a_sample_is_spread_over_the_table_and_keeps_to_its_rate() -> Result<()> {
    let table = Model::of::<Page>().test_table().await?;
    let page = |(site, number)| Page { site, number, text: "x".repeat(4_000) };
    table.put_all(&Vec::from_iter((0..400).map(|number| (0, number)).map(page))).await?;
    for number in 0..120 {
        let item = json!({"pk": format!("other#{number}"), "sk": "x", "type": format!("type {number}")});
        let put = table.client().put_item().table_name(table.name());
        put.set_item(Some(serde_dynamo::to_item(item).unwrap())).send().await.unwrap();
    }
    let start = Instant::now();
    let report = Model::of::<Page>().check(&table).sample(100).rate(100).await?;
    // Only a check that is too fast can fail this.
    assert!(
        report.read_units >= 16.0 && start.elapsed() >= Duration::from_secs_f64(report.read_units / 100.0)
    );
    let pages = report.counts[0].1;
    assert!(report.sampled == 100 && !report.is_whole_table && pages < 20, "{report}");
    let strangers =
        report.findings.iter().filter(|it| it.kind == FindingKind::Unrecognised).map(|it| it.items);
    assert_eq!((strangers.clone().count(), strangers.sum::<usize>()), (51, 100 - pages));
    assert_invalid(Model::of::<Page>().check(&table).rate(0).await, "at least 1");
    Ok(())
}

#[tokio::test]
async fn a_check_names_a_schema_that_is_not_the_table_s() -> Result<()> {
    let world = World::new().await;
    let other_keys = Design::keyed(&["pk", "sk:N"]).create::<Typed>(&world.stack).await;
    other_keys.put_plain(json!({"pk": "a", "sk": 1})).await;
    let text = Model::of::<Page>().check(&other_keys).await?.to_string();
    expect![[r#"
        Table pages: 1 finding.
        No item was read.
        - the table has the partition key pk (S) and the sort key sk (N), and the schema has the partition key pk (S) and the sort key sk (S)
    "#]].assert_eq(&text.replace(&other_keys.name, "pages"));

    let expiring = Model::of::<Session>().test_table().await?;
    let item = serde_dynamo::to_item(json!({"pk": "site#0000000001", "sk": "page#0000000001"})).unwrap();
    expiring.client().put_item().table_name(expiring.name()).set_item(Some(item)).send().await.unwrap();
    let text = Model::of::<Page>().check(&expiring).rate(1_000).await?.to_string();
    expect![[r#"
        Table pages: 2 findings.
        Read 1 item, the whole table, for 16.5 units at 1000 a second or less on average.
        Recognised 0 Page.
        - TTL deletes items by ends_at, and no entity declares that expiry
        - no entity recognises items without type, the schema's TYPE_ATTRIBUTE (1 item)
            site#0000000001, page#0000000001
    "#]]
    .assert_eq(&text.replace(expiring.name(), "pages"));
    Ok(())
}

#[derive(Entity)]
#[entity(table = Typed, name = "session", partition("session"), sort("session"))]
struct Session {
    #[entity(expiry = "hide")]
    ends_at: Expiry,
}

const BY_TITLE: Index = Index::unsorted("by-title", "title").including(&["title"]);
const BY_LENGTH: Index = Index::local("by-length", "length");

#[derive(Entity)]
#[entity(table = Typed, name = "site", partition("site", id), sort("site", edition))]
#[entity(index(by_title = BY_TITLE, partition = title), index(by_length = BY_LENGTH, sort = length))]
struct Site {
    id: u32,
    edition: u32,
    title: Option<String>,
    length: Option<String>,
}

#[tokio::test]
async fn a_check_is_not_clean_with_an_entity_unseen_an_index_unreadable_or_a_key_misspelled() -> Result<()> {
    let model = Model::of::<Page>().with::<Site>();
    let table = model.test_table().await?;
    table.put_all(&Vec::from_iter((0..50).map(|number| Page { site: 1, number, text: "x".into() }))).await?;
    table.put(&Site { id: 1, edition: 1, title: None, length: None }).await?;
    let item = json!({"pk": "site#0000000002", "sk": "page#7", "type": "page", "text": "x"});
    let put = table.client().put_item().table_name(table.name());
    put.set_item(Some(serde_dynamo::to_item(item).unwrap())).send().await.unwrap();

    let report = model.check(&table).sample(20).rate(10_000).await?;
    let findings = report.findings.iter().map(|it| format!("{:?}: {}\n", it.kind, it.message));
    expect![[r#"
        Index: index by-title does not hold type, so Site cannot be read from it; include that, or add `.of_one_type()`
        Unseen: the sample has no Site
        Unreadable: a stored Page has another key than its declaration gives
    "#]]
    .assert_eq(&String::from_iter(findings));

    table.advance(Duration::MAX);
    table.advance(Duration::MAX);
    assert_eq!(table.now(), Timestamp::MAX);
    Ok(())
}

#[test]
fn entities_that_disagree_about_their_table_are_named() {
    const OWNER: Index = Index::unsorted("owner", "owner");
    const OTHER: Index = Index::unsorted("owner", "keeper");
    macro_rules! entity {
        ($name:ident, $type_name:literal, [$($settings:tt)*], $($fields:tt)*) => {
            #[derive(Entity)]
            #[entity(table = Typed, name = $type_name, partition("a"), sort("b"), $($settings)*)]
            struct $name { $($fields)* }
        };
    }
    entity!(Owned, "owned", [index(by_owner = OWNER, partition = owner)], owner: String);
    entity!(Kept, "kept", [index(by_keeper = OTHER, partition = keeper)], keeper: String);
    entity!(Numbered, "numbered", [], owner: u32);
    entity!(Twin, "owned", [],);
    entity!(Token, "token", [], #[entity(expiry = "hide")] until: Expiry);
    entity!(Contract, "contract", [], ends_at: i64);
    let model = || Model::of::<Owned>().with::<Session>();
    assert_invalid(model().with::<Kept>().markdown(""), "Owned and Kept declare index owner differently");
    assert_invalid(
        model().with::<Numbered>().markdown(""),
        "Owned and Numbered give the key attribute owner",
    );
    assert_invalid(model().with::<Twin>().markdown(""), r#"Owned and Twin both have the type "owned""#);
    assert_invalid(model().with::<Contract>().markdown(""), "TTL would delete each Contract by ends_at");
    assert_invalid(model().with::<Token>().markdown(""), "Session and Token expire by different attributes");
}
