//! Filters, projections, indexes that hold only some attributes, and scans.

use std::collections::BTreeSet;

use evenkeel_table::{
    Condition, Entity, Error, Index, Merge, Nested, PageRequest, Result, Scan, Schema, Set, Stored,
};
use evenkeel_tests::{Design, Fault, ForeignTable, World};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

use crate::library::existing_tables::{assert_invalid, paged};

struct Desk;
impl Schema for Desk {}

const BY_AGENT: Index = Index::new("by-agent", "agent_pk", "agent_sk").including(&["title"]).of_one_type();
const BY_AGENT_OF_ANY_TYPE: Index = Index::new("by-agent", "agent_pk", "agent_sk").including(&["title"]);

#[derive(Clone, Debug, PartialEq, Entity)]
#[entity(table = Desk, name = "ticket", partition("queue", queue), sort("ticket", number))]
#[entity(index(of_agent = BY_AGENT, partition(agent), sort(number)))]
#[entity(index(among_others = BY_AGENT_OF_ANY_TYPE, partition(agent), sort(number)))]
#[entity(projection(#[derive(Debug, PartialEq)] Headline { number, title }))]
#[entity(projection(#[derive(Debug)] Urgency { priority }))]
struct Ticket {
    queue: String,
    number: u32,
    agent: String,
    title: String,
    priority: u32,
    labels: Set<String>,
    contacts: Vec<Contact>,
}

#[derive(Clone, Debug, PartialEq, Nested, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Contact {
    home_city: String,
}

fn ticket(queue: &str, number: u32) -> Ticket {
    let labels = ["bug", "a.b"].into_iter().take(number as usize % 3).map(String::from).collect();
    let contacts = vec![Contact { home_city: ["Oslo", "Lima"][number as usize % 2].into() }];
    let (queue, title) = (queue.into(), format!("ticket {number}"));
    Ticket { queue, number, agent: "ann".into(), title, priority: number % 10, labels, contacts }
}

async fn desk(tickets: impl IntoIterator<Item = Ticket>) -> (World, ForeignTable<Desk>) {
    let world = World::new().await;
    let design =
        Design::keyed(&["pk", "sk"]).partial_index("by-agent", &["agent_pk", "agent_sk"], &["title"]);
    let desk = design.create(&world.stack).await;
    desk.put_all(&Vec::from_iter(tickets)).await.unwrap();
    (world, desk)
}

#[tokio::test]
async fn each_filter_lets_through_what_it_says_in_full_pages() {
    let tickets = Vec::from_iter((0..40).map(|number| ticket("help", number)));
    let (_world, desk) = desk(tickets.clone()).await;
    let in_oslo = Ticket::CONTACTS.at(0).field(Contact::HOME_CITY).equals(String::from("Oslo"));
    type Rule = fn(&Ticket) -> bool;
    let cases: [(Condition, Rule); 7] = [
        (Ticket::PRIORITY.between(3, 4), |it| matches!(it.priority, 3 | 4)),
        (Ticket::PRIORITY.one_of([0, 9]), |it| matches!(it.priority, 0 | 9)),
        (Ticket::TITLE.starts_with("ticket 3"), |it| it.title.starts_with("ticket 3")),
        (Ticket::TITLE.contains("7").or(!Ticket::LABELS.is_set()), |it| {
            it.priority == 7 || it.labels.is_empty()
        }),
        (Ticket::LABELS.contains(String::from("a.b")), |it| it.labels.len() == 2),
        (Ticket::LABELS.size().equals(1).and(in_oslo), |it| it.number % 6 == 4),
        (Ticket::PRIORITY.greater_than(9), |_| false),
    ];
    for (filter, is_wanted) in cases {
        let expected = Vec::from_iter(tickets.iter().filter(|it| is_wanted(it)).cloned());
        let query = Ticket::query("help").filter(filter.clone());
        assert_eq!(paged(&desk, query.clone(), 3).await, expected, "{filter:?}");
        assert_eq!(desk.first(query.clone(), 2).await.unwrap(), expected[..expected.len().min(2)]);
        assert_eq!(desk.is_empty(query).await.unwrap(), expected.is_empty());
    }
}

#[tokio::test]
async fn a_cursor_belongs_to_its_filter() {
    let (_world, desk) = desk((0..9).map(|number| ticket("help", number))).await;
    let from = |least: u32| Ticket::query("help").filter(Ticket::PRIORITY.at_least(least));
    let next = PageRequest::new(2, desk.page(from(1), &PageRequest::first(2)).await.unwrap().next);
    assert_eq!(desk.page(from(1), &next).await.unwrap().items[0].number, 3);
    assert!(matches!(desk.page(from(2), &next).await, Err(Error::InvalidCursor)));
    assert!(matches!(desk.page(Ticket::query("help"), &next).await, Err(Error::InvalidCursor)));
}

#[tokio::test]
async fn a_page_of_large_gaps_stops_at_its_budget_and_goes_on_from_there() -> Result<()> {
    let count = PageRequest::WORK_BUDGET as u32 + 2_500;
    let (_world, desk) = desk((0..count).map(|number| ticket("help", number))).await;
    let last = Ticket::query("help").filter(Ticket::TITLE.equals(format!("ticket {}", count - 1)));
    let first = desk.page(last.clone(), &PageRequest::first(5)).await?;
    assert!(first.items.is_empty() && first.next.is_some());
    let second = desk.page(last, &PageRequest::new(5, first.next)).await?;
    assert_eq!((second.items, second.next), (vec![ticket("help", count - 1)], None));
    Ok(())
}

#[tokio::test]
async fn a_filtered_merge_does_not_wait_for_an_input_to_match() -> Result<()> {
    let quiet =
        (0..300).map(|number| Ticket { priority: u32::from(number == 299), ..ticket("quiet", number) });
    let busy = (0..30).map(|number| Ticket { priority: 1, ..ticket("busy", number) });
    let (world, desk) = desk(quiet.chain(busy)).await;
    let queries =
        || ["quiet", "busy"].map(|queue| Ticket::query(queue).filter(Ticket::PRIORITY.equals(1))).to_vec();
    world.tap.take();
    let first = Merge::page_of(&desk, queries(), &PageRequest::first(10)).await?;
    let read: usize = world.tap.take().iter().map(|call| call.amount).sum();
    assert!((10..100).contains(&read), "{read} items were read");
    let rest = Merge::page_of(&desk, queries(), &PageRequest::new(100, first.next)).await?;
    assert!(first.items.iter().chain(&rest.items).map(|it| it.number).eq((0..30).chain([299])));
    Ok(())
}

#[tokio::test]
async fn a_projection_reads_only_its_fields() -> Result<()> {
    let (_world, desk) = desk((0..5).map(|number| ticket("help", number))).await;
    // The whole entity no longer reads, so a projection that succeeds did not decode it.
    let mut damaged = serde_json::json!(serde_dynamo::Item::from(ticket("help", 2).to_item()?));
    damaged["contacts"] = serde_json::json!({"S": "none"});
    desk.put_raw(damaged).await;
    assert!(matches!(desk.all(Ticket::query("help")).await, Err(Error::Corrupt(_))));

    let urgent = Ticket::query("help").filter(Ticket::PRIORITY.at_least(2));
    let headlines = desk.all(urgent.project::<Headline>()).await?;
    assert_eq!((&headlines[0], headlines.len()), (&Headline { number: 2, title: "ticket 2".into() }, 3));
    assert_eq!(desk.get(Ticket::key("help", 2).project::<Urgency>()).await?.unwrap().priority, 2);
    let several = desk.get_all([4, 9].map(|number| Ticket::key("help", number).project::<Urgency>())).await?;
    assert!(matches!(several[..], [Some(Urgency { priority: 4 }), None]));
    let items = desk.items(Ticket::query("help").project::<Urgency>()).await?;
    assert!(BTreeSet::from_iter(items[0].keys()).into_iter().eq(["pk", "priority", "sk", "type"]));
    Ok(())
}

#[tokio::test]
async fn an_index_is_never_read_for_what_it_does_not_hold() {
    let (_world, desk) = desk((0..5).map(|number| ticket("help", number))).await;
    let headlines = paged(&desk, Ticket::of_agent("ann").since(2_u32).project::<Headline>(), 2).await;
    assert!(headlines.iter().map(|it| it.number).eq(2..5));
    assert_invalid(desk.all(Ticket::of_agent("ann")).await, "does not hold whole items");
    assert_invalid(desk.all(Ticket::of_agent("ann").project::<Urgency>()).await, "priority");
    assert_invalid(desk.all(Ticket::among_others("ann").project::<Headline>()).await, "type attribute");
    let scan = Scan::<Headline>::new().index(BY_AGENT);
    assert_invalid(desk.scan_page(&scan, &PageRequest::first(1)).await, "cannot tell types apart");
    let urgent = Ticket::of_agent("ann").filter(Ticket::PRIORITY.at_least(1));
    assert_invalid(desk.all(urgent.project::<Headline>()).await, "priority");
}

#[tokio::test]
async fn a_parallel_scan_gives_each_entity_once_or_fails() -> Result<()> {
    let (world, desk) = desk((0..200).map(|number| ticket(&format!("queue {}", number % 37), number))).await;
    desk.put_plain(serde_json::json!({"pk": "other", "sk": "other", "type": "note", "priority": 9})).await;
    let scan = Scan::<Headline>::new().filter(Ticket::PRIORITY.at_least(5));
    let expected = Vec::from_iter((0..200).filter(|number| number % 10 >= 5));

    let found: Vec<Headline> = desk.scan_all(scan.clone(), 8).try_collect().await?;
    let mut numbers = Vec::from_iter(found.iter().map(|it| it.number));
    numbers.sort();
    assert_eq!(numbers, expected);

    let (mut numbers, mut cursor) = (Vec::new(), None);
    for segment in (0..3).map(|number| scan.clone().segment(number, 3)) {
        loop {
            let page = desk.scan_page(&segment, &PageRequest::new(20, cursor)).await?;
            numbers.extend(page.items.iter().map(|it| it.number));
            cursor = page.next;
            if cursor.is_none() {
                break;
            }
        }
    }
    numbers.sort();
    assert_eq!(numbers, expected);
    assert_invalid(desk.scan_page(&scan.clone().segment(3, 3), &PageRequest::first(1)).await, "no segment 3");

    let mut calls = 0..;
    world.tap.inject(move |_| (calls.next() == Some(5)).then_some(Fault::Refused));
    assert!(matches!(desk.scan_all(scan, 8).try_collect::<Vec<_>>().await, Err(Error::Refused(_))));
    Ok(())
}
