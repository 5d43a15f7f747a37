//! The library on tables that it did not design: their keys, spellings and types.

use evenkeel_table::{
    Bytes, Entity, Error, Index, KeyType, Page, PageRequest, Query, Readable, Result, Schema, Table,
};
use evenkeel_tests::{Design, ForeignTable, World};
use jiff::Timestamp;
use jiff::civil::{Date, date};
use serde_json::json;

/// The rows of every page. Each page but the last must be full.
pub async fn every_page<E>(
    limit: usize,
    read: impl AsyncFn(&PageRequest) -> Result<Page<E>>,
) -> Result<Vec<E>> {
    let (mut rows, mut cursor) = (Vec::new(), None);
    loop {
        let page = read(&PageRequest::new(limit, cursor)).await?;
        assert!(page.next.is_none() || page.items.len() == limit);
        rows.extend(page.items);
        cursor = page.next;
        if cursor.is_none() {
            return Ok(rows);
        }
    }
}

/// A query's rows through its cursors, which must give what one read does.
pub async fn paged<E: Readable>(table: &Table<E::Schema>, query: Query<E>, limit: usize) -> Vec<E> {
    every_page(limit, async |page| table.page(query.clone(), page).await).await.unwrap()
}

#[track_caller]
pub fn assert_invalid<T: std::fmt::Debug>(outcome: Result<T>, cause: &str) {
    assert!(matches!(&outcome, Err(Error::Invalid(text)) if text.contains(cause)), "{outcome:?}");
}

pub fn at(time: &str) -> Timestamp {
    format!("{time}Z").parse().unwrap()
}

struct Store;

impl Schema for Store {
    const PARTITION_KEY: &str = "PK";
    const SORT_KEY: Option<&str> = Some("SK");
    const TYPE_ATTRIBUTE: Option<&str> = None;
}

#[derive(Clone, Debug, PartialEq, Entity)]
#[entity(table = Store, rename_all = "PascalCase")]
#[entity(partition = "CUST#{customer}", sort = "ORDER#{placed:%FT%T}#{number:06}")]
struct Order {
    customer: String,
    placed: Timestamp,
    number: u32,
    total: u32,
    #[entity(rename = "ShipBy", spelling = "epoch_seconds")]
    deadline: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Entity)]
#[entity(table = Store, partition = "CUST#{customer}", sort = "ORDER#{placed:%FT%T}#{number:06}#LINE#{line}")]
struct Line {
    customer: String,
    placed: Timestamp,
    number: u32,
    line: u32,
}

#[derive(Clone, Debug, PartialEq, Entity)]
#[entity(table = Store, partition = "CUST#{customer}", sort = "VISIT#{day:%d/%m/%Y}")]
struct Visit {
    customer: String,
    day: Date,
}

#[derive(Debug, Entity)]
#[entity(table = Store, partition = "CUST#{customer}", sort = "WISH|{product}|{day}|{list}")]
#[entity(index(by_time = BY_TIME, sort = added))]
struct Wish {
    customer: String,
    product: String,
    day: Date,
    list: String,
    #[entity(spelling = "%FT%T")]
    added: Timestamp,
    note: Option<String>,
}

const BY_TIME: Index = Index::local("by-time", "added");

#[derive(Debug, PartialEq, Entity)]
enum History {
    Order(Order),
    Line(Line),
    Visit(Visit),
}

async fn store() -> (World, ForeignTable<Store>) {
    let world = World::new().await;
    let store = Design::keyed(&["PK", "SK"]).index("by-time", &["PK", "added"]).create(&world.stack).await;
    for item in [
        json!({"SK": "ORDER#2020-06-21T19:18:00#000007", "Total": 70, "ShipBy": 1_592_800_000}),
        json!({"SK": "ORDER#2020-06-21T19:18:00#000007#LINE#1"}),
        json!({"SK": "ORDER#2020-06-21T19:18:01#000010", "Total": 100}),
        json!({"SK": "ORDER#2020-07-01T00:00:00#000011", "Total": 110}),
        json!({"SK": "ORDER#latest", "Number": 11}),
        json!({"SK": "VISIT#21/06/2020"}),
    ] {
        let mut item = item;
        item["PK"] = "CUST#50%".into();
        store.put_plain(item).await;
    }
    (world, store)
}

#[tokio::test]
async fn without_a_type_attribute_the_key_says_what_an_item_is() -> Result<()> {
    let (_world, store) = store().await;
    let before = store.raw().await;
    let history = store.all(Order::query("50%").collection::<History>()).await?;
    let first = Order {
        customer: "50%".into(),
        placed: at("2020-06-21T19:18:00"),
        number: 7,
        total: 70,
        deadline: Some(at("2020-06-22T04:26:40")),
    };
    assert_eq!(history[0], History::Order(first));
    assert!(matches!(
        history[1..],
        [History::Line(_), History::Order(_), History::Order(_), History::Visit(_)]
    ));
    assert_eq!(paged(&store, Order::query("50%"), 1).await.len(), 3);
    assert_eq!(store.all(Line::query("50%")).await?.len(), 1);
    assert!(store.get(Visit::key("50%", date(2020, 6, 21))).await?.is_some());

    store.put_all(&history).await?;
    assert_eq!(store.raw().await, before);
    Ok(())
}

#[tokio::test]
async fn a_range_of_times_is_exact_though_the_key_holds_only_seconds() {
    let (_world, store) = store().await;
    let numbers =
        async |query: Query<Order>| Vec::from_iter(paged(&store, query, 2).await.iter().map(|it| it.number));
    let all = || Order::query("50%");
    let (second, within_it) = (at("2020-06-21T19:18:00"), at("2020-06-21T19:18:00.5"));
    assert_eq!(numbers(all().since(second)).await, [7, 10, 11]);
    assert_eq!(numbers(all().since(within_it)).await, [10, 11]);
    assert_eq!(numbers(all().before(second)).await, [0; 0]);
    assert_eq!(numbers(all().before(within_it)).await, [7]);
    assert_eq!(numbers(all().through(at("2020-06-21T19:18:01")).descending()).await, [10, 7]);
    assert_eq!(numbers(all().within(second).since(7_u32)).await, [7]);
    assert_eq!(numbers(all().starts_with("2020-06")).await, [7, 10]);
    assert_eq!(numbers(all().filter(Order::DEADLINE.before(at("2020-06-22T04:26:40.1")))).await, [7]);
}

#[tokio::test]
async fn what_would_not_read_back_or_sort_is_refused() {
    let (_world, store) = store().await;
    let (before, placed) = (store.raw().await, at("2020-06-21T19:18:00"));
    let order = Order { customer: "ann".into(), placed, number: 1, total: 0, deadline: None };
    assert_invalid(store.put(&Order { number: 1_000_000, ..order.clone() }).await, "at most 6 digits");
    assert_invalid(
        store.put(&Order { placed: at("2020-06-21T19:18:00.5"), ..order.clone() }).await,
        "round it",
    );
    assert_invalid(store.put(&Order { customer: "ann#1".into(), ..order }).await, "separator");
    assert_invalid(store.all(Visit::query("50%").since(date(2020, 1, 1))).await, "does not sort by time");
    assert_invalid(
        store.all(Line::query("50%").within(placed).within(7_u32).since(2_u32)).await,
        "no padding",
    );
    assert_eq!(store.raw().await, before);
}

#[tokio::test]
async fn an_item_that_is_nearly_as_declared_is_an_error_and_not_passed_over() {
    let (_world, store) = store().await;
    for (customer, sort_key) in [("a", "ORDER#2020-06-21T19:18:00#7"), ("b", "ORDER#2020/06/21#000007")] {
        store.put_plain(json!({"PK": format!("CUST#{customer}"), "SK": sort_key, "Total": 1})).await;
        let outcome = store.all(Order::query(customer)).await;
        assert!(matches!(&outcome, Err(Error::Corrupt(text)) if text.contains(sort_key)), "{outcome:?}");
    }
}

#[tokio::test]
async fn ranges_that_meet_share_no_row_and_a_null_is_not_set() -> Result<()> {
    let (_world, store) = store().await;
    let wish =
        json!({"PK": "CUST#a", "SK": "WISH|a|2020-06-21|x", "added": "2020-06-21T12:00:00", "note": null});
    store.put_plain(wish).await;
    let (count, edge) =
        (async |query: Query<Wish>| store.all(query).await.unwrap().len(), at("2020-06-21T12:00:00.5"));
    assert_eq!(
        (count(Wish::by_time("a").before(edge)).await, count(Wish::by_time("a").since(edge)).await),
        (1, 0)
    );
    assert_eq!(count(Wish::query("a").within("a").through(date(2020, 6, 21))).await, 1);
    assert_invalid(store.all(Wish::query("a").before("ab")).await, "no fixed length");
    assert_eq!(count(Wish::query("a").filter(!Wish::NOTE.is_set())).await, 1);
    Ok(())
}

struct Games;

impl Schema for Games {
    const PARTITION_KEY: &str = "Player";
    const SORT_KEY: Option<&str> = Some("Round");
    const SORT_KEY_TYPE: KeyType = KeyType::Number;
    const TYPE_ATTRIBUTE: Option<&str> = None;
}

const BY_POINTS: Index = Index::local("by-points", "Points").sort_key_type(KeyType::Number);

#[derive(Clone, Debug, PartialEq, Entity)]
#[entity(table = Games, rename_all = "PascalCase", partition = player, sort = round)]
#[entity(index(by_points = BY_POINTS, sort = points))]
struct Score {
    player: String,
    round: i64,
    points: f64,
}

#[tokio::test]
async fn number_keys_and_a_local_index_sort_as_numbers() -> Result<()> {
    let world = World::new().await;
    let design = Design::keyed(&["Player", "Round:N"]).index("by-points", &["Player", "Points:N"]);
    let games = design.create::<Games>(&world.stack).await;
    for (round, points) in [(-10, 2.5), (-9, -0.25), (0, 100.0), (2, 2.5), (10, 9.0), (100, 2.5)] {
        games.put(&Score { player: "ann#1".into(), round, points }).await?;
    }
    assert_eq!(
        games.raw().await[0],
        json!({"Player": {"S": "ann#1"}, "Round": {"N": "-10"}, "Points": {"N": "2.5"}})
    );
    let rounds =
        async |query: Query<Score>| Vec::from_iter(paged(&games, query, 1).await.iter().map(|it| it.round));
    assert_eq!(rounds(Score::query("ann#1").since(-9_i64).before(100_i64)).await, [-9, 0, 2, 10]);
    assert_eq!(rounds(Score::by_points("ann#1").since(2.6).descending()).await, [0, 10]);
    let mut tied = rounds(Score::by_points("ann#1").within(2.5)).await;
    tied.sort();
    assert_eq!(tied, [-10, 2, 100]);

    let found = games.get_all([10, 3, -9].map(|round| Score::key("ann#1", round))).await?;
    assert!(found.iter().map(|it| it.as_ref().map(|score| score.points)).eq([Some(9.0), None, Some(-0.25)]));
    assert_invalid(games.get(Score::key("", 1)).await, "Player");
    assert_invalid(games.all(Score::by_points("ann#1").since(f64::NAN)).await, "Points");
    Ok(())
}

struct Blocks;

impl Schema for Blocks {
    const PARTITION_KEY: &str = "volume";
    const PARTITION_KEY_TYPE: KeyType = KeyType::Number;
    const SORT_KEY: Option<&str> = Some("hash");
    const SORT_KEY_TYPE: KeyType = KeyType::Binary;
    const TYPE_ATTRIBUTE: Option<&str> = Some("kind");
}

#[derive(Debug, PartialEq, Entity)]
#[entity(table = Blocks, name = "block", partition = volume, sort = hash)]
struct Block {
    volume: u64,
    hash: Bytes,
}

#[tokio::test]
async fn binary_keys_sort_as_unsigned_bytes() -> Result<()> {
    let world = World::new().await;
    let blocks = Design::keyed(&["volume:N", "hash:B"]).create::<Blocks>(&world.stack).await;
    let hashes = [&[0][..], &[0, 0], &[0x7f], &[0x80], &[0xff, 1]].map(Bytes::from_static);
    let all = hashes.clone().map(|hash| Block { volume: u64::MAX, hash });
    blocks.put_all(&all).await?;
    let stored =
        json!({"volume": {"N": u64::MAX.to_string()}, "hash": {"B": "/wE="}, "kind": {"S": "block"}});
    assert_eq!(blocks.raw().await[0], stored);
    assert_eq!(paged(&blocks, Block::query(u64::MAX), 2).await, all);
    assert_eq!(blocks.all(Block::query(u64::MAX).since(&hashes[1]).before(&hashes[4])).await?, all[1..4]);
    Ok(())
}

#[tokio::test]
async fn a_wrong_key_type_in_the_schema_is_an_error() {
    let world = World::new().await;
    let games = Design::keyed(&["Player", "Round"]).create::<Games>(&world.stack).await;
    games.put_plain(json!({"Player": "ann", "Round": "1", "Points": 1})).await;
    let scanned = games.scan::<Score>(&PageRequest::first(10)).await.map(|page| page.items);
    for read in [games.all(Score::query("ann")).await, scanned] {
        assert!(matches!(read, Err(Error::Corrupt(text)) if text.contains("Round")));
    }
}
