use evenkeel_table::{Entity, Index, Schema, Table};

struct Shop;
impl Schema for Shop {}

const BY_STATUS: Index = Index::unsorted("by-status", "status_pk");

#[derive(Entity)]
#[entity(table = Shop, name = "order", partition(id), sort("order"))]
#[entity(index(by_status = BY_STATUS, partition("status", status)), projection(Summary { id }))]
struct Order {
    id: String,
    status: String,
}

fn leaves_an_index_key_behind(shop: Table<Shop>) {
    let _ = shop.update(Order::key("a")).set(Order::STATUS, String::new());
}

fn writes_a_projection_back(shop: Table<Shop>, summary: Summary) {
    let _ = shop.put(&summary);
}

fn main() {}
