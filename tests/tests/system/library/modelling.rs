//! The examples of `docs/modelling.md` and `docs/sharding.md`, run against the engine.

use std::time::Duration;

use evenkeel_shard::{Family, Policy, Shard, Sharded, Shards};
use evenkeel_table::{Entity, Expiry, Id, Index, Model, PageRequest, Result, Schema, Table, Transaction};
use evenkeel_tests::{DAY, World};
use jiff::Timestamp;
use tokio::time::Instant;

struct Shop;
impl Schema for Shop {}

#[derive(Clone, Debug, PartialEq, Entity)]
#[entity(table = Shop, name = "customer", partition("customer", id), sort("profile"))]
struct Customer {
    id: Id,
    name: String,
    credit: i64,
}

const UNPAID: Index = Index::new("due", "due_pk", "due_sk");

#[derive(Clone, Debug, PartialEq, Entity)]
#[entity(table = Shop, name = "order", partition("customer", customer), sort("order", number))]
#[entity(index(unpaid = UNPAID, partition("unpaid"), sort(pay_by)))]
struct Order {
    customer: Id,
    number: u32,
    pay_by: Option<Timestamp>,
    #[entity(version)]
    version: u64,
}

#[derive(Debug, PartialEq, Entity)]
enum Account {
    Customer(Customer),
    Order(Order),
}

#[derive(Debug, Entity)]
#[entity(table = Shop, name = "coupon", partition("coupon", code), sort("coupon"))]
struct Coupon {
    code: String,
    #[entity(expiry = "hide")]
    expires_at: Expiry,
}

async fn shop() -> (World, Table<Shop>, Id) {
    let world = World::new().await;
    let (shop, ann) = (world.table("ShardTable"), "ann".parse::<Id>().unwrap());
    shop.create(&Customer { id: ann.clone(), name: "Ann".into(), credit: 10 }).await.unwrap();
    let order = |number| Order {
        customer: ann.clone(),
        number,
        pay_by: (number > 9).then(|| world.now()),
        version: 1,
    };
    assert_eq!(shop.put_all(&[order(2), order(10), order(2)]).await.unwrap(), 2);
    (world, shop, ann)
}

#[tokio::test]
async fn an_entity() -> Result<()> {
    let (_world, shop, ann) = shop().await;
    let customer = shop.update(Customer::key(&ann)).add(Customer::CREDIT, 5).await?;
    assert_eq!(shop.get(Customer::key(&ann)).await?, Some(customer));
    assert!(
        shop.create(&Customer { id: ann, name: "Twin".into(), credit: 0 })
            .await
            .unwrap_err()
            .is_condition_failed()
    );
    Ok(())
}

#[tokio::test]
async fn an_item_collection() -> Result<()> {
    let (_world, shop, ann) = shop().await;
    let account = shop.all(Customer::query(&ann).collection::<Account>()).await?;
    assert!(matches!(account[..], [Account::Order(_), Account::Order(_), Account::Customer(_)]));

    let newest = shop.page(Order::query(&ann).descending(), &PageRequest::first(1)).await?;
    assert_eq!((newest.items[0].number, newest.next.is_some()), (10, true));
    Ok(())
}

#[tokio::test]
async fn a_sparse_index_and_optimistic_locking() -> Result<()> {
    let (_world, shop, ann) = shop().await;
    let overdue = shop.all(Order::unpaid().before(shop.now())).await?;
    assert_eq!(overdue.len(), 1);

    let mut stale = overdue[0].clone();
    shop.modify(Order::key(&ann, 10), |order| Some(Order { pay_by: None, ..order? })).await?;
    assert!(shop.save(&mut stale).await.unwrap_err().is_condition_failed());
    assert!(shop.is_empty(Order::unpaid()).await?);
    Ok(())
}

#[tokio::test]
async fn the_model() -> Result<()> {
    let (_world, shop, _) = shop().await;
    let model = Model::of::<Account>().with::<Coupon>();
    let template = model.cloud_formation("ShopTable")?;

    let report = model.check(&shop).sample(50_000).rate(200).await?;
    println!("{report}");
    assert!(template.contains("due_pk") && report.counts == [("Customer", 1), ("Order", 2), ("Coupon", 0)]);
    Ok(())
}

#[tokio::test]
async fn expiry() -> Result<()> {
    let (world, shop, _) = shop().await;
    shop.create(&Coupon { code: "50%#off".into(), expires_at: Expiry::after(shop.now(), DAY) }).await?;
    assert_eq!(shop.get(Coupon::key("50%#off")).await?.unwrap().code, "50%#off");
    world.advance(2 * DAY);
    assert!(shop.get(Coupon::key("50%#off")).await?.is_none());
    Ok(())
}

#[tokio::test]
async fn a_transaction() -> Result<()> {
    let (_world, shop, ann) = shop().await;
    let order = Order { customer: ann.clone(), number: 11, pay_by: None, version: 1 };
    let charge = shop.update(Customer::key(&ann)).add(Customer::CREDIT, -25);
    let error = Transaction::new()
        .with("credit", charge.when(Customer::CREDIT.at_least(25)))
        .with("order", shop.create(&order))
        .await
        .unwrap_err();
    assert!(error.failed("credit") && !error.failed("order"));
    assert_eq!(error.found::<Customer>()?.map(|customer| customer.credit), Some(10));
    assert_eq!(shop.get(Order::key(&ann, 11)).await?, None);
    Ok(())
}

#[derive(Debug, Entity)]
#[entity(table = Shop, name = "click", partition("clicks", page, shard), sort(at, visitor))]
struct Click {
    page: String,
    shard: Shard,
    at: Timestamp,
    visitor: u64,
}

impl Sharded for Click {
    fn set_shard(&mut self, shard: Shard) {
        self.shard = shard;
    }

    fn time(&self) -> Timestamp {
        self.at
    }
}

#[tokio::test]
async fn sharding_one_s_own_table() -> Result<()> {
    let world = World::new().await;
    let (shop, shard_table) = (world.table::<Shop>("DataTable"), world.table("ShardTable"));
    let clicks = (0..30).map(|visitor| Click { page: "/home".into(), shard: 0, at: shop.now(), visitor });
    let shards = Shards::new(shard_table, Family::of_table_keys("clicks"), Policy::default());
    let deadline = Instant::now() + Duration::from_secs(10);
    shards.set("/home", evenkeel_shard::Mode::Auto, Some(4)).await?;

    shards.put_all(&shop, "/home", clicks, deadline).await?;

    let newest_first = |shard| Click::query("/home", shard).descending();
    let page = shards.page(&shop, "/home", newest_first, &PageRequest::first(20)).await?;

    // About once a minute, from a scheduled function:
    let shop = &shop;
    shards.review(deadline, |page, shard| shop.is_empty(Click::query(&page, shard))).await?;
    assert_eq!(Vec::from_iter(page.items.iter().map(|click| click.visitor)), Vec::from_iter((10..30).rev()));
    Ok(())
}

#[test]
fn the_docs_show_only_code_that_is_compiled_here() {
    let words = |text: &str| text.split_whitespace().collect::<String>();
    let compiled = words(concat!(
        include_str!("modelling.rs"),
        include_str!("existing_tables.rs"),
        include_str!("filters.rs"),
        include_str!("first_test.rs"),
        include_str!("live_sharding.rs"),
        include_str!("reads.rs"),
        include_str!("shared_items.rs"),
        include_str!("../../../../crates/catalog/src/items.rs"),
    ));
    let docs = concat!(
        include_str!("../../../../docs/modelling.md"),
        include_str!("../../../../docs/existing-tables.md"),
        include_str!("../../../../docs/sharding.md"),
    );
    let examples: Vec<_> =
        docs.split("```rust\n").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect();
    assert!(examples.len() > 6);
    for paragraph in examples.iter().flat_map(|example| example.split("\n\n")) {
        assert!(compiled.contains(&words(paragraph)), "not compiled:\n{paragraph}");
    }
}

#[tokio::test]
async fn a_batch_of_keys_is_answered_in_its_own_order() {
    let (_world, shop, ann) = shop().await;
    let numbers = Vec::from_iter((0..150).rev().chain([10, 2]));
    let found = shop.get_all(numbers.iter().map(|number| Order::key(&ann, *number))).await.unwrap();
    let expected = numbers.iter().map(|number| [2, 10].contains(number).then_some(*number));
    assert!(found.into_iter().map(|order| order.map(|it| it.number)).eq(expected));
    assert_eq!(shop.get_all([Customer::key(&ann).cast::<Order>()]).await.unwrap(), [None]);
}
