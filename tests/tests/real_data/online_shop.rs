//! AWS's sample shop, loaded with the bare SDK and modelled as it stands.

use std::collections::BTreeSet;

use evenkeel_table::{Entity, Index, Model, Nested, Result, Scan, Schema};
use evenkeel_tests::{Design, ForeignTable, World};
use futures::TryStreamExt;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

struct OnlineShop;

impl Schema for OnlineShop {
    const PARTITION_KEY: &str = "PK";
    const SORT_KEY: Option<&str> = Some("SK");
    const TYPE_ATTRIBUTE: Option<&str> = Some("EntityType");
}

const GSI1: Index = Index::new("GSI1", "GSI1-PK", "GSI1-SK");
const GSI2: Index = Index::new("GSI2", "GSI2-PK", "GSI2-SK");

#[derive(Debug, Entity)]
#[entity(table = OnlineShop, name = "customer", rename_all = "PascalCase", partition = "c#{id}", sort = "c#{id}")]
struct Customer {
    id: u32,
    email: String,
    name: String,
}

#[derive(Debug, Entity)]
#[entity(table = OnlineShop, name = "product", rename_all = "PascalCase", partition = "p#{id}", sort = "p#{id}")]
struct Product {
    id: u32,
    detail: ProductDetail,
    price: String,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ProductDetail {
    name: String,
    description: String,
}

#[derive(Debug, Entity)]
#[entity(table = OnlineShop, name = "warehouse", rename_all = "PascalCase", partition = "w#{id}", sort = "w#{id}")]
struct Warehouse {
    id: u32,
    address: Address,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Address {
    country: String,
    county: String,
    city: String,
    street: String,
    number: String,
    zip_code: String,
}

#[derive(Clone, Debug, Entity)]
#[entity(table = OnlineShop, name = "warehouseItem", rename_all = "PascalCase")]
#[entity(partition = "p#{product}", sort = "w#{warehouse}")]
#[entity(index(of_warehouse = GSI2, partition = "w#{listed_in}", sort = "p#{product}"))]
struct Stock {
    product: u32,
    warehouse: u32,
    /// One item of the sample is not in the index.
    #[entity(stored = "key")]
    listed_in: Option<u32>,
    quantity: String,
}

#[derive(Debug, Entity)]
#[entity(table = OnlineShop, name = "order", rename_all = "PascalCase", partition = "o#{id}", sort = "c#{customer}")]
struct Order {
    id: u32,
    customer: u32,
    #[entity(spelling = "%FT%T")]
    date: Timestamp,
}

#[derive(Debug, Entity)]
#[entity(table = OnlineShop, name = "orderItem", rename_all = "PascalCase")]
#[entity(partition = "o#{order}", sort = "p#{product}")]
#[entity(index(of_product = GSI1, partition = "p#{product}", sort = "{date}"))]
#[entity(index(of_customer = GSI2, partition = "c#{customer}", sort = "{date}"))]
struct OrderItem {
    order: u32,
    product: u32,
    #[entity(stored = "key")]
    customer: u32,
    #[entity(stored = "key", spelling = "%FT%T")]
    date: Timestamp,
    price: String,
    quantity: String,
}

#[derive(Debug, Entity)]
#[entity(table = OnlineShop, name = "invoice", rename_all = "PascalCase", partition = "o#{order}", sort = "i#{id}")]
#[entity(index(by_id = GSI1, partition = "i#{id}", sort = "i#{id}"))]
#[entity(index(of_customer = GSI2, partition = "c#{customer}", sort = "{date}"))]
struct Invoice {
    order: u32,
    id: u32,
    #[entity(stored = "key")]
    customer: u32,
    #[entity(spelling = "%FT%T")]
    date: Timestamp,
    amount: String,
    detail: InvoiceDetail,
}

#[derive(Debug, Nested, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct InvoiceDetail {
    payments: Vec<Payment>,
}

#[derive(Debug, Nested, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Payment {
    #[serde(rename = "Type")]
    method: String,
    amount: u32,
    data: String,
}

#[derive(Debug, Entity)]
#[entity(table = OnlineShop, name = "shipment", rename_all = "PascalCase", partition = "o#{order}", sort = "sh#{id}")]
#[entity(index(by_id = GSI1, partition = "sh#{id}", sort = "sh#{id}"))]
#[entity(index(of_warehouse = GSI2, partition = "w#{warehouse}", sort = "sh#{id}"))]
struct Shipment {
    order: u32,
    id: u32,
    #[entity(stored = "key")]
    warehouse: u32,
    address: Address,
    #[entity(rename = "Type")]
    speed: String,
    #[entity(spelling = "%FT%T")]
    date: Timestamp,
}

#[derive(Debug, Entity)]
#[entity(table = OnlineShop, name = "shipmentItem", rename_all = "PascalCase")]
#[entity(partition = "o#{order}", sort = "shp#{id}")]
#[entity(index(of_shipment = GSI1, partition = "sh#{shipment}", sort = "p#{product}"))]
struct ShipmentItem {
    order: u32,
    id: u32,
    #[entity(stored = "key")]
    shipment: u32,
    #[entity(stored = "key")]
    product: u32,
    quantity: String,
}

#[derive(Debug, Entity)]
enum Any {
    Customer(Customer),
    Product(Product),
    Warehouse(Warehouse),
    Stock(Stock),
    Order(Order),
    OrderItem(OrderItem),
    Invoice(Invoice),
    Shipment(Shipment),
    ShipmentItem(ShipmentItem),
}

fn workbench_file() -> Value {
    serde_json::from_slice(&std::fs::read(crate::data_file("online_shop.json")).unwrap()).unwrap()
}

async fn shop() -> (World, ForeignTable<OnlineShop>) {
    let world = World::new().await;
    let design = Design::keyed(&["PK", "SK"]);
    let design = design.index("GSI1", &["GSI1-PK", "GSI1-SK"]).index("GSI2", &["GSI2-PK", "GSI2-SK"]);
    let shop = design.create(&world.stack).await;
    for item in workbench_file()["DataModel"][0]["TableData"].as_array().unwrap() {
        shop.put_raw(item.clone()).await;
    }
    (world, shop)
}

fn on_the_day(time: &str) -> Timestamp {
    format!("2020-06-21T{time}Z").parse().unwrap()
}

#[tokio::test]
async fn online_shop_is_written_back_equal() -> Result<()> {
    let (_world, shop) = shop().await;
    let loaded = shop.raw().await;
    let all: Vec<Any> = shop.scan_all(Scan::new(), 4).try_collect().await?;
    assert_eq!((loaded.len(), all.len()), (19, 19));
    shop.delete_all(all.iter().map(evenkeel_table::Stored::primary_key)).await?;
    assert!(shop.raw().await.is_empty());
    shop.put_all(&all).await?;
    assert_eq!(shop.raw().await, loaded);
    Ok(())
}

#[tokio::test]
async fn online_shop_passes_the_check_and_its_model_gives_the_file_that_it_came_from() -> Result<()> {
    let ((_world, shop), model) = (shop().await, Model::of::<Any>());
    let report = model.check(&shop).await?;
    assert!(report.is_clean() && report.sampled == 19, "{report}");

    let (theirs, ours) = (workbench_file(), model.workbench("OnlineShop", &[], shop.now())?);
    let ours: Value = serde_json::from_str(&ours).unwrap();
    let names = |object: &Value| BTreeSet::from_iter(object.as_object().unwrap().keys().cloned());
    assert_eq!(
        (names(&ours), names(&ours["ModelMetadata"])),
        (names(&theirs), names(&theirs["ModelMetadata"]))
    );
    let (ours, theirs) = (&ours["DataModel"][0], &theirs["DataModel"][0]);
    for part in ["TableName", "KeyAttributes", "GlobalSecondaryIndexes", "DataAccess"] {
        assert_eq!(ours[part], theirs[part]);
    }
    let attributes = |table: &Value| {
        let pair = |it: &Value| format!("{} {}", it["AttributeName"], it["AttributeType"]);
        BTreeSet::from_iter(table["NonKeyAttributes"].as_array().unwrap().iter().map(pair))
    };
    assert_eq!(attributes(ours), attributes(theirs));
    Ok(())
}

#[tokio::test]
async fn online_shop_by_id() -> Result<()> {
    let (_world, shop) = shop().await;
    assert_eq!(shop.get(Customer::key(54321)).await?.unwrap().name, "Henrik");
    assert_eq!(shop.get(Warehouse::key(12376)).await?.unwrap().address.city, "Boras");
    let products = shop.get_all([99887, 1, 12345].map(Product::key)).await?;
    assert!(products.iter().map(|it| it.as_ref().map(|product| &*product.price)).eq([
        Some("40"),
        None,
        Some("100")
    ]));

    let [invoice] = &shop.all(Invoice::by_id(55443)).await?[..] else { panic!("not one invoice") };
    assert_eq!((invoice.order, invoice.customer), (12345, 12345));
    assert!(invoice.detail.payments.iter().map(|payment| payment.amount).eq([100, 300]));
    for (least, count) in [(300, 1), (301, 0)] {
        let second_payment = Invoice::DETAIL.field(InvoiceDetail::PAYMENTS).at(1).field(Payment::AMOUNT);
        assert_eq!(
            shop.all(Invoice::query(12345).filter(second_payment.at_least(least))).await?.len(),
            count
        );
    }
    Ok(())
}

#[tokio::test]
async fn online_shop_a_whole_order() -> Result<()> {
    use Any::{Invoice as I, Order as O, OrderItem as P, Shipment as S, ShipmentItem as T};
    let (_world, shop) = shop().await;
    let whole = shop.all(Order::query(12345).collection::<Any>()).await?;
    assert!(matches!(whole[..], [O(_), I(_), P(_), P(_), S(_), S(_), T(_), T(_), T(_)]), "{whole:?}");
    assert_eq!(shop.all(Order::query(12345)).await?[0].date, on_the_day("19:10:00"));
    assert!(shop.all(OrderItem::query(12345)).await?.iter().map(|it| it.product).eq([12345, 99887]));
    // `sh#` must not take in `shp#`.
    assert_eq!(shop.items(Shipment::query(12345)).await?.len(), 2);
    Ok(())
}

#[tokio::test]
async fn online_shop_by_product_or_customer_and_date() -> Result<()> {
    let (_world, shop) = shop().await;
    let (first, second) = (on_the_day("19:18:00"), on_the_day("19:20:00"));
    let sold = shop.all(OrderItem::of_product(99887).since(first).through(second)).await?;
    assert!(matches!(&sold[..], [OrderItem { order: 12345, customer: 12345, date, .. }] if *date == second));
    assert!(shop.all(OrderItem::of_product(99887).before(second)).await?.is_empty());

    let bought = shop.all(OrderItem::of_customer(12345).since(first).descending()).await?;
    assert!(bought.iter().map(|it| it.product).eq([99887, 12345]));
    assert_eq!(shop.all(Invoice::of_customer(12345).since(first).before(second)).await?[0].amount, "400");
    let activity = || Invoice::of_customer(12345).collection::<Any>();
    assert_eq!((shop.all(activity()).await?.len(), shop.all(activity().before(second)).await?.len()), (3, 2));
    Ok(())
}

#[tokio::test]
async fn online_shop_by_warehouse_or_shipment() -> Result<()> {
    let (_world, shop) = shop().await;
    assert!(shop.all(Stock::query(99887)).await?.iter().map(|it| it.warehouse).eq([12345, 12376]));
    assert!(shop.all(Stock::of_warehouse(12345)).await?.iter().map(|it| &it.quantity).eq(["50", "4"]));
    assert!(shop.all(Shipment::of_warehouse(12376)).await?.iter().map(|it| it.id).eq([88899]));
    let shipment = shop.all(Shipment::by_id(98765).collection::<Any>()).await?;
    assert!(matches!(shipment[..], [Any::ShipmentItem(_), Any::ShipmentItem(_), Any::Shipment(_)]));
    assert!(shop.all(ShipmentItem::of_shipment(98765)).await?.iter().map(|it| it.id).eq([55555, 12345]));

    assert!(shop.all(Stock::of_warehouse(12376)).await?.is_empty());
    shop.patch(Stock::key(99887, 12376), |stock| Some(Stock { listed_in: Some(12376), ..stock? })).await?;
    assert_eq!(shop.all(Stock::of_warehouse(12376)).await?.len(), 1);
    Ok(())
}
