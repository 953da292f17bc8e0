//! The digest of a result: a polynomial over its rows' digests, so that it composes over any cut
//! of the list and a change rehashes one path of the tree. Nothing is computed until someone asks.

use crate::value::Row;

const PRIME: u64 = (1 << 61) - 1;
const BASES: [u64; 3] = [0x0b7e_1516_28ae_d2a7, 0x1243_f6a8_885a_308d, 0x19e3_779b_97f4_a7c1];

/// Three lanes modulo [`PRIME`]: the polynomial's value, and the base to the power of its length.
#[derive(Clone, Copy)]
pub(super) struct Digest {
    pub(super) sum: [u64; 3],
    pub(super) power: [u64; 3],
}

impl Digest {
    pub(super) const EMPTY: Self = Self { sum: [0; 3], power: [1; 3] };

    pub(super) fn of(row: &Row) -> Self {
        let [low, high] = row.digest();
        Self {
            sum: [low, high, low.rotate_left(29) ^ high.rotate_left(47)].map(|lane| lane % PRIME),
            power: BASES,
        }
    }

    pub(super) fn then(self, next: Self) -> Self {
        Self {
            sum: std::array::from_fn(|lane| multiply_add(self.sum[lane], next.power[lane], next.sum[lane])),
            power: std::array::from_fn(|lane| multiply_add(self.power[lane], next.power[lane], 0)),
        }
    }
}

fn multiply_add(a: u64, b: u64, c: u64) -> u64 {
    let wide = u128::from(a) * u128::from(b) + u128::from(c);
    let folded = (wide as u64 & PRIME) + (wide >> 61) as u64;
    let folded = (folded & PRIME) + (folded >> 61);
    if folded >= PRIME { folded - PRIME } else { folded }
}
