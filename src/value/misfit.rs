//! Why a row does not fit a type. It keeps what was found and what was wanted, so that the column at fault can be told.

use std::fmt::Display;

use serde::de::{Expected, Unexpected};

use super::Value;

/// SQLite has no such value.
pub(super) const MARKER: f64 = f64::NAN;

#[derive(Debug, thiserror::Error)]
pub(super) enum Misfit {
    #[error("found {found}, expected {wanted}")]
    Value { found: String, wanted: String },
    #[error("{0}")]
    Other(String),
}

impl Misfit {
    pub(super) fn wants_boolean(&self) -> bool {
        matches!(self, Self::Value { wanted, .. } if wanted == "a boolean")
    }

    pub(super) fn may_be_about(&self, value: &Value) -> bool {
        self.has_found(match value {
            Value::Null => Unexpected::Unit,
            Value::Integer(number) => Unexpected::Signed(*number),
            Value::Real(number) => Unexpected::Float(*number),
            Value::Text(text) => Unexpected::Str(text),
            Value::RawText(bytes) | Value::Blob(bytes) => Unexpected::Bytes(bytes),
        })
    }

    /// Whether the marker has failed where `other` has.
    pub(super) fn is_marked_twin_of(&self, other: &Self) -> bool {
        matches!((self, other), (Self::Value { wanted, .. }, Self::Value { wanted: same, .. }) if wanted == same)
            && self.has_found(Unexpected::Float(MARKER))
    }

    fn has_found(&self, value: Unexpected<'_>) -> bool {
        matches!(self, Self::Value { found, .. } if *found == describe(value))
    }
}

fn describe(value: Unexpected<'_>) -> String {
    if value == Unexpected::Unit { "NULL".into() } else { value.to_string() }
}

impl serde::de::Error for Misfit {
    fn custom<T: Display>(message: T) -> Self {
        Self::Other(message.to_string())
    }

    fn invalid_type(found: Unexpected<'_>, wanted: &dyn Expected) -> Self {
        Self::Value { found: describe(found), wanted: wanted.to_string() }
    }

    fn invalid_value(found: Unexpected<'_>, wanted: &dyn Expected) -> Self {
        Self::invalid_type(found, wanted)
    }
}
