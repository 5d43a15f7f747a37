//! Sharding a table that is in use, whatever its sort keys are.

use std::time::Duration;

use evenkeel_shard::{Family, Mode, Policy, Shard, Sharded, Shards};
use evenkeel_table::{Entity, Index, Order, Result, Schema};
use evenkeel_tests::{DAY, Design, ForeignTable, World};
use jiff::Timestamp;
use serde_json::json;
use tokio::time::Instant;

use crate::library::existing_tables::{assert_invalid, at, every_page};

struct Site;

impl Schema for Site {
    const TYPE_ATTRIBUTE: Option<&str> = None;
}

#[derive(Clone, Debug, Entity)]
#[entity(table = Site, partition = "page#{page}{shard:suffix ~}", sort = "{at:%FT%T}#{visitor}")]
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

const BY_STARS: Index = Index::new("by-stars", "stars_pk", "stars_sk");

/// Neither sort key starts with the time, and the index's has few values.
#[derive(Clone, Debug, Entity)]
#[entity(table = Site, partition = "film#{film}{shard:suffix ~}", sort = "by#{author}")]
#[entity(index(by_stars = BY_STARS, partition = "film#{film}{shard:suffix ~}", sort = "{stars:01}"))]
struct Review {
    film: String,
    shard: Shard,
    author: String,
    stars: u8,
    at: Timestamp,
}

impl Sharded for Review {
    fn set_shard(&mut self, shard: Shard) {
        self.shard = shard;
    }

    fn time(&self) -> Timestamp {
        self.at
    }
}

async fn site() -> (World, ForeignTable<Site>, Shards) {
    let world = World::new().await;
    let site =
        Design::keyed(&["pk", "sk"]).index("by-stars", &["stars_pk", "stars_sk"]).create(&world.stack).await;
    let shard_table = world.table("ShardTable");
    let shards = Shards::new(shard_table, Family::of_table_keys("clicks"), Policy::default());
    (world, site, shards)
}

#[tokio::test]
async fn a_live_table_is_sharded_readers_first_with_no_backfill() -> Result<()> {
    let (_world, site, shards) = site().await;
    let time = |visitor: u64| at("2026-05-30T00:00:00") + Duration::from_secs(visitor * 3_600);
    let old_writer = async |visitor: u64| {
        site.put_plain(
            json!({"pk": "page#/home", "sk": format!("{}#{visitor}", time(visitor).strftime("%FT%T"))}),
        )
        .await;
    };
    let old_reader = async || site.plain().await.iter().filter(|item| item["pk"] == "page#/home").count();
    let new_writer = async |visitors: std::ops::Range<u64>| {
        let clicks =
            visitors.map(|visitor| Click { page: "/home".into(), shard: 0, at: time(visitor), visitor });
        let deadline = Instant::now() + Duration::from_secs(10);
        shards.put_all(&site, "/home", clicks, deadline).await?;
        Ok::<_, evenkeel_table::Error>(())
    };
    let assert_new_readers_see = async |count: u64| {
        let query = |shard| Click::query("/home", shard);
        let asking_all = every_page(7, async |page| shards.page(&site, "/home", query, page).await).await;
        let by_time =
            every_page(7, async |page| shards.page_by_time(&site, "/home", query, page).await).await;
        for clicks in [asking_all, by_time] {
            assert!(clicks.unwrap().iter().map(|click| click.visitor).eq(0..count));
        }
    };

    // Readers come first, and find the old rows with no record of the key.
    for visitor in 0..10 {
        old_writer(visitor).await;
    }
    assert_new_readers_see(10).await;

    // While a key has one shard, a new writer's items are the old writer's.
    let before = site.raw().await;
    new_writer(0..10).await?;
    assert_eq!(site.raw().await, before);

    // Once the key widens, an old reader misses rows. An old writer does no harm.
    shards.set("/home", Mode::Auto, Some(4)).await?;
    new_writer(10..60).await?;
    old_writer(60).await;
    assert_new_readers_see(61).await;
    assert!((12..40).contains(&old_reader().await));
    for visitor in [3, 20, 21, 22, 23] {
        let found =
            shards.get(&site, "/home", |shard| Click::key("/home", shard, time(visitor), visitor)).await?;
        assert_eq!(found.map(|click| click.visitor), Some(visitor));
    }

    let look_alike = Click { page: "/home~2".into(), shard: 0, at: time(0), visitor: 0 };
    assert_invalid(site.put(&look_alike).await, "separator");
    Ok(())
}

/// Sixty reviews, written on three days over more and more shards.
async fn reviews(world: &World, site: &ForeignTable<Site>, shards: &Shards) -> Result<Vec<Review>> {
    let mut all = Vec::new();
    for (day, count) in [1, 3, 6].into_iter().enumerate() {
        shards.set("up", Mode::Auto, Some(count)).await?;
        let review = |n: usize| {
            let author = format!("{:02}", n * 3 + day);
            Review { film: "up".into(), shard: 0, author, stars: (n % 3) as u8, at: world.now() }
        };
        let of_day = Vec::from_iter((0..20).map(review));
        shards.put_all(site, "up", of_day.clone(), Instant::now() + Duration::from_secs(10)).await?;
        all.extend(of_day);
        world.advance(DAY);
    }
    all.sort_by(|a, b| a.author.cmp(&b.author));
    Ok(all)
}

#[tokio::test]
async fn pages_are_whole_when_the_sort_key_does_not_start_with_the_time() -> Result<()> {
    let (world, site, shards) = site().await;
    let mut expected = Vec::from_iter(reviews(&world, &site, &shards).await?.into_iter().map(|it| it.author));
    for order in [Order::Ascending, Order::Descending] {
        let query = |shard| Review::query("up", shard).order(order);
        let found = every_page(7, async |page| shards.page(&site, "up", query, page).await).await?;
        assert_eq!(Vec::from_iter(found.into_iter().map(|review| review.author)), expected);
        expected.reverse();
        let by_time = every_page(7, async |page| shards.page_by_time(&site, "up", query, page).await).await;
        assert_invalid(by_time, "use Shards::page");
    }
    Ok(())
}

#[tokio::test]
async fn pages_are_whole_when_an_index_has_equal_sort_keys() -> Result<()> {
    let (world, site, shards) = site().await;
    let expected = reviews(&world, &site, &shards).await?;
    for (order, limit) in [(Order::Ascending, 1), (Order::Ascending, 20), (Order::Descending, 7)] {
        let query = |shard| Review::by_stars("up", shard).order(order);
        let mut found = every_page(limit, async |page| shards.page(&site, "up", query, page).await).await?;
        assert!(found.is_sorted_by(|a, b| order.compare(&a.stars, &b.stars).is_le()));
        found.sort_by(|a, b| a.author.cmp(&b.author));
        assert!(found.iter().map(|it| &it.author).eq(expected.iter().map(|it| &it.author)));
    }
    Ok(())
}
