//! The file system's reports of writes, for one database or for all of a pool's.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ahash::HashMap;
use notify::{RecommendedWatcher, RecursiveMode, Watcher as _};
use parking_lot::Mutex;

type Alarm = Arc<dyn Fn() + Send + Sync>;

#[derive(Default)]
pub(in crate::database) struct FileEvents {
    /// It has a thread, so it exists only while something is watched. With it, how many want each file or folder.
    running: Mutex<Option<(RecommendedWatcher, HashMap<PathBuf, usize>)>>,
    alarms: Arc<Mutex<HashMap<PathBuf, Vec<Alarm>>>>,
}

/// A file is watched until this is dropped.
pub(in crate::database) struct Watch {
    watcher: Arc<FileEvents>,
    target: PathBuf,
    file: PathBuf,
    alarm: Alarm,
}

impl FileEvents {
    /// `target` is `file`, or its folder if the file may be replaced. Returns nothing where the platform refuses.
    pub(in crate::database) fn watch(
        self: &Arc<Self>,
        target: &Path,
        file: &Path,
        alarm: Alarm,
    ) -> Option<Watch> {
        let mut running = self.running.lock();
        let (mut watcher, mut counts) =
            running.take().or_else(|| Some((self.start()?, HashMap::default())))?;
        let is_watched =
            counts.contains_key(target) || watcher.watch(target, RecursiveMode::NonRecursive).is_ok();
        if is_watched {
            *counts.entry(target.into()).or_default() += 1;
            self.alarms.lock().entry(file.into()).or_default().push(alarm.clone());
        }
        *running = (!counts.is_empty()).then_some((watcher, counts));
        is_watched.then(|| Watch { watcher: self.clone(), target: target.into(), file: file.into(), alarm })
    }

    fn start(&self) -> Option<RecommendedWatcher> {
        let alarms = self.alarms.clone();
        let raise = move |event: notify::Result<notify::Event>| {
            let raised: Vec<Alarm> = match (event, alarms.lock()) {
                (Ok(event), _) if event.kind.is_access() => return,
                (Ok(event), alarms) if !event.need_rescan() => {
                    event.paths.iter().filter_map(|path| alarms.get(path)).flatten().cloned().collect()
                }
                // Reports have been lost.
                (_, alarms) => alarms.values().flatten().cloned().collect(),
            };
            raised.iter().for_each(|alarm| alarm());
        };
        // A watch through kqueue opens the files, and closing them would drop SQLite's locks.
        (RecommendedWatcher::kind() != notify::WatcherKind::Kqueue)
            .then(|| notify::recommended_watcher(raise).ok())?
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut running = self.watcher.running.lock();
        if let Some((watcher, counts)) = &mut *running
            && let Some(count) = counts.remove(&self.target)
        {
            match count {
                // This fails for a file that is gone, whose watch has gone with it.
                1 => _ = watcher.unwatch(&self.target),
                _ => {
                    counts.insert(self.target.clone(), count - 1);
                }
            }
        }
        running.take_if(|(_, counts)| counts.is_empty());
        let mut alarms = self.watcher.alarms.lock();
        let mut others = alarms.remove(&self.file).unwrap_or_default();
        others.retain(|alarm| !Arc::ptr_eq(alarm, &self.alarm));
        alarms.extend((!others.is_empty()).then(|| (self.file.clone(), others)));
    }
}
