//! A range of a query gives the rows whose values lie in it, or it is refused.

use std::collections::BTreeSet;

use evenkeel_table::{Entity, Error, Index, KeyType, PageRequest, Query, Readable, Result, Schema, Table};
use evenkeel_tests::{Design, ForeignTable, World};
use jiff::Timestamp;
use jiff::civil::{Date, DateTime, date};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::json;
use uuid::Uuid;

use crate::library::existing_tables::{assert_invalid, at, paged};

struct Log;
impl Schema for Log {}

const SPELLED: Index = Index::new("spelled", "pk", "spelled");
const NUMBERED: Index = Index::new("numbered", "pk", "numbered").sort_key_type(KeyType::Number);
const EPOCH: Index = Index::new("epoch", "pk", "epoch");
const CIVIL: Index = Index::new("civil", "pk", "civil");
const DAILY: Index = Index::new("daily", "pk", "daily");
const BY_LEVEL: Index = Index::new("by-level", "pk", "by_level");
const BY_LEVEL_SPELLED: Index = Index::new("by-level-spelled", "pk", "by_level_spelled");
const LANES: Index = Index::new("lanes", "lane", "sk");

/// One time in each form that a key can give it.
#[derive(Clone, Debug, Entity)]
#[entity(table = Log, name = "event", partition("log"), sort("event", at, number))]
#[entity(index(spelled = SPELLED, partition("log"), sort = "e#{at:%FT%T%.3f}#{number:03}"))]
#[entity(index(numbered = NUMBERED, partition("log"), sort = "{at:epoch_millis}"))]
#[entity(index(epoch = EPOCH, partition("log"), sort = "e#{at:epoch_millis}#{number}"))]
#[entity(index(civil = CIVIL, partition("log"), sort(civil_time(), number)))]
#[entity(index(daily = DAILY, partition("log"), sort(day(), number)))]
#[entity(index(by_level = BY_LEVEL, partition("log"), sort(level, at)))]
#[entity(index(by_level_spelled = BY_LEVEL_SPELLED, partition("log"), sort = "{level}#{at:%FT%T}"))]
#[entity(index(in_lane = LANES, partition("lane", lane()), sort("event", at, number)))]
struct Event {
    at: Timestamp,
    number: u32,
    level: String,
}

impl Event {
    fn civil_time(&self) -> DateTime {
        jiff::tz::Offset::UTC.to_datetime(self.at)
    }

    fn day(&self) -> Date {
        self.civil_time().date()
    }

    fn lane(&self) -> u8 {
        (self.number % 2) as u8
    }
}

#[derive(Debug, Entity)]
#[entity(table = Log, name = "note", partition("log"), sort("note", number))]
struct Note {
    number: u64,
}

#[derive(Debug, Entity)]
enum Entry {
    Event(Event),
    Note(Note),
}

const DAY: Date = date(2020, 6, 21);

/// Events 1 to 3 are on [`DAY`], from its first millisecond to its last.
async fn log() -> (World, ForeignTable<Log>) {
    let world = World::new().await;
    let design = Design::keyed(&["pk", "sk"])
        .global_index("spelled", &["pk", "spelled"])
        .global_index("numbered", &["pk", "numbered:N"])
        .global_index("epoch", &["pk", "epoch"])
        .global_index("civil", &["pk", "civil"])
        .global_index("daily", &["pk", "daily"])
        .global_index("by-level", &["pk", "by_level"])
        .global_index("by-level-spelled", &["pk", "by_level_spelled"])
        .global_index("lanes", &["lane", "sk"]);
    let log = design.create(&world.stack).await;
    let times = ["20T23:59:59.999", "21T00:00:00", "21T12:00:00", "21T23:59:59.999", "22T00:00:00"];
    for (number, time) in (0..).zip(times) {
        log.put(&Event { at: at(&format!("2020-06-{time}")), number, level: "warn".into() }).await.unwrap();
    }
    (world, log)
}

async fn numbers(log: &Table<Log>, query: Query<Event>) -> Vec<u32> {
    paged(log, query, 2).await.iter().map(|event| event.number).collect()
}

#[tokio::test]
async fn a_date_stands_for_its_whole_day() {
    let (_world, log) = log().await;
    let (early, late) = (at("2010-01-01T00:00:00"), at("2030-01-01T00:00:00"));
    let closed = Event::epoch().since(early).before(late);
    let by_level = [Event::by_level(), Event::by_level_spelled()].map(|query| query.within("warn"));
    let forms = [Event::query(), Event::spelled(), Event::numbered(), closed, Event::civil(), Event::daily()];
    for all in forms.into_iter().chain(by_level) {
        assert_eq!(numbers(&log, all.clone().through(DAY)).await, [0, 1, 2, 3], "{all:?}");
        assert_eq!(numbers(&log, all.clone().through("2020-06-21")).await, [0, 1, 2, 3], "{all:?}");
        assert_eq!(numbers(&log, all.clone().within(DAY)).await, [1, 2, 3], "{all:?}");
        assert_eq!(numbers(&log, all.clone().since(DAY)).await, [1, 2, 3, 4], "{all:?}");
        assert_eq!(numbers(&log, all.clone().before(DAY)).await, [0], "{all:?}");
        assert_eq!(numbers(&log, all.clone().since(Date::MIN).through(Date::MAX)).await.len(), 5, "{all:?}");
    }
    let of_any_type = Note::query().collection::<Entry>().within("event");
    assert_eq!(log.all(of_any_type.within(DAY)).await.unwrap().len(), 3);
    assert_invalid(log.all(Event::query().within(DAY).within(2_u32)).await, "at has many values in that day");
}

#[tokio::test]
async fn a_time_finds_its_place_among_dates_and_times_of_another_type() {
    let (_world, log) = log().await;
    let (midnight, noon) = (at("2020-06-21T00:00:00"), at("2020-06-21T12:00:00"));
    assert_eq!(numbers(&log, Event::daily().since(midnight)).await, [1, 2, 3, 4]);
    assert_eq!(numbers(&log, Event::daily().before(midnight)).await, [0]);
    assert_eq!(numbers(&log, Event::daily().since(noon).before(noon)).await, [1, 2, 3]);
    assert_eq!(numbers(&log, Event::civil().since(noon).through(noon)).await, [2]);
    assert_eq!(numbers(&log, Event::query().within(DAY.at(12, 0, 0, 0))).await, [2]);
}

#[tokio::test]
async fn a_number_of_another_width_finds_its_rows() {
    let (_world, log) = log().await;
    let of_day = || Event::daily().within(DAY);
    assert_eq!(numbers(&log, of_day().since(2_u8)).await, [2, 3]);
    assert_eq!(numbers(&log, of_day().through(2_u64)).await, [1, 2]);
    assert_eq!(numbers(&log, of_day().within(2_i64)).await, [2]);
    assert_eq!(numbers(&log, Event::in_lane(1_u32)).await, [1, 3]);
    assert_invalid(log.all(of_day().since(-1_i64)).await, "number must be a whole number");

    log.put(&Note { number: 7 }).await.unwrap();
    let notes = Event::query().collection::<Entry>().within("note");
    assert!(matches!(log.all(notes.since(7_u32)).await.unwrap()[..], [Entry::Note(Note { number: 7 })]));
}

#[tokio::test]
async fn a_bound_for_a_later_part_is_refused_with_the_part_that_was_left_out() {
    let (_world, log) = log().await;
    let cause =
        "the next part is level, which is text, and the bound is a time; give level with `within` first";
    for all in [Event::by_level(), Event::by_level_spelled()] {
        assert_invalid(log.all(all.clone().since(at("2020-06-21T00:00:00"))).await, cause);
        assert_invalid(log.all(all.clone().through(DAY)).await, "the bound is a date");
        assert_invalid(log.all(all.within(7_u32)).await, "the bound is a number");
    }
    assert_invalid(log.all(Event::query().since(7_u32)).await, "the next part is at, which is a time");
    assert_invalid(log.all(Note::query().within(7_u64).since(1_u64)).await, "no further part");
}

#[derive(Debug, Entity)]
#[entity(table = Log, name = "listed", partition("names"), sort("listed", name, "end"))]
struct Listed {
    name: String,
}

#[derive(Debug, Entity)]
#[entity(table = Log, name = "templated", partition("names"), sort = "t#{name}#end")]
struct Templated {
    name: String,
}

async fn holds_to_its_values<E: Readable<Schema = Log>>(
    log: &Table<Log>,
    all: Query<E>,
    name_of: fn(E) -> String,
    names: &BTreeSet<String>,
) {
    let (mut random, bounds) = (StdRng::seed_from_u64(1), Vec::from_iter(names.iter().map(String::as_str)));
    for _ in 0..40 {
        let [low, high] = [(); 2].map(|()| *bounds.choose(&mut random).unwrap());
        type Rule<'a> = &'a dyn Fn(&str) -> bool;
        let cases: [(Query<E>, Rule); 5] = [
            (all.clone().since(low), &|name| name >= low),
            (all.clone().before(high), &|name| name < high),
            (all.clone().through(high).descending(), &|name| name <= high),
            (all.clone().since(low).before(high), &|name| (low..high).contains(&name)),
            (all.clone().within(low), &|name| name == low),
        ];
        for (query, is_wanted) in cases {
            let mut found = Vec::from_iter(paged(log, query.clone(), 9).await.into_iter().map(name_of));
            found.sort();
            assert_eq!(found, Vec::from_iter(bounds.iter().copied().filter(|it| is_wanted(it))), "{query:?}");
        }
    }
}

#[tokio::test]
async fn a_range_of_text_is_exact_whatever_characters_it_holds() -> Result<()> {
    let world = World::new().await;
    let (log, mut random) =
        (Design::keyed(&["pk", "sk"]).create(&world.stack).await, StdRng::seed_from_u64(2));
    let mut names = BTreeSet::from(["a".to_owned()]);
    while names.len() < 40 {
        let stem = Vec::from_iter(&names)[random.random_range(0..names.len())].clone();
        names.insert(format!(
            "{stem}{}",
            ['a', 'b', ' ', '!', '"', '#', '$', '%', '\t'].choose(&mut random).unwrap()
        ));
    }
    log.put_all(&Vec::from_iter(names.iter().map(|name| Listed { name: name.clone() }))).await?;
    holds_to_its_values(&log, Listed::query(), |it| it.name, &names).await;

    names.retain(|name| !name.contains('#'));
    log.put_all(&Vec::from_iter(names.iter().map(|name| Templated { name: name.clone() }))).await?;
    holds_to_its_values(&log, Templated::query(), |it| it.name, &names).await;
    Ok(())
}

#[tokio::test]
async fn rows_that_a_range_of_text_passes_over_are_read_in_few_requests() -> Result<()> {
    let world = World::new().await;
    let log = Design::keyed(&["pk", "sk"]).create(&world.stack).await;
    let names = (0..600).map(|number| format!("the {number:03}")).chain(["the".into()]);
    log.put_all(&Vec::from_iter(names.map(|name| Listed { name }))).await?;
    world.tap.take();
    let first = log.page(Listed::query().before("the 001"), &PageRequest::first(1)).await?;
    let next = PageRequest::new(1, first.next);
    assert_eq!(log.page(Listed::query().before("the 001"), &next).await?.items[0].name, "the");
    assert!(world.tap.take().len() < 30);
    assert!(matches!(log.page(Listed::query().before("the 002"), &next).await, Err(Error::InvalidCursor)));
    Ok(())
}

#[derive(Debug, Entity)]
#[entity(table = Log, name = "birth", partition("births"), sort = "b#{at:epoch_seconds}#x")]
struct Birth {
    at: Timestamp,
}

#[tokio::test]
async fn a_range_of_epoch_times_with_no_padding_is_exact_or_refused() -> Result<()> {
    let world = World::new().await;
    let log = Design::keyed(&["pk", "sk"]).create::<Log>(&world.stack).await;
    // In 1969, 1974, 2000, 2020 and 2445.
    for second in [-1, 155_000_000, 946_684_800, 1_592_767_080, 15_000_000_000_i64] {
        log.put_plain(json!({"pk": "births", "sk": format!("b#{second}#x"), "type": "birth"})).await;
    }
    let (early, late) = (date(2002, 1, 1), date(2280, 1, 1));
    let found = paged(&log, Birth::query().since(early).before(late), 1).await;
    assert_eq!(Vec::from_iter(found.iter().map(|it| it.at.as_second())), [1_592_767_080]);
    assert_eq!(log.all(Birth::query().within(at("2000-01-01T00:00:00"))).await?.len(), 1);
    let from_1990 = Birth::query().since(date(1990, 1, 1)).before(late);
    for open in [Birth::query().since(early), Birth::query().before(late), from_1990] {
        assert_invalid(log.all(open).await, "padded_epoch_seconds");
    }
    Ok(())
}

#[derive(Debug, Entity)]
#[entity(table = Log, name = "tag", partition("posts"), sort("post", post, "tag", name))]
#[entity(index(by_state = BY_LEVEL, partition("posts"), sort(state(), added())))]
struct Tag {
    post: u32,
    name: String,
    added_at: Timestamp,
}

impl Tag {
    fn state(&self) -> &'static str {
        "new"
    }

    fn added(&self) -> &Timestamp {
        &self.added_at
    }
}

#[tokio::test]
async fn a_literal_and_what_a_method_lends_are_parts_like_any_other() -> Result<()> {
    let (_world, log) = log().await;
    log.put(&Tag { post: 1, name: "rust".into(), added_at: at("2020-06-21T12:00:00") }).await?;
    assert_eq!(log.count(Tag::by_state().within("new").through(DAY)).await?, 1);
    assert_invalid(log.all(Tag::by_state().through(DAY)).await, "the next part is state, which is text");

    let of_post = || Tag::query().within(1_u32);
    assert_eq!(log.count(of_post().within("tag").since("rust")).await?, 1);
    for skipping in [of_post().within("rust"), of_post().starts_with("ru"), of_post().since(DAY)] {
        assert_invalid(log.all(skipping).await, r#"the next part is the literal "tag""#);
    }
    Ok(())
}

#[derive(Debug, Entity)]
#[entity(table = Log, name = "shift", partition("names"), sort = "{day:epoch_seconds}|{worker}|x")]
struct Shift {
    day: Date,
    worker: Uuid,
}

#[derive(Debug, Entity)]
enum Roll {
    Templated(Templated),
    Shift(Shift),
}

#[tokio::test]
async fn a_date_is_one_value_of_a_key_that_spells_dates_as_times() -> Result<()> {
    let (world, log) = log().await;
    let (day, worker) = (date(1990, 1, 1), |number: u128| Uuid::from_u128(number << 120));
    log.put_all(&Vec::from_iter((0..50).map(|number| Shift { day, worker: worker(number) }))).await?;
    assert_eq!(log.count(Shift::query().within(day).within(worker(7))).await?, 1);
    world.tap.take();
    assert_eq!(log.count(Shift::query().within(day).before(worker(3))).await?, 3);
    assert_eq!(world.tap.take()[0].amount, 3);

    let of_any_type = Templated::query().collection::<Roll>();
    assert_eq!(log.count(of_any_type.within(day).through(worker(1))).await?, 2);
    let only_literals = Templated::query().collection::<Templated>();
    assert_invalid(log.all(only_literals.through(DAY)).await, "the bound is a date");
    Ok(())
}

#[derive(Debug, evenkeel_table::KeyPart, serde::Serialize, serde::Deserialize)]
struct Sent(DateTime);

#[derive(Debug, Entity)]
#[entity(table = Log, name = "letter", partition("letters"), sort("letter"))]
#[entity(index(by_time = CIVIL, partition("letters"), sort = civil))]
struct Letter {
    civil: Sent,
}

#[tokio::test]
async fn a_key_that_is_a_time_as_serde_writes_it_takes_no_bound() {
    let (_world, log) = log().await;
    assert_invalid(log.all(Letter::by_time().since(DAY)).await, "no spelling");
}

const MONTHLY: Index = Index::new("monthly", "pk", "monthly").including(&["type"]);

#[derive(Debug, Entity)]
#[entity(table = Log, name = "task", partition("tasks"), sort(made))]
#[entity(index(by_due = DAILY, partition("tasks"), sort = "{due:%F}"))]
#[entity(index(by_made = SPELLED, partition("tasks"), sort = "{made:%Y-%m}"))]
#[entity(index(by_month = MONTHLY, partition("tasks"), sort = "{due:%Y-%m}"))]
#[entity(projection(#[derive(Debug)] Made { made }))]
struct Task {
    made: Timestamp,
    #[entity(spelling = "epoch_seconds")]
    due: Timestamp,
}

#[tokio::test]
async fn a_range_is_exact_where_an_index_key_holds_less_of_a_time_than_its_field() -> Result<()> {
    let log = evenkeel_table::Model::of::<Task>().test_table().await?;
    let times = ["20T12", "21T00", "21T09", "21T15", "22T00"].map(|it| at(&format!("2020-06-{it}:00:00")));
    log.put_all(&times.map(|time| Task { made: time, due: time })).await?;
    let found = async |query: Query<Task>| {
        let mut made = Vec::from_iter(paged(&log, query.project::<Made>(), 1).await.iter().map(|it| it.made));
        made.sort();
        made
    };
    for all in [Task::by_due(), Task::by_made()] {
        assert_eq!(found(all.clone().since(times[3])).await, times[3..]);
        assert_eq!(found(all.clone().before(times[3])).await, times[..3]);
        assert_eq!(found(all.clone().through(times[1])).await, times[..2]);
        assert_eq!(found(all.within(DAY)).await, times[1..4]);
    }
    assert_eq!(found(Task::by_month().since(date(2020, 6, 1)).through(date(2020, 6, 30))).await, times);
    assert_invalid(log.count(Task::by_month().since(DAY)).await, "does not hold attribute due");
    Ok(())
}
