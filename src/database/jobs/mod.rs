//! Work that runs on livelite's own threads.
//!
//! The `thread_pool` may serve many databases. Each database has a `schedule` of its jobs, which `running` hands to the
//! pool. The `housekeeper` is the job that recurs. In a browser there are no threads, and the jobs are `stepped`.

pub(super) mod housekeeper;
mod running;
pub(super) mod schedule;
#[cfg(any(feature = "browser", all(test, feature = "server")))]
mod stepped;
pub(super) mod thread_pool;
