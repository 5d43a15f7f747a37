use evenkeel_table::{Entity, Nested, Schema};

struct Shop;
impl Schema for Shop {}

#[derive(Entity)]
#[entity(table = Shop, name = "a", partiton(id))]
struct MisspelledSetting {
    id: String,
}

#[derive(Entity)]
#[entity(table = Shop, name = "a", sort(id))]
struct NoPartition {
    id: String,
}

#[derive(Entity)]
#[entity(table = Shop, name = "a", partition("a", di), sort("a"))]
struct UnknownField {
    id: String,
}

#[derive(Entity)]
#[entity(table = Shop, name = "a", partition = "a#{id", sort = "a")]
struct OpenBrace {
    id: String,
}

#[derive(Entity)]
#[entity(table = Shop, name = "a", partition = "{id}{other}", sort = "a")]
struct NoSeparator {
    id: String,
    other: String,
}

#[derive(Entity)]
#[entity(table = Shop, name = "a", partition = "a", sort = "{at}")]
struct UnspelledTime {
    at: jiff::Timestamp,
}

#[derive(Entity)]
#[entity(table = Shop, name = "a", partition = "a", sort = at)]
struct UnspelledLocalTime {
    at: jiff::civil::DateTime,
}

#[derive(Entity)]
#[entity(table = Shop, name = "a", partition(id), sort("a"))]
struct OptionalKey {
    id: Option<String>,
}

#[derive(Entity)]
#[entity(table = Shop, name = "a", partition("a"), sort("a"))]
struct InNoKey {
    #[entity(stored = "key")]
    customer: String,
}

#[derive(Entity)]
#[entity(table = Shop, name = "a", partition("a"), sort("a"))]
struct OneNameTwice {
    total: u32,
    #[entity(rename = "total")]
    sum: u32,
}

#[derive(Entity)]
#[entity(table = Shop, name = "a", partition("a"), sort("a"))]
struct NarrowVersion {
    #[entity(version)]
    version: u32,
}

#[derive(Entity)]
#[entity(table = Shop, name = "a", partition("a"), sort("a"), projection(Summary { totl }))]
struct UnknownProjectedField {
    total: u32,
}

#[derive(Nested)]
struct StoredNull {
    floor: Option<u32>,
}

#[derive(Entity)]
#[entity(table = Shop, name = "a", partition = [a, b], sort = "a")]
struct SeveralInThePrimaryKey {
    a: String,
    b: String,
}

#[derive(evenkeel_table::KeyPart)]
#[serde(rename_all = "lowercase")]
enum OneNameForTwo {
    Online,
    OnLine,
}

fn main() {}
