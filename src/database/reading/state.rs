//! What a database keeps for reading.

use super::readers::Readers;
use super::wal_limit::WalLimit;

pub(in crate::database) struct Reading {
    pub(in crate::database) readers: Readers,
    pub(in crate::database) wal_limit: WalLimit,
    #[cfg(feature = "dispatch")]
    pub(super) slow_reads: super::slow_reads::SlowReads,
}

impl Reading {
    pub(in crate::database) fn new(most_readers: usize) -> Self {
        Self {
            readers: Readers::new(most_readers),
            wal_limit: WalLimit::default(),
            #[cfg(feature = "dispatch")]
            slow_reads: Default::default(),
        }
    }
}
