//! The alerts' items in SHARD. An owner who has no rule has none but old events.
//!
//! | `type` | Holds |
//! |---|---|
//! | `watch` | An owner's place in the queue of the evaluator |
//! | `rule` | A rule, and how far it has been evaluated |
//! | `rule_state` | A piece of what it remembers |
//! | `outbox` | A message, until it is published and its events are listed |
//! | `event` | An event, for 30 days |

use std::time::Duration;

use bytes::Bytes;
use evenkeel_shard::ShardTable;
use evenkeel_store::Hex64;
use evenkeel_table::Error::Corrupt;
use evenkeel_table::jobs::{DUE, due_lane};
use evenkeel_table::{Condition, Entity, Expiry, Id, Key, Model, Result, Table};
use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Rule;
use super::state::State;

pub(super) const EVENT_LIFETIME: Duration = Duration::from_hours(30 * 24);
const PIECE_BYTES: usize = 350_000;
const FORMAT: u8 = 1;

#[derive(Clone, Debug, Entity)]
#[entity(table = ShardTable, name = "watch", partition("alerts", owner), sort("watch"))]
#[entity(index(due = DUE, partition("alerts", lane()), sort(due_at)))]
pub(super) struct WatchItem {
    pub owner: Id,
    /// When its last turn began, so that whoever has waited longest goes first.
    pub due_at: Timestamp,
    #[entity(version)]
    pub version: u64,
}

#[derive(Clone, Debug, Entity)]
#[entity(table = ShardTable, name = "rule", partition("alerts", owner), sort("rule", name))]
pub(super) struct RuleItem {
    pub owner: Id,
    pub name: Id,
    /// Random, and new each time that the name is taken.
    pub registration: Hex64,
    /// A [`Rule`] as JSON. DynamoDB's numbers have a narrower range.
    pub rule: String,
    pub changed_at: Timestamp,
    /// Where its last window ended.
    pub reached: Timestamp,
    /// Whether the state is of the rule as it was before a change.
    pub is_changed: bool,
    /// How many devices it last found to watch. `None` until it has caught up with its change.
    pub devices: Option<u64>,
    /// Why its last evaluation was not a whole one.
    pub problem: Option<String>,
    /// Whether people have been told that it is failing.
    pub is_announced: bool,
    /// The number of its next event.
    pub serial: u64,
    /// How many pieces its state has, and the CRC-32 of them all.
    pub state: (u16, u32),
    #[entity(version)]
    pub version: u64,
}

#[derive(Debug, Entity)]
#[entity(table = ShardTable, name = "rule_state", partition("alerts", owner), sort("state", registration, number))]
pub(super) struct StateItem {
    owner: Id,
    registration: Hex64,
    number: u16,
    data: Bytes,
}

#[derive(Clone, Debug, Entity)]
#[entity(table = ShardTable, name = "outbox", partition("alerts", owner), sort("outbox", registration, rule_version, number))]
pub(super) struct OutboxItem {
    pub owner: Id,
    pub registration: Hex64,
    pub rule_version: u64,
    pub number: u16,
    /// A [`Message`](super::Message), [packed](pack).
    pub message: Bytes,
    pub is_published: bool,
    pub is_listed: bool,
}

#[derive(Debug, Entity)]
#[entity(table = ShardTable, name = "event", partition("events", registration), sort(time, serial))]
pub(super) struct EventItem {
    pub registration: Hex64,
    pub time: Timestamp,
    pub serial: u64,
    /// An [`Event`](super::Event) as JSON.
    pub event: String,
    #[entity(expiry = "hide")]
    pub expires_at: Expiry,
}

impl WatchItem {
    fn lane(&self) -> u8 {
        due_lane(&self.owner)
    }
}

impl RuleItem {
    pub fn rule(&self) -> Result<Rule> {
        from_json(self.rule.as_bytes())
    }

    /// That the stored one is the same rule. A version alone starts again when its name is taken again.
    pub fn is_same(&self) -> Condition {
        Self::REGISTRATION.equals(self.registration)
    }

    pub fn state_keys(&self) -> impl Iterator<Item = Key<StateItem>> {
        (0..self.state.0).map(|number| StateItem::key(&self.owner, self.registration, number))
    }

    /// `None` if what is stored is not what this item names: either has changed since, or is damaged.
    pub async fn load_state(&self, table: &Table<ShardTable>) -> Result<Option<State>> {
        let pieces = match table.get_all(Vec::from_iter(self.state_keys())).await {
            Err(Corrupt(_)) => return Ok(None),
            pieces => pieces?,
        };
        let bytes = Vec::from_iter(pieces.into_iter().flatten().flat_map(|piece| piece.data));
        Ok(match (self.state.0, crc32fast::hash(&bytes) == self.state.1) {
            (0, _) => Some(State::default()),
            (_, true) => Some(unpack(&bytes)?),
            (_, false) => None,
        })
    }

    /// Makes it name this state, and returns the pieces and their size.
    pub fn set_state(&mut self, state: &State) -> (Vec<StateItem>, usize) {
        let bytes = if state.tracks.is_empty() { Bytes::new() } else { pack(state) };
        let piece = |(data, number)| StateItem {
            owner: self.owner.clone(),
            registration: self.registration,
            number,
            data: bytes.slice_ref(data),
        };
        let pieces = Vec::from_iter(bytes.chunks(PIECE_BYTES).zip(0..).map(piece));
        self.state = (pieces.len() as u16, crc32fast::hash(&bytes));
        (pieces, bytes.len())
    }
}

pub(super) fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("what alerts store has a JSON form")
}

pub(super) fn from_json<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(|error| Corrupt(format!("an alert's item is unreadable: {error}")))
}

/// `format: 1 byte | zstd(JSON)`
pub(super) fn pack(value: &impl Serialize) -> Bytes {
    let frame = zstd::encode_all(to_json(value).as_bytes(), 0).expect("compressing in memory cannot fail");
    [vec![FORMAT], frame].concat().into()
}

pub(super) fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let json = bytes.strip_prefix(&[FORMAT]).and_then(|frame| zstd::decode_all(frame).ok());
    from_json(&json.ok_or_else(|| Corrupt("an alert's item is damaged, or a later release wrote it".into()))?)
}

pub(crate) fn model() -> Model<ShardTable> {
    Model::of::<WatchItem>().with::<RuleItem>().with::<StateItem>().with::<OutboxItem>().with::<EventItem>()
}
