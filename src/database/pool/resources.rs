//! What the databases of a pool share. A database on its own has the same to itself.

use crate::database::jobs::thread_pool::Hired;
use crate::memory::Memory;

#[derive(Default)]
pub(in crate::database) struct Commons {
    pub(in crate::database) crew: Hired,
    #[cfg(feature = "notify")]
    pub(in crate::database) watcher: std::sync::Arc<crate::database::watching::file_events::Watcher>,
    pub(in crate::database) memory: Memory,
}
