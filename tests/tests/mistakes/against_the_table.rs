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

const BY_TEAM: Index = Index::new("by-team", "team", "level").and_sort_key("name", KeyType::String);

#[derive(Entity)]
#[entity(table = Games, name = "a", partition = "a", sort = round)]
#[entity(index(in_team = BY_TEAM, partition = [team, name], sort = level))]
struct WrongAttributes {
    round: u32,
    team: String,
    level: String,
    name: String,
}

fn main() {}
