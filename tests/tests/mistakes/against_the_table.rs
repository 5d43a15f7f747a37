use evenkeel_table::{Entity, Index, KeyType, Schema};

struct Games;
impl Schema for Games {
    const SORT_KEY_TYPE: KeyType = KeyType::Number;
}

const BY_POINTS: Index = Index::local("by-points", "Points");

#[derive(Entity)]
#[entity(table = Games, partition = "a", sort = round)]
struct NoName {
    round: u32,
}

#[derive(Entity)]
#[entity(table = Games, name = "a", partition = "a")]
struct NoSortKey {}

#[derive(Entity)]
#[entity(table = Games, name = "a", partition = "a", sort = "round#{round}")]
struct TextInNumberKey {
    round: u32,
}

#[derive(Entity)]
#[entity(table = Games, name = "a", partition = "a", sort = round)]
#[entity(index(best = BY_POINTS, partition = "a", sort = points))]
struct WrongIndex {
    round: u32,
    points: String,
}

fn main() {}
