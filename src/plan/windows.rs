//! The window functions of one window, as they are worked out from a sorted list of its rows.

use super::terms::{Accumulator, SortKey};

/// A row of the list has the sort keys, and then the functions' arguments. Statements see it with the functions' values
/// after those. All numbers here but the counts are columns of that row.
#[derive(Debug, PartialEq)]
pub(crate) struct Windows {
    /// The terms of `PARTITION BY`, those of `ORDER BY`, and what tells rows apart beyond them.
    pub(crate) order: Vec<SortKey>,
    /// How many of the sort keys the rows of a partition share, and how many peers do.
    pub(crate) partition_len: usize,
    pub(crate) peers_len: usize,
    pub(crate) functions: Vec<Function>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Function {
    RowNumber,
    Rank,
    DenseRank,
    PercentRank,
    CumeDist,
    /// `lag` or `lead`.
    Neighbour {
        value: usize,
        at: Step,
        default: Option<usize>,
    },
    First(usize, Span),
    Last(usize, Span),
    Accumulator(Accumulator, usize, Span),
}

/// A frame.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Span {
    /// Whether it is in `ROWS`, and not in `RANGE`.
    pub(crate) by_rows: bool,
    /// None where it is unbounded.
    pub(crate) start: Option<Step>,
    pub(crate) end: Option<Step>,
}

/// A distance from the current row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Step {
    pub(crate) length: Length,
    pub(crate) is_back: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Length {
    Fixed(i64),
    /// The value of this column, which is the same in all rows.
    Given(usize),
}

impl Step {
    pub(crate) const NONE: Self = Self { length: Length::Fixed(0), is_back: false };

    pub(crate) fn reversed(self) -> Self {
        Self { is_back: !self.is_back, ..self }
    }
}

impl Function {
    /// Whether peers can have different values.
    pub(super) fn tells_peers_apart(&self) -> bool {
        match self {
            Self::Rank | Self::DenseRank | Self::PercentRank | Self::CumeDist => false,
            Self::Accumulator(_, _, span) => span.by_rows && (span.start.is_some() || span.end.is_some()),
            Self::RowNumber | Self::Neighbour { .. } | Self::First(..) | Self::Last(..) => true,
        }
    }
}
