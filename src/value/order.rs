//! SQLite's sort order, for placing rows that SQLite has already evaluated.

use std::cmp::Ordering;

use rusqlite::types::ValueRef;

use super::Value;

/// The collations built into SQLite. Queries that sort or group by any other are rerun.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Collation {
    Binary,
    NoCase,
    RightTrim,
}

impl Collation {
    pub(crate) fn named(name: &str) -> Option<Self> {
        [Self::Binary, Self::NoCase, Self::RightTrim]
            .into_iter()
            .find(|known| known.name().eq_ignore_ascii_case(name))
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Binary => "BINARY",
            Self::NoCase => "NOCASE",
            Self::RightTrim => "RTRIM",
        }
    }

    /// NULL, then numbers, then text, then blobs.
    pub(crate) fn compare(self, a: &Value, b: &Value) -> Ordering {
        match (a.as_ref(), b.as_ref()) {
            (ValueRef::Integer(a), ValueRef::Integer(b)) => a.cmp(&b),
            (ValueRef::Real(a), ValueRef::Real(b)) => a.partial_cmp(&b).unwrap_or(Ordering::Equal),
            (ValueRef::Integer(a), ValueRef::Real(b)) => integer_to_real(a, b),
            (ValueRef::Real(a), ValueRef::Integer(b)) => integer_to_real(b, a).reverse(),
            (ValueRef::Text(a), ValueRef::Text(b)) => self.compare_text(a, b),
            (ValueRef::Blob(a), ValueRef::Blob(b)) => a.cmp(b),
            (a, b) => rank(a).cmp(&rank(b)),
        }
    }

    fn compare_text(self, a: &[u8], b: &[u8]) -> Ordering {
        match self {
            Self::Binary => a.cmp(b),
            Self::RightTrim => trim_spaces(a).cmp(trim_spaces(b)),
            Self::NoCase => fold_case(a).cmp(fold_case(b)),
        }
    }

    /// One value for all that compare equal.
    pub(crate) fn canonical(self, value: &Value) -> Value {
        match (value.as_ref(), self) {
            (ValueRef::Real(real), _) if integer_to_real(real as i64, real).is_eq() => {
                Value::Integer(real as i64)
            }
            (ValueRef::Text(text), Self::NoCase) => Value::RawText(fold_case(text).collect()),
            (ValueRef::Text(text), Self::RightTrim) => Value::RawText(trim_spaces(text).to_vec()),
            _ => value.clone(),
        }
    }
}

/// `NOCASE` folds ASCII only, and past a NUL byte nothing counts but the length.
fn fold_case(text: &[u8]) -> impl Iterator<Item = u8> {
    text.iter().scan(false, |ended, byte| {
        *ended |= *byte == 0;
        Some(if *ended { 0 } else { byte.to_ascii_lowercase() })
    })
}

fn trim_spaces(text: &[u8]) -> &[u8] {
    &text[..text.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1)]
}

fn rank(value: ValueRef<'_>) -> u8 {
    match value {
        ValueRef::Null => 0,
        ValueRef::Integer(_) | ValueRef::Real(_) => 1,
        ValueRef::Text(_) => 2,
        ValueRef::Blob(_) => 3,
    }
}

/// Exact, where a cast of the integer would round.
fn integer_to_real(integer: i64, real: f64) -> Ordering {
    i128::from(integer).cmp(&(real as i128)).then(0.0.partial_cmp(&real.fract()).unwrap_or(Ordering::Equal))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn order_and_equality_are_sqlites() {
        let mut values =
            vec![Value::Null, Value::Blob(vec![]), Value::Blob(vec![0]), Value::RawText(vec![0xff])];
        values.extend([0, 1, -1, i64::MAX, i64::MIN, (1 << 53) + 1].map(Value::from));
        let two63 = 2f64.powi(63);
        values.extend(
            [0.0, -0.0, 1.0, 0.5, -0.5, two63, -two63, 2f64.powi(53), f64::INFINITY].map(Value::from),
        );
        values.extend(
            ["", " ", "a", "A", "a ", "a\t", "_", "é", "É", "a\0b", "A\0c", "a\0", "1"].map(Value::from),
        );
        let db = rusqlite::Connection::open_in_memory().unwrap();
        for name in ["BINARY", "NOCASE", "RTRIM"] {
            let collation = Collation::named(name).unwrap();
            let sql = format!("SELECT (?1 > ?2 COLLATE {name}) - (?1 < ?2 COLLATE {name})");
            for (a, b) in values[1..].iter().flat_map(|a| values[1..].iter().map(move |b| (a, b))) {
                let expected = db
                    .query_row(&sql, (a.as_param(), b.as_param()), |row| row.get::<_, i32>(0))
                    .unwrap()
                    .cmp(&0);
                assert_eq!(collation.compare(a, b), expected, "{a:?} {b:?} {name}");
                assert_eq!(
                    collation.canonical(a) == collation.canonical(b),
                    expected.is_eq(),
                    "{a:?} {b:?} {name}"
                );
            }
        }
    }
}
