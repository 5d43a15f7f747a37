//! What DynamoDB stores a Rust type as, found by asking the type what it would read.

use std::fmt;

use serde::de::{DeserializeOwned, Deserializer, Visitor};

use crate::{KeyType, SetMember};

/// An attribute's type as DynamoDB abbreviates it, such as `S` or `NS`. `None` where it depends on the value.
pub type AttributeType = Option<&'static str>;

/// The type of an attribute that holds a `T`.
pub fn of<T: DeserializeOwned>() -> AttributeType {
    T::deserialize(Probe).err()?.0
}

/// The type of an attribute that holds a `Set<T>`, which reads as any list does.
pub fn of_set<T: SetMember>() -> AttributeType {
    Some(match T::TYPE {
        KeyType::String => "SS",
        KeyType::Number => "NS",
        KeyType::Binary => "BS",
    })
}

/// It answers each request for a value with an error that holds the kind of request.
struct Probe;

#[derive(Debug, thiserror::Error)]
#[error("{0:?} was asked for")]
struct Asked(AttributeType);

impl serde::de::Error for Asked {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self(None)
    }
}

macro_rules! answers {
    ($($answer:expr => $($method:ident $(($($argument:ty),*))?)*;)*) => {$($(
        fn $method<V: Visitor<'de>>(self, $($(_: $argument,)*)? _: V) -> Result<V::Value, Asked> {
            Err(Asked($answer))
        }
    )*)*};
}

impl<'de> Deserializer<'de> for Probe {
    type Error = Asked;

    answers! {
        Some("S") => deserialize_char deserialize_str deserialize_string;
        Some("N") => deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_f32;
        Some("N") => deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_f64;
        Some("B") => deserialize_bytes deserialize_byte_buf;
        Some("BOOL") => deserialize_bool;
        Some("L") => deserialize_seq deserialize_tuple(usize) deserialize_tuple_struct(&str, usize);
        Some("M") => deserialize_map deserialize_struct(&str, &[&str]);
        None => deserialize_any deserialize_enum(&str, &[&str]) deserialize_unit deserialize_unit_struct(&str);
        None => deserialize_identifier deserialize_ignored_any;
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Asked> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Asked> {
        visitor.visit_newtype_struct(self)
    }

    /// As `serde_dynamo` says, so that a time or a UUID asks for text.
    fn is_human_readable(&self) -> bool {
        true
    }
}
