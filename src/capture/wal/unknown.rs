//! Why the log cannot tell which rows have changed.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unknown {
    /// A checkpoint has overwritten pages as they were before.
    Checkpoint,
    /// The log does not have every commit since the last look, or commits kept coming during this one.
    Gap,
    Schema,
    TooLarge,
    /// A page was written that belongs to no row that was, as when only part of a large value changes.
    Overflow,
    /// A page could not be read, or made no sense.
    Garbled,
}

pub(super) type Told<T> = Result<T, Unknown>;

impl Unknown {
    pub(crate) const ALL: [Self; 6] =
        [Self::Checkpoint, Self::Gap, Self::Schema, Self::TooLarge, Self::Overflow, Self::Garbled];

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Checkpoint => "checkpoint",
            Self::Gap => "gap",
            Self::Schema => "schema",
            Self::TooLarge => "too_large",
            Self::Overflow => "overflow",
            Self::Garbled => "garbled",
        }
    }
}
