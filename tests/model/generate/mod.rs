//! Small, nasty data: few distinct values, with NULLs, collations and mixed types among them.

mod queries;
mod tables;

use livelite::Value;
pub use queries::Query;

pub const TABLES: [&str; 4] = ["a", "b", "c", "d"];
/// Every table has these columns, and an `id` of one kind or another.
const COLUMNS: [&str; 6] = ["id", "n", "t", "c", "x", "r"];
const VALUES: [&str; 20] = [
    "1", "2", "3", "1", "2", "4", "0", "NULL", "NULL", "'1'", "'01'", "1.0", "2.5", "-1", "'a'", "'A'",
    "'b'", "'a '", "x'61'", "5",
];

pub struct Dice<'a> {
    bytes: std::slice::Iter<'a, u8>,
    params: usize,
}

impl<'a> Dice<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes: bytes.iter(), params: 0 }
    }

    pub fn is_spent(&self) -> bool {
        self.bytes.len() == 0
    }

    pub fn below(&mut self, end: usize) -> usize {
        self.bytes.next().map_or(0, |&byte| usize::from(byte) % end)
    }

    pub fn chance(&mut self, one_in: usize) -> bool {
        self.below(one_in) == one_in - 1
    }

    fn pick(&mut self, choices: &[&str]) -> String {
        choices[self.below(choices.len())].into()
    }

    pub fn params(&mut self, count: usize) -> Vec<Value> {
        let all: [Value; 11] = [
            1.into(),
            2.into(),
            3.into(),
            1.into(),
            2.into(),
            Value::Null,
            "1".into(),
            "01".into(),
            1.0.into(),
            "a".into(),
            "A".into(),
        ];
        (0..count).map(|_| all[self.below(all.len())].clone()).collect()
    }
}
