//! Follows the log from one look to the next. No transaction is held in between, so the application's checkpoints succeed.
//!
//! The *base* is the commit as of which we know the frames and the trees. Our own commits need no hints, and are stepped over only
//! when somebody else's follows. If the base is lost, the trees are walked anew, and the written pages still tell the tables.

use std::sync::Arc;

use ahash::{HashMap, HashSet};

use super::commit::Commit;
use super::files::{Files, has_plain_vfs};
use super::indexes;
use super::log::{self, Frames, Geometry, Head, Reader, Version};
use super::page::{PageNumber, word};
use super::rows::Storage;
use super::trees::Trees;
use super::unknown::{Told, Unknown};
use crate::capture::hints::Hints;
use crate::capture::outside::OutsideChanges;
use crate::capture::watched::Watched;
use crate::sqlite::{Catalog, Session, TableKind};

/// What one look may read and hold. More than that is cheaper to rerun.
const LOOK_BYTES: usize = 32 << 20;
/// Where the first page has the schema's version.
const SCHEMA_COOKIE: usize = 40;

#[derive(Debug, Default)]
pub(crate) struct Follower {
    /// None while it is off.
    geometry: Option<Geometry>,
    why_off: &'static str,
    /// What the writer's open transaction sees, if that is certain.
    snapshot: Option<Snapshot>,
    /// Up to here, hints have been given or were not needed.
    published: Option<Head>,
    base: Option<Base>,
    storage: HashMap<Arc<str>, Storage>,
    /// Whether another process has committed since our own last checkpoint.
    has_company: bool,
    pub(crate) totals: Totals,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Totals {
    /// Those that found another process's commit.
    pub(crate) looks: u64,
    /// Those of them that could not tell its rows, for each of [`Unknown::ALL`].
    pub(crate) unknown: [u64; Unknown::ALL.len()],
}

#[derive(Clone, Copy, Debug)]
struct Snapshot {
    head: Head,
    backfilled: u32,
}

#[derive(Debug)]
struct Base {
    head: Head,
    size: u32,
    schema: u32,
    frames: Frames,
    trees: Trees,
}

/// What the log has told of the commits since the last look.
pub(crate) enum Followed {
    Rows(Hints),
    /// Any row of these tables may have changed, or without them, of any. `may_be_unlogged` says that triggers may have missed it too.
    Tables {
        changed: Option<HashSet<Arc<str>>>,
        may_be_unlogged: bool,
    },
}

/// The index's header just before a transaction's first read.
pub(crate) struct Before(Option<Snapshot>);

impl Follower {
    /// Turns it off, until the next [`Self::start`].
    pub(crate) fn stop(&mut self, why: &'static str) {
        *self = Self { why_off: why, totals: self.totals, ..Self::default() };
    }

    /// The connection must have read the database in WAL mode.
    pub(crate) fn start(&mut self, session: &Session) {
        let is_shared = session
            .query_row("PRAGMA main.locking_mode", (), |row| row.get::<_, String>(0))
            .is_ok_and(|mode| mode == "normal");
        if !has_plain_vfs(session) {
            return self.stop("its WAL cannot be followed, since the VFS is not SQLite's own");
        } else if session.is_encrypted() {
            return self.stop("its WAL cannot be followed, since the file is encrypted");
        }
        self.stop("its WAL cannot be followed, since the file is locked, or its -shm is read-only");
        self.geometry = is_shared.then(|| Files::of(session)).flatten().as_ref().and_then(Geometry::read);
    }

    pub(crate) fn why_off(&self) -> Option<&'static str> {
        self.geometry.is_none().then_some(self.why_off)
    }

    /// After a change of our own, the trees are walked anew before another process's commit needs them.
    pub(crate) fn forget_schema(&mut self, is_ours: bool) {
        self.storage.clear();
        self.base.take_if(|_| is_ours);
    }

    pub(crate) fn before_read(&self, session: &Session) -> Before {
        let files = self.geometry.and_then(|_| Files::of(session));
        Before(files.and_then(|files| {
            Some(Snapshot { head: Head::read(&files)?, backfilled: log::backfilled(&files) })
        }))
    }

    /// Returns whether the transaction's snapshot is known, or need not be. Otherwise it is worth beginning again.
    /// `is_ours` says that no other process's commit is in it, but for those that have been followed.
    /// `has_write_lock` says that nobody else can have committed meanwhile.
    pub(crate) fn after_read(
        &mut self,
        session: &Session,
        Before(before): Before,
        is_ours: bool,
        has_write_lock: bool,
    ) -> bool {
        let is_unmoved =
            |before: &Snapshot| self.before_read(session).0.is_some_and(|after| after.head == before.head);
        self.snapshot = before.filter(|before| has_write_lock || is_unmoved(before));
        if let Some(snapshot) = self.snapshot.filter(|_| is_ours) {
            self.published = Some(snapshot.head);
        }
        self.snapshot.is_some() || self.geometry.is_none()
    }

    /// Whether it is certain that nothing has been committed since the last look. Telling takes no lock and no system call.
    pub(crate) fn is_unchanged(&self, session: &Session) -> bool {
        self.before_read(session).0.is_some_and(|now| Some(now.head) == self.published)
    }

    /// The bytes of the log at the last look, if that is known.
    pub(crate) fn length(&self) -> Option<u64> {
        Some(self.geometry?.frame_offset(self.published?.last_frame + 1))
    }

    /// Gets ready for the first commit, inside a transaction that has changed nothing.
    pub(crate) fn prepare(&mut self, session: &Session, catalog: &Catalog) {
        let walk = |this: &mut Self, reader: &Reader<'_>, backfilled| {
            Base::walk(reader, backfilled, catalog, &mut this.geometry)
        };
        let known = self.geometry;
        if self.base.is_none() {
            self.base = self.with_reader(session, walk).ok();
        }
        // A VACUUM has changed the bytes that each page reserves.
        if self.geometry != known {
            self.base = self.with_reader(session, walk).ok();
        }
    }

    /// Whether it is worth a look to [`Self::keep_up`], before a checkpoint of ours loses the base.
    pub(crate) fn expects_company(&mut self) -> bool {
        std::mem::take(&mut self.has_company) && self.base.is_some()
    }

    /// Steps over our own commits.
    pub(crate) fn keep_up(&mut self, session: &Session, catalog: &Catalog) {
        if self.snapshot.map(|snapshot| snapshot.head) == self.published {
            _ = self.with_reader(session, |this, reader, _| this.step(reader, |_, _| Ok(())));
            self.prepare(session, catalog);
        }
    }

    /// Goes on to the open transaction's snapshot.
    pub(in crate::capture) fn follow(
        &mut self,
        session: &Session,
        catalog: &Catalog,
        watched: &dyn Watched,
        feed: &mut OutsideChanges<'_>,
    ) -> Followed {
        let mut followed = Followed::Tables { changed: None, may_be_unlogged: false };
        if self.geometry.is_none() || watched.is_empty() && !feed.wants_any() {
            self.base = None;
        } else {
            let mut hints = Hints::default();
            let hint = |this: &mut Self, commit: &mut Commit<'_>| {
                this.hint(commit, session, catalog, watched, &mut hints, feed)
            };
            (self.has_company, self.totals.looks) = (true, self.totals.looks + 1);
            followed = match self.with_reader(session, |this, reader, _| this.step(reader, hint)) {
                Ok(()) => Followed::Rows(hints),
                Err(why) => {
                    self.totals.unknown[why as usize] += 1;
                    self.base = None;
                    self.prepare(session, catalog);
                    let changed =
                        self.with_reader(session, |this, reader, _| this.written_tables(reader, catalog));
                    Followed::Tables { changed: changed.ok(), may_be_unlogged: why == Unknown::Overflow }
                }
            };
        }
        self.published = self.snapshot.map(|snapshot| snapshot.head);
        followed
    }

    fn with_reader<T>(
        &mut self,
        session: &Session,
        work: impl FnOnce(&mut Self, &Reader<'_>, u32) -> Told<T>,
    ) -> Told<T> {
        let (geometry, snapshot) = self.geometry.zip(self.snapshot).ok_or(Unknown::Gap)?;
        let files = &Files::of(session).ok_or(Unknown::Garbled)?;
        work(
            self,
            &Reader {
                files,
                geometry,
                head: snapshot.head,
                bytes_left: LOOK_BYTES.into(),
                from_database: Default::default(),
            },
            snapshot.backfilled,
        )
    }

    /// Takes the base through each commit up to the reader's, and hands those after `published` to `take`. After an error, there is no base.
    fn step(
        &mut self,
        reader: &Reader<'_>,
        mut take: impl FnMut(&mut Self, &mut Commit<'_>) -> Told<()>,
    ) -> Told<()> {
        let (mut base, head) = (self.base.take().ok_or(Unknown::Gap)?, reader.head);
        let (start, published) =
            (base.head.frame_in(head), self.published.ok_or(Unknown::Gap)?.frame_in(head));
        reader.check_no_gap(base.head)?;
        if base.head.salts != head.salts {
            base.frames.clear();
        }
        let mut written = Frames::default();
        let outcome = (start + 1..=head.last_frame).try_for_each(|number| {
            let frame = reader.frame(number)?;
            written.insert(frame.page, number);
            if written.len() * reader.geometry.usable > LOOK_BYTES {
                return Err(Unknown::TooLarge);
            } else if frame.size_after != 0 {
                base.step(reader, &written, frame.size_after, |commit| {
                    if number > published { take(self, commit) } else { Ok(()) }
                })?;
                base.frames.extend(written.drain());
            }
            Ok(())
        });
        if start < head.last_frame {
            reader.check_unspoilt(start)?;
        }
        outcome?;
        self.base = Some(Base { head, ..base });
        Ok(())
    }

    fn hint(
        &mut self,
        commit: &mut Commit<'_>,
        session: &Session,
        catalog: &Catalog,
        watched: &dyn Watched,
        hints: &mut Hints,
        feed: &mut OutsideChanges<'_>,
    ) -> Told<()> {
        commit.account_for_pages()?;
        let tables = || {
            commit
                .trees
                .iter()
                .filter_map(|changed| Some((catalog.table_rooted_at(changed.root.into())?, changed)))
        };
        let indexes: HashMap<_, _> = tables()
            .filter_map(|(table, _)| catalog.index_stored_in(table))
            .map(|index| (&index.name, index))
            .collect();
        for index in indexes.into_values().filter(|index| watched.columns(&index.name).is_some()) {
            indexes::hint(index, commit, catalog, hints)?;
        }
        for (table, changed) in tables() {
            let columns = watched.columns(&table.name);
            if columns.is_none() && !feed.wants(&table.name) {
                continue;
            }
            let cells = commit.cells(changed)?;
            if cells.iter().all(Vec::is_empty) {
                continue;
            }
            if !self.storage.contains_key(&table.name)
                && table.kind == TableKind::Ordinary
                && catalog.is_utf8
                && !table.id.is_empty()
            {
                self.storage
                    .insert(table.name.clone(), Storage::of(table, session).map_err(|_| Unknown::Garbled)?);
            }
            let mut hints = columns.as_ref().map(|columns| (columns, hints.table(&table.name, columns)));
            hints.take_if(|(_, hints)| hints.whole);
            let (is_fed, [old, new]) = (feed.wants(&table.name), cells);
            let Some(storage) = self.storage.get(&table.name).filter(|_| is_fed || hints.is_some()) else {
                if let Some((_, hints)) = hints {
                    hints.give_up();
                }
                if is_fed {
                    feed.give_up(&table.name);
                }
                continue;
            };
            storage.each_change([(commit.before, old), (commit.after, new)], |change| {
                if let Some((columns, hints)) = &mut hints {
                    storage.hint(table, change, columns, hints);
                }
                if is_fed {
                    storage.feed(table, change, feed);
                }
            })?;
        }
        Ok(())
    }

    /// The last change to a table has written a page that is in its tree now, or an overflow page.
    fn written_tables(&self, reader: &Reader<'_>, catalog: &Catalog) -> Told<HashSet<Arc<str>>> {
        let (base, published, head) =
            (self.base.as_ref().ok_or(Unknown::Gap)?, self.published.ok_or(Unknown::Gap)?, reader.head);
        reader.check_no_gap(published)?;
        let (mut roots, mut others) = (HashSet::default(), HashSet::default());
        for number in published.frame_in(head) + 1..=head.last_frame {
            let frame = reader.frame(number)?;
            _ = base
                .trees
                .ancestry(frame.page)
                .last()
                .map(|root| roots.insert(root))
                .unwrap_or_else(|| others.insert(frame.page));
        }
        Version { reader, frames: &[&base.frames], size: base.size }.cross_off_unused(&mut others)?;
        if !others.is_empty() || !log::is_same_log(reader.files, head) {
            return Err(Unknown::Gap);
        }
        let tables = roots.into_iter().filter_map(|root: PageNumber| catalog.table_rooted_at(root.into()));
        Ok(tables
            .flat_map(|table| [Some(table), catalog.index_stored_in(table)])
            .flatten()
            .map(|table| table.name.clone())
            .collect())
    }
}

impl Base {
    /// It fails if page 1 gives another `geometry` than the reader has, and puts that right.
    fn walk(
        reader: &Reader<'_>,
        backfilled: u32,
        catalog: &Catalog,
        geometry: &mut Option<Geometry>,
    ) -> Told<Self> {
        let head = reader.head;
        let frames = (backfilled + 1..=head.last_frame)
            .map(|number| Ok((reader.frame(number)?.page, number)))
            .collect::<Told<Frames>>()?;
        let size =
            if head.pages > 0 { head.pages } else { reader.geometry.pages_in(reader.files.database_size()?) };
        // Each page is taken into a tree once at most, and that bounds this.
        reader.bytes_left.set(usize::MAX);
        let version = Version { reader, frames: &[&frames], size };
        let stated = Geometry::of_header(&version.bytes(1)?).ok_or(Unknown::Garbled)?;
        if stated != reader.geometry {
            *geometry = Some(stated);
            return Err(Unknown::Schema);
        }
        let (schema, trees) =
            (word(&version.bytes(1)?, SCHEMA_COOKIE)?, Trees::walk(version, catalog.roots().chain([1]))?);
        if frames.is_empty() || log::is_same_log(reader.files, head) {
            Ok(Self { head, size, schema, frames, trees })
        } else {
            Err(Unknown::Checkpoint)
        }
    }

    /// Takes in one commit, apart from its frames.
    fn step(
        &mut self,
        reader: &Reader<'_>,
        written: &Frames,
        size: u32,
        take: impl FnOnce(&mut Commit<'_>) -> Told<()>,
    ) -> Told<()> {
        let (before, after) = (
            Version { reader, frames: &[&self.frames], size: self.size },
            Version { reader, frames: &[written, &self.frames], size },
        );
        if written.contains_key(&1) && word(&after.bytes(1)?, SCHEMA_COOKIE)? != self.schema {
            return Err(Unknown::Schema);
        } else if size.saturating_sub(self.size) as usize > LOOK_BYTES / reader.geometry.usable {
            return Err(Unknown::TooLarge);
        }
        self.size = size;
        take(&mut Commit::new(before, after, written, &mut self.trees)?)
    }
}
