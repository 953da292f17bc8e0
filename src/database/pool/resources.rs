//! What the databases of a pool share. A database on its own has the same to itself.

use crate::database::jobs::thread_pool::ThreadPoolOwner;
use crate::memory::Memory;

#[derive(Default)]
pub(in crate::database) struct Resources {
    pub(in crate::database) threads: ThreadPoolOwner,
    #[cfg(feature = "notify")]
    pub(in crate::database) file_events: std::sync::Arc<crate::database::watching::file_events::FileEvents>,
    pub(in crate::database) memory: Memory,
}
