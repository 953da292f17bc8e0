//! Dates and times as the text that SQLite's own functions write: `2026-01-02 03:04:05`, in UTC, with any microseconds.

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Timelike};

/// PostgreSQL counts from this.
fn epoch() -> Option<NaiveDateTime> {
    Some(NaiveDate::from_ymd_opt(2000, 1, 1)?.into())
}

fn write_time(time: NaiveTime) -> String {
    time.format(if time.nanosecond() == 0 { "%T" } else { "%T%.6f" }).to_string()
}

fn write(time: NaiveDateTime) -> String {
    format!("{} {}", time.date(), write_time(time.time()))
}

pub(super) fn date(days: i32) -> Option<String> {
    Some(epoch()?.checked_add_signed(TimeDelta::try_days(days.into())?)?.date().to_string())
}

pub(super) fn time(microseconds: i64) -> Option<String> {
    Some(write_time(epoch()?.checked_add_signed(TimeDelta::microseconds(microseconds))?.time()))
}

pub(super) fn timestamp(microseconds: i64) -> Option<String> {
    epoch()?.checked_add_signed(TimeDelta::microseconds(microseconds)).map(write)
}

/// A timestamp with a `T` or a space, and with or without an offset.
pub(super) fn normalize(text: &str) -> Option<String> {
    let text = text.replacen('T', " ", 1);
    let in_utc = DateTime::parse_from_str(&text, "%F %T%.f%#z").map(|time| time.naive_utc());
    in_utc.or_else(|_| NaiveDateTime::parse_from_str(&text, "%F %T%.f")).ok().map(write)
}

/// A `timestamp` has no zone, and PostgreSQL passes over any offset. pgjdbc counts on that.
pub(super) fn as_written(text: &str) -> Option<String> {
    NaiveDateTime::parse_and_remainder(&text.replacen('T', " ", 1), "%F %T%.f")
        .ok()
        .map(|(time, _)| write(time))
}

/// What pgjdbc sends, without a type, for a `Date`, a `Time` or a `Timestamp`. Each ends in an offset that SQLite cannot read.
pub(super) fn from_jdbc(text: &str) -> Option<String> {
    let date = || NaiveDate::parse_from_str(text, "%F %#z").ok().map(|date| date.to_string());
    let time = || NaiveTime::parse_from_str(text, "%T%.f%#z").ok().map(write_time);
    normalize(text).or_else(date).or_else(time)
}
