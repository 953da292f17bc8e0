//! What each slice has contributed to its groups, packed: some 15 bytes for a row with a count and a sum.
//!
//! It is a hash table whose buckets are runs of records. A record is its length, its slice, the number of its
//! traits, and an argument for each accumulator. Numbers take as many bytes as they need.

use integer_encoding::VarInt;
use rusqlite::types::ValueRef;

use crate::plan::Slice;
use crate::value::{RowId, Value};

/// The table doubles past this many records to a bucket.
const RECORDS_PER_BUCKET: usize = 24;
/// A bucket grows by this much, or by an eighth.
const GROWTH: usize = 48;

#[derive(Debug, Default)]
pub(super) struct Inputs {
    buckets: Vec<Vec<u8>>,
    hasher: ahash::RandomState,
    len: usize,
    bytes: usize,
    scratch: Vec<u8>,
}

#[derive(Debug)]
pub(super) struct Input {
    /// The number under which its traits are kept.
    pub(super) traits: usize,
    pub(super) arguments: Vec<Value>,
}

impl Inputs {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn memory(&self) -> usize {
        self.bytes + self.buckets.len() * (size_of::<Vec<u8>>() + GROWTH)
    }

    /// Slices that differ only in the lowest bits of a row id share a bucket, so that a scan fills one at a time.
    fn bucket(&self, slice: &[u8]) -> usize {
        let stem = if slice.get(1) == Some(&0) { (slice[2] >> 4, &slice[3..]) } else { (0, slice) };
        self.hasher.hash_one(stem) as usize & (self.buckets.len() - 1)
    }

    pub(super) fn add(&mut self, slice: &Slice, traits: usize, arguments: &[Value]) {
        if self.len >= self.buckets.len() * RECORDS_PER_BUCKET {
            self.double();
        }
        let mut record = std::mem::take(&mut self.scratch);
        record.clear();
        write_slice(&mut record, slice);
        let slice_len = record.len();
        write_number(&mut record, traits);
        arguments.iter().for_each(|value| write_value(&mut record, value));
        (self.len, self.bytes) =
            (self.len + 1, self.bytes + self.push(&record[..slice_len], &record[slice_len..]));
        self.scratch = record;
    }

    /// Returns the bytes that it takes.
    fn push(&mut self, slice: &[u8], rest: &[u8]) -> usize {
        let (at, size) = (
            self.bucket(slice),
            [slice, rest].iter().map(|part| part.len().required_space() + part.len()).sum(),
        );
        let bucket = &mut self.buckets[at];
        if bucket.capacity() - bucket.len() < size {
            bucket.reserve_exact(size + GROWTH.max(bucket.len() / 8));
        }
        [slice, rest].into_iter().for_each(|part| write_run(bucket, part));
        size
    }

    fn double(&mut self) {
        let doubled = vec![Vec::new(); (2 * self.buckets.len()).max(1)];
        for old in std::mem::replace(&mut self.buckets, doubled) {
            let mut bytes = &old[..];
            while !bytes.is_empty() {
                let slice = read_run(&mut bytes);
                self.push(slice, read_run(&mut bytes));
            }
        }
    }

    /// Takes out all that a slice has contributed.
    pub(super) fn take(&mut self, slice: &Slice) -> Vec<Input> {
        let (mut wanted, mut taken) = (Vec::new(), Vec::new());
        write_slice(&mut wanted, slice);
        let Some(bucket) = (self.len > 0).then(|| self.bucket(&wanted)).map(|at| &mut self.buckets[at])
        else {
            return taken;
        };
        let (mut read, mut kept) = (0, 0);
        while read < bucket.len() {
            let mut bytes = &bucket[read..];
            let (own, mut rest) = (read_run(&mut bytes), read_run(&mut bytes));
            let end = bucket.len() - bytes.len();
            if own == wanted {
                let traits = read_number(&mut rest);
                taken.push(Input {
                    traits,
                    arguments: std::iter::from_fn(|| read_value(&mut rest)).collect(),
                });
            } else {
                bucket.copy_within(read..end, kept);
                kept += end - read;
            }
            read = end;
        }
        (self.len, self.bytes) = (self.len - taken.len(), self.bytes - (bucket.len() - kept));
        bucket.truncate(kept);
        bucket.shrink_to(2 * kept + GROWTH);
        taken
    }
}

fn write_number(out: &mut Vec<u8>, number: impl VarInt) {
    let mut bytes = [0; 10];
    let len = number.encode_var(&mut bytes);
    out.extend_from_slice(&bytes[..len]);
}

fn read_number<T: VarInt + Default>(bytes: &mut &[u8]) -> T {
    let (number, len) = T::decode_var(bytes).unwrap_or_default();
    *bytes = &bytes[len..];
    number
}

fn write_run(out: &mut Vec<u8>, run: &[u8]) {
    write_number(out, run.len());
    out.extend_from_slice(run);
}

fn read_run<'a>(bytes: &mut &'a [u8]) -> &'a [u8] {
    let len = read_number(bytes);
    bytes.split_off(..len).unwrap_or_default()
}

fn write_slice(out: &mut Vec<u8>, slice: &Slice) {
    out.push(slice.branch);
    match &slice.key {
        RowId::Integer(number) => {
            out.push(0);
            write_number(out, *number);
        }
        RowId::Values(values) => values.iter().for_each(|value| write_value(out, value)),
    }
}

/// No value starts with 0.
fn write_value(out: &mut Vec<u8>, value: &Value) {
    match value.as_ref() {
        ValueRef::Null => out.push(1),
        ValueRef::Integer(small @ 0..200) => out.push(SMALL + small as u8),
        ValueRef::Integer(number) => {
            out.push(2);
            write_number(out, number);
        }
        ValueRef::Real(number) => out.extend([3].into_iter().chain(number.to_le_bytes())),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
            out.push(if matches!(value, Value::Blob(_)) { 5 } else { 4 });
            write_run(out, bytes);
        }
    }
}

/// From here on, the first byte is the whole of a small integer.
const SMALL: u8 = 6;

fn read_value(bytes: &mut &[u8]) -> Option<Value> {
    Some(match *bytes.split_off_first()? {
        1 => Value::Null,
        2 => Value::Integer(read_number(bytes)),
        3 => Value::Real(f64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?)),
        4 => ValueRef::Text(read_run(bytes)).into(),
        5 => ValueRef::Blob(read_run(bytes)).into(),
        small => Value::Integer((small - SMALL).into()),
    })
}
