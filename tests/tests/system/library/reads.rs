//! Counts, reads in a transaction, eventually consistent reads, scans of an index, and keys of several attributes.

use evenkeel_table::{
    Entity, Error, Expiry, Index, KeyPart, KeyType, Merge, Model, PageRequest, Query, Result, Scan, Schema,
    Stored, TestTable, Transaction,
};
use evenkeel_tests::{DAY, Design, Fault, World};
use futures::TryStreamExt;
use jiff::Timestamp;
use jiff::civil::date;
use serde::{Deserialize, Serialize};

use crate::library::existing_tables::{assert_invalid, at, every_page, paged};

struct Depot;
impl Schema for Depot {}

#[derive(Clone, Copy, Debug, PartialEq, KeyPart, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Packed,
    InTransit,
    #[serde(rename = "done")]
    Delivered,
}

const BY_ROUTE: Index = Index::new("by-route", "carrier", "status")
    .and_partition_key("zone", KeyType::Number)
    .and_sort_key("sent", KeyType::String);

#[derive(Clone, Debug, PartialEq, Entity)]
#[entity(table = Depot, name = "parcel", partition("depot"), sort("parcel", number))]
#[entity(index(on_route = BY_ROUTE, partition = [carrier, zone], sort = [status, sent]))]
struct Parcel {
    number: u32,
    carrier: String,
    zone: Option<u32>,
    status: Status,
    #[entity(spelling = "%FT%TZ")]
    sent: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, KeyPart)]
struct Slot(Timestamp);

#[derive(Clone, Debug, PartialEq, Entity)]
#[entity(table = Depot, name = "hold", partition("depot"), sort("hold", status, slot))]
struct Hold {
    status: Status,
    slot: Slot,
    #[entity(expiry = "hide")]
    until: Expiry,
}

#[derive(Debug, PartialEq, Entity)]
enum Stock {
    Parcel(Parcel),
    Hold(Hold),
}

/// Every tenth has no zone. The others take turns among two zones and three statuses, six hours apart.
fn parcels() -> Vec<Parcel> {
    let parcel = |number: u32| Parcel {
        number,
        carrier: "post".into(),
        zone: (!number.is_multiple_of(10)).then_some(number % 2),
        status: [Status::Packed, Status::InTransit, Status::Delivered][number as usize % 3],
        sent: at("2020-06-01T00:00:00") + DAY / 4 * (59 - number),
    };
    (0..60).map(parcel).collect()
}

fn hold(until: Timestamp) -> Hold {
    Hold { status: Status::InTransit, slot: Slot(at("2020-06-21T10:00:00")), until: Expiry::at(until) }
}

async fn depot() -> TestTable<Depot> {
    let depot = Model::of::<Stock>().test_table().await.unwrap();
    depot.put_all(&parcels()).await.unwrap();
    depot.put(&hold(depot.now() + DAY)).await.unwrap();
    depot
}

#[tokio::test]
async fn a_key_of_several_attributes_is_narrowed_and_paged_as_one() -> Result<()> {
    let depot = depot().await;
    let sort_key = |it: &Parcel| (serde_json::to_string(&it.status).unwrap(), it.sent);
    let mut in_zone = Vec::from_iter(parcels().into_iter().filter(|it| it.zone == Some(1)));
    in_zone.sort_by_key(sort_key);
    let (all, packed) = (Parcel::on_route("post", 1), Parcel::on_route("post", 1).within(Status::Packed));
    type Rule = fn(&Parcel) -> bool;
    let cases: [(Query<Parcel>, Rule); 5] = [
        (all.clone(), |_| true),
        (all.clone().starts_with("in"), |it| it.status == Status::InTransit),
        (packed.clone(), |it| it.status == Status::Packed),
        (packed.clone().within(date(2020, 6, 3)), |it| it.number == 51),
        (packed.clone().before(at("2020-06-04T12:00:00")), |it| [51, 57].contains(&it.number)),
    ];
    for (query, is_wanted) in cases {
        let mut expected = Vec::from_iter(in_zone.iter().filter(|it| is_wanted(it)).cloned());
        assert_eq!(paged(&depot, query.clone(), 4).await, expected, "{query:?}");
        expected.reverse();
        assert_eq!(paged(&depot, query.descending(), 4).await, expected);
    }

    let zones = || Vec::from([0, 1].map(|zone| Parcel::on_route("post", zone)));
    let merged = every_page(7, async |page| Merge::page_of(&depot, zones(), page).await).await?;
    assert!(merged.len() == 54 && merged.is_sorted_by_key(sort_key));

    let next = PageRequest::new(1, depot.page(packed, &PageRequest::first(1)).await?.next);
    for other in [all.within(Status::Delivered), Parcel::on_route("post", 0).within(Status::Packed)] {
        assert!(matches!(depot.page(other, &next).await, Err(Error::InvalidCursor)));
    }
    Ok(())
}

#[tokio::test]
async fn the_docs_queries() -> Result<()> {
    let (depot, monday) = (depot().await, date(2020, 6, 8));
    let waiting = Parcel::on_route("post", 1).within(Status::Packed).before(monday);
    assert_eq!(depot.count(waiting).await?, 5);

    let (first, second) = Transaction::read((depot.read(Parcel::key(1)), depot.read(Parcel::key(2)))).await?;
    assert_eq!([first, second].map(Option::unwrap), parcels()[1..3]);
    Ok(())
}

#[tokio::test]
async fn an_enum_is_in_a_key_under_serde_s_name_for_it() -> Result<()> {
    let depot = depot().await;
    let key = hold(depot.now()).primary_key();
    assert_eq!(key.sort(), Some("hold#in_transit#2020-06-21T10:00:00.000000000Z"));
    let found = depot.all(Hold::query().within(Status::InTransit).through(date(2020, 6, 21))).await?;
    assert_eq!((found[0].status, found[0].slot), (Status::InTransit, Slot(at("2020-06-21T10:00:00"))));
    assert_invalid(depot.all(Hold::query().since(Status::InTransit)).await, "do not sort in its own order");
    assert_invalid(depot.all(Hold::query().within("InTransit")).await, "one of packed, in_transit, done");

    macro_rules! is_named_as_by_serde {
        ($($rule:literal)*) => {$({
            #[derive(KeyPart, Serialize)]
            #[serde(rename_all = $rule)]
            enum Cause { HTTPTimeout2Late }
            let mut text = String::new();
            Cause::HTTPTimeout2Late.write_part(&mut text);
            assert_eq!(serde_json::json!(Cause::HTTPTimeout2Late), text);
        })*};
    }
    is_named_as_by_serde!("lowercase" "UPPERCASE" "PascalCase" "camelCase" "snake_case" "SCREAMING_SNAKE_CASE");
    is_named_as_by_serde!("kebab-case" "SCREAMING-KEBAB-CASE");
    Ok(())
}

#[tokio::test]
async fn a_count_is_of_what_a_read_would_give() -> Result<()> {
    let depot = depot().await;
    let stock = || Parcel::query().collection::<Stock>();
    assert_eq!(depot.count(stock()).await?, 61);
    assert_eq!(depot.count(Parcel::query().since(10_u32).before(20_u32)).await?, 10);
    assert_eq!(depot.count(Parcel::query().filter(Parcel::STATUS.equals(Status::Delivered))).await?, 20);
    assert_eq!(depot.count(Parcel::query().collection::<Hold>()).await?, 1);
    depot.advance(2 * DAY);
    assert_eq!((depot.count(stock()).await?, depot.count(Hold::query()).await?), (60, 0));
    Ok(())
}

#[tokio::test]
async fn an_index_is_scanned_for_only_what_it_holds() -> Result<()> {
    let depot = depot().await;
    let (scan, routed) =
        (Scan::<Parcel>::new().index(BY_ROUTE), parcels().into_iter().filter(|it| it.zone.is_some()));
    let mut found: Vec<_> = depot.scan_all(scan.clone(), 3).try_collect().await?;
    found.sort_by_key(|it| it.number);
    assert_eq!(found, Vec::from_iter(routed));

    let mut in_pages = every_page(5, async |page| depot.scan_page(&scan, page).await).await?;
    in_pages.sort_by_key(|it| it.number);
    assert_eq!(in_pages, found);
    let next = PageRequest::new(1, depot.scan_page(&scan, &PageRequest::first(1)).await?.next);
    assert!(matches!(depot.scan::<Parcel>(&next).await, Err(Error::InvalidCursor)));
    Ok(())
}

#[tokio::test]
async fn a_transaction_reads_items_of_several_tables_in_the_shape_that_was_asked() -> Result<()> {
    let (depot, other) = (depot().await, Model::of::<Hold>().test_table().await?);
    let expired = hold(other.now() - DAY);
    other.put(&expired).await?;
    let several = Vec::from([59, 60, 0].map(|number| depot.read(Parcel::key(number))));
    let reads = (other.read(expired.primary_key()), several, depot.read(expired.primary_key()));
    let (hidden, several, held) = Transaction::read(reads).await?;
    assert_eq!(Vec::from_iter(several.into_iter().map(|it| Some(it?.number))), [Some(59), None, Some(0)]);
    assert!(hidden.is_none() && held.is_some());

    let too_many = Vec::from_iter((0..101).map(|number| depot.read(Parcel::key(number))));
    assert!(Transaction::read(too_many).await.unwrap_err().to_string().contains("100"));
    Ok(())
}

#[tokio::test]
async fn only_reads_that_ask_for_it_can_be_stale_and_a_conflict_is_tried_again() -> Result<()> {
    let world = World::new().await;
    let depot = Design::keyed(&["pk", "sk"]).create::<Depot>(&world.stack).await;
    let (parcel, cheap) = (parcels().remove(1), depot.eventually_consistent());
    world.tap.inject(|seen| ["GetItem", "Query"].contains(&&*seen.operation).then_some(Fault::Stale));
    assert!(cheap.get(Parcel::key(1)).await?.is_none() && cheap.all(Parcel::query()).await?.is_empty());
    depot.put(&parcel).await?;
    assert_eq!(cheap.patch(Parcel::key(1), |_| None).await?.as_ref(), Some(&parcel));
    assert!(cheap.get(Parcel::key(1)).await?.is_none() && cheap.all(Parcel::query()).await?.is_empty());

    let mut calls = 0..;
    world.tap.inject(move |_| (calls.next() == Some(0)).then_some(Fault::Conflict));
    assert_eq!(Transaction::read(depot.read(Parcel::key(1))).await?, Some(parcel));
    Ok(())
}
