//! The project that `docs/modelling.md` starts with.

use evenkeel_table::{Entity, Model, Schema};

pub struct Shop;
impl Schema for Shop {}

#[derive(Clone, Debug, PartialEq, Entity)]
#[entity(table = Shop, name = "customer", partition("customer", id), sort("profile"))]
pub struct Customer {
    pub id: String,
    pub name: String,
    pub credit: i64,
}

pub fn model() -> Model<Shop> {
    Model::of::<Customer>()
}

#[tokio::test]
async fn credit_is_added() -> evenkeel_table::Result<()> {
    let shop = model().test_table().await?;
    shop.create(&Customer { id: "ann".into(), name: "Ann".into(), credit: 10 }).await?;
    shop.update(Customer::key("ann")).add(Customer::CREDIT, 5).await?;
    assert_eq!(shop.get(Customer::key("ann")).await?.unwrap().credit, 15);
    Ok(())
}
