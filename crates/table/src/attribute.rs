//! Typed paths to an attribute or to something inside it, and the conditions that each type allows.

use std::borrow::{Borrow, Cow};
use std::collections::{BTreeMap, HashMap};
use std::marker::PhantomData;

use aws_sdk_dynamodb::types::AttributeValue;
use bytes::Bytes;
use jiff::Timestamp;
use jiff::civil::Date;
use serde::Serialize;

use crate::condition::Node;
use crate::placeholders::{Path, PathStep};
use crate::spelling::Spelling;
use crate::{Condition, Error, Expiry, Id, Result, Set, codec};

/// Marks an attribute that an [`Update`](crate::Update) may change.
#[derive(Debug)]
pub struct Updatable;

/// Marks an attribute that a key or the version lock depends on. Put or modify the whole entity to
/// change it, so that they stay in step.
#[derive(Debug)]
pub struct ReadOnly;

/// A type that DynamoDB orders as Rust does. A `Timestamp` is not one: its text has no fixed width.
pub trait Ordered {}

macro_rules! ordered {
    ($($ty:ty),*) => {$(impl Ordered for $ty {})*};
}
ordered!(u8, u16, u32, u64, i8, i16, i32, i64, f32, f64, String, Id, Expiry, Bytes);

/// An attribute that holds a `T`, or a place inside one. The derive gives an entity one for each field, in capitals.
///
/// ```
/// # use evenkeel_table::{Entity, Nested, Schema, Set};
/// # struct Shop;
/// # impl Schema for Shop {}
/// #[derive(Nested, serde::Serialize, serde::Deserialize)]
/// struct Address {
///     city: String,
/// }
///
/// #[derive(Entity)]
/// #[entity(table = Shop, name = "customer", partition(id), sort("profile"))]
/// struct Customer {
///     id: String,
///     addresses: Vec<Address>,
///     tags: Set<String>,
/// }
///
/// let lives_in_oslo = Customer::ADDRESSES.at(0).field(Address::CITY).equals(String::from("Oslo"));
/// let condition = lives_in_oslo.and(Customer::TAGS.size().at_least(2));
/// ```
#[derive(Debug)]
pub struct Attribute<T, Access = Updatable> {
    pub(crate) path: Path,
    spelling: Spelling,
    holds: PhantomData<fn() -> (T, Access)>,
}

/// A field of a struct that is stored as a map. [`derive@crate::Nested`] makes one for each field, in capitals.
#[derive(Debug)]
pub struct Member<Parent, T> {
    name: &'static str,
    holds: PhantomData<fn(Parent) -> T>,
}

impl<Parent, T> Member<Parent, T> {
    pub(crate) const fn named(name: &'static str) -> Self {
        Self { name, holds: PhantomData }
    }
}

impl<T, Access> Attribute<T, Access> {
    /// The attribute of this name, for one that no entity declares.
    pub const fn named(name: &'static str) -> Self {
        Self::spelled(name, Spelling::Plain)
    }

    pub(crate) const fn spelled(name: &'static str, spelling: Spelling) -> Self {
        Self { path: Path::of(Cow::Borrowed(name)), spelling, holds: PhantomData }
    }

    /// One field of the struct that this holds.
    pub fn field<U>(self, member: Member<T, U>) -> Attribute<U, Access> {
        self.inner(PathStep::Name(member.name.into()))
    }

    /// The item has this attribute, with any value but null, which reads as `None`.
    pub fn is_set(&self) -> Condition {
        let is_null = Node::Call("attribute_type", self.path.clone(), AttributeValue::S("NULL".into()));
        Condition(Node::Exists(self.path.clone())).and(!Condition(is_null))
    }

    /// How many elements a list, a set or a map has, or how long a text is, to compare with.
    pub fn size(&self) -> Attribute<u64, ReadOnly> {
        Attribute { path: self.path.size(), spelling: Spelling::Plain, holds: PhantomData }
    }

    pub(crate) fn encode(&self, value: &(impl Serialize + ?Sized)) -> Result<AttributeValue> {
        Ok(codec::value(&self.path.root, self.spelling, value)?.0)
    }

    fn inner<U>(mut self, step: PathStep) -> Attribute<U, Access> {
        self.path.steps.push(step);
        Attribute { path: self.path, spelling: Spelling::Plain, holds: PhantomData }
    }

    fn compare(&self, operator: &'static str, value: &impl Serialize) -> Condition {
        let node = |value| Node::Compare(self.path.clone(), operator, value);
        Condition::from_result(self.encode(value).map(node))
    }

    fn call(&self, function: &'static str, value: &(impl Serialize + ?Sized)) -> Condition {
        Condition::from_result(self.encode(value).map(|value| Node::Call(function, self.path.clone(), value)))
    }
}

impl<T: Serialize, Access> Attribute<T, Access> {
    /// It holds this value.
    pub fn equals(&self, value: impl Borrow<T>) -> Condition {
        self.compare("=", value.borrow())
    }

    /// It holds one of these values, of which there must be 1 to 100.
    pub fn one_of(&self, values: impl IntoIterator<Item = impl Borrow<T>>) -> Condition {
        let values = values.into_iter().map(|value| self.encode(value.borrow())).collect::<Result<Vec<_>>>();
        Condition::from_result(values.and_then(|values| match values.len() {
            1..=100 => Ok(Node::In(self.path.clone(), values)),
            count => Err(Error::Invalid(format!("one_of takes 1 to 100 values, and was given {count}"))),
        }))
    }
}

impl<T: Serialize + Ordered, Access> Attribute<T, Access> {
    /// It is below this value.
    pub fn less_than(&self, value: impl Borrow<T>) -> Condition {
        self.compare("<", value.borrow())
    }

    /// It is this value or below.
    pub fn at_most(&self, value: impl Borrow<T>) -> Condition {
        self.compare("<=", value.borrow())
    }

    /// It is above this value.
    pub fn greater_than(&self, value: impl Borrow<T>) -> Condition {
        self.compare(">", value.borrow())
    }

    /// It is this value or above.
    pub fn at_least(&self, value: impl Borrow<T>) -> Condition {
        self.compare(">=", value.borrow())
    }

    /// It is one of these two values, or lies between them.
    pub fn between(&self, low: impl Borrow<T>, high: impl Borrow<T>) -> Condition {
        self.at_least(low).and(self.at_most(high))
    }
}

macro_rules! time_conditions {
    ($($ty:ty => $needs_spelling:literal),*) => {$(
        impl<Access> Attribute<$ty, Access> {
            /// It is this time or later. A `Timestamp` needs a `spelling` that sorts by time.
            pub fn since(&self, time: $ty) -> Condition {
                self.compare_time(&time, $needs_spelling, [">=", ">"])
            }

            /// It is earlier than this time. A `Timestamp` needs a `spelling` that sorts by time.
            pub fn before(&self, time: $ty) -> Condition {
                self.compare_time(&time, $needs_spelling, ["<", "<="])
            }
        }
    )*};
}
time_conditions!(Timestamp => true, Date => false);

impl<T: Serialize, Access> Attribute<T, Access> {
    /// A time that is finer than the spelling lies just after its own text, so it takes the other operator.
    fn compare_time(&self, time: &T, needs_spelling: bool, [exact, finer]: [&'static str; 2]) -> Condition {
        let name = &self.path.root;
        if (needs_spelling || self.spelling != Spelling::Plain) && !self.spelling.keeps_times_in_order("") {
            return Condition(Node::Invalid(format!("attribute {name} has no spelling that sorts by time")));
        }
        let node =
            |(value, is_exact)| Node::Compare(self.path.clone(), if is_exact { exact } else { finer }, value);
        Condition::from_result(codec::value(name, self.spelling, time).map(node))
    }
}

impl<Access> Attribute<String, Access> {
    /// The text starts with this.
    pub fn starts_with(&self, start: &str) -> Condition {
        self.call("begins_with", start)
    }

    /// The text has this in it.
    pub fn contains(&self, text: &str) -> Condition {
        self.call("contains", text)
    }
}

impl<T: Serialize, Access> Attribute<Vec<T>, Access> {
    /// The element at this position, from 0.
    pub fn at(self, position: usize) -> Attribute<T, Access> {
        self.inner(PathStep::Position(position))
    }

    /// The list has this element.
    pub fn contains(&self, element: impl Borrow<T>) -> Condition {
        self.call("contains", element.borrow())
    }
}

impl<T: Serialize, Access> Attribute<Set<T>, Access> {
    /// The set has this member.
    pub fn contains(&self, member: impl Borrow<T>) -> Condition {
        self.call("contains", member.borrow())
    }
}

impl<K, T, Access> Attribute<BTreeMap<K, T>, Access> {
    /// The entry of this name. The name is taken as it is, even with a `.` or a `[` in it.
    pub fn key(self, name: impl ToString) -> Attribute<T, Access> {
        self.inner(PathStep::Name(name.to_string().into()))
    }
}

impl<K, T, Access> Attribute<HashMap<K, T>, Access> {
    /// The entry of this name. The name is taken as it is, even with a `.` or a `[` in it.
    pub fn key(self, name: impl ToString) -> Attribute<T, Access> {
        self.inner(PathStep::Name(name.to_string().into()))
    }
}
