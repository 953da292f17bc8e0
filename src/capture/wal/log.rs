//! Where each page's latest image is: in a frame of the log, or else in the database.

use std::cell::{Cell, RefCell};

use ahash::HashMap;

use super::files::Files;
use super::page::{Page, PageNumber, half_word, word};
use super::unknown::{Told, Unknown};

const LOG_HEADER: u64 = 32;
const FRAME_HEADER: usize = 24;
/// The byte that SQLite locks. Its page is never used.
const PENDING_BYTE: u32 = 1 << 30;

/// By page, its latest frame. Frames count from 1.
pub(super) type Frames = HashMap<PageNumber, u32>;

/// The header of the log's index, which says what has been committed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Head {
    /// It counts commits.
    pub(super) commits: u32,
    pub(super) last_frame: u32,
    /// The size of the database in pages, or 0 for that of its file.
    pub(super) pages: u32,
    /// They change when the log starts anew.
    pub(super) salts: [u32; 2],
}

impl Head {
    /// None while it is being written.
    pub(super) fn read(files: &Files<'_>) -> Option<Self> {
        let [first, second]: [[u32; 12]; 2] =
            [0, 12].map(|start| std::array::from_fn(|at| files.index_word(start + at)));
        let is_set_up = first[3].to_ne_bytes()[0] == 1;
        (first == second && is_set_up).then(|| Self {
            commits: first[2],
            last_frame: first[4],
            pages: first[5],
            salts: [first[8], first[9]],
        })
    }

    /// The frame after which the commits since `self` start, if `later`'s log has them all.
    pub(super) fn frame_in(self, later: Self) -> u32 {
        if self.salts == later.salts { self.last_frame } else { 0 }
    }
}

/// Up to this frame, the log is in the database too.
pub(super) fn backfilled(files: &Files<'_>) -> u32 {
    files.index_word(24)
}

/// Up to this frame, a checkpoint may have written to the database.
fn backfill_attempted(files: &Files<'_>) -> u32 {
    files.index_word(32)
}

/// Whether the log has not started anew since `head`, so that what was read of it was that.
pub(super) fn is_same_log(files: &Files<'_>, head: Head) -> bool {
    [8, 20].into_iter().all(|at| [files.index_word(at), files.index_word(at + 1)] == head.salts)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Geometry {
    page_size: usize,
    /// Without the reserved bytes.
    pub(super) usable: usize,
}

impl Geometry {
    /// None for a file that does not start as a plain database does, such as an encrypted one.
    pub(super) fn read(files: &Files<'_>) -> Option<Self> {
        let mut header = [0; 24];
        files.read_database(0, &mut header).ok().filter(|()| header.starts_with(b"SQLite format 3\0"))?;
        Self::of_header(&header)
    }

    /// `header` is the start of page 1.
    pub(super) fn of_header(header: &[u8]) -> Option<Self> {
        let reserved = usize::from(*header.get(20)?);
        let page_size = half_word(header, 16).ok().map(|size| if size == 1 { 65_536 } else { size })?;
        (page_size.is_power_of_two() && page_size >= 480 + reserved)
            .then(|| Self { page_size, usable: page_size - reserved })
    }

    pub(super) fn pages_in(self, bytes: u64) -> u32 {
        u32::try_from(bytes / self.page_size as u64).unwrap_or(u32::MAX)
    }

    pub(super) fn frame_offset(self, frame: u32) -> u64 {
        LOG_HEADER + u64::from(frame - 1) * (FRAME_HEADER + self.page_size) as u64
    }

    /// Whether a database with auto-vacuum has a pointer map there.
    pub(super) fn is_pointer_map(self, page: PageNumber) -> bool {
        let span = self.usable as u32 / 5 + 1;
        let first_in_span = page.saturating_sub(2) / span * span + 2;
        page == first_in_span + u32::from(first_in_span == PENDING_BYTE / self.page_size as u32 + 1)
    }
}

pub(super) struct Frame {
    pub(super) page: PageNumber,
    /// For the last of a commit, the size of the database after it. Otherwise 0.
    pub(super) size_after: u32,
}

/// The files as of one snapshot, and how much more of them one look may read.
pub(super) struct Reader<'a> {
    pub(super) files: &'a Files<'a>,
    pub(super) geometry: Geometry,
    pub(super) head: Head,
    pub(super) bytes_left: Cell<usize>,
    /// The pages that have been read from the database, and not from the log.
    pub(super) from_database: RefCell<Vec<PageNumber>>,
}

impl Reader<'_> {
    pub(super) fn charge_page(&self) -> Told<()> {
        let left = self.bytes_left.get().checked_sub(self.geometry.page_size).ok_or(Unknown::TooLarge)?;
        self.bytes_left.set(left);
        Ok(())
    }

    /// It must not be past the head's last: those may have been rolled back.
    pub(super) fn frame(&self, frame: u32) -> Told<Frame> {
        let mut header = [0; FRAME_HEADER];
        self.files.read_log(self.geometry.frame_offset(frame), &mut header)?;
        let is_of_this_log = header[8..16] == *self.head.salts.map(u32::to_ne_bytes).as_flattened();
        if is_of_this_log {
            Ok(Frame { page: word(&header, 0)?, size_after: word(&header, 4)? })
        } else {
            Err(Unknown::Checkpoint)
        }
    }

    /// Checks that the log has every commit since `earlier`. If it has started anew, it must have as many as the index has counted.
    pub(super) fn check_no_gap(&self, earlier: Head) -> Told<()> {
        let is_whole = if earlier.salts == self.head.salts {
            earlier.last_frame <= self.head.last_frame
        } else {
            self.count_commits()? == self.head.commits.wrapping_sub(earlier.commits)
        };
        if is_whole { Ok(()) } else { Err(Unknown::Gap) }
    }

    /// Whether all that has been read is as it was at the frame `start`, or is from the log after that.
    ///
    /// A checkpoint copies frames into the database, and may cut that to the size of a commit. Our transaction keeps it from
    /// going past the head. So beyond `start`, it can have spoilt only the pages of the frames up to there, and those past such a size.
    pub(super) fn check_unspoilt(&self, start: u32) -> Told<()> {
        if backfill_attempted(self.files) > start {
            let read: ahash::HashSet<PageNumber> = self.from_database.take().into_iter().collect();
            let last_read = read.iter().copied().max().unwrap_or(0);
            for number in start + 1..=self.head.last_frame {
                let Frame { page, size_after } = self.frame(number)?;
                if read.contains(&page) || (1..last_read).contains(&size_after) {
                    return Err(Unknown::Checkpoint);
                }
            }
        }
        if is_same_log(self.files, self.head) { Ok(()) } else { Err(Unknown::Checkpoint) }
    }

    /// SQLite may repeat a commit's last frame as padding. A real commit that looks the same is not counted either,
    /// which errs on the safe side.
    fn count_commits(&self) -> Told<u32> {
        let image = |frame: u32| {
            let mut bytes = vec![0; self.geometry.page_size];
            self.files
                .read_log(self.geometry.frame_offset(frame) + FRAME_HEADER as u64, &mut bytes)
                .map(|()| bytes)
        };
        let (mut commits, mut last_page) = (0, None);
        for number in 1..=self.head.last_frame {
            let frame = self.frame(number)?;
            let is_padding = last_page == Some(frame.page) && image(number - 1)? == image(number)?;
            commits += u32::from(frame.size_after != 0 && !is_padding);
            last_page = (frame.size_after != 0).then_some(frame.page);
        }
        Ok(commits)
    }
}

/// The database after some commit.
#[derive(Clone, Copy)]
pub(super) struct Version<'a> {
    pub(super) reader: &'a Reader<'a>,
    /// The first that has a page counts.
    pub(super) frames: &'a [&'a Frames],
    pub(super) size: u32,
}

impl Version<'_> {
    pub(super) fn bytes(&self, page: PageNumber) -> Told<Vec<u8>> {
        let Reader { files, geometry, from_database, .. } = self.reader;
        self.reader.charge_page()?;
        let mut bytes = vec![0; geometry.usable];
        match self.frames.iter().find_map(|frames| frames.get(&page)) {
            _ if page == 0 || page > self.size => return Err(Unknown::Garbled),
            Some(&frame) => files.read_log(geometry.frame_offset(frame) + FRAME_HEADER as u64, &mut bytes)?,
            None => {
                from_database.borrow_mut().push(page);
                files.read_database(u64::from(page - 1) * geometry.page_size as u64, &mut bytes)?;
            }
        }
        Ok(bytes)
    }

    pub(super) fn page(&self, page: PageNumber) -> Told<Page> {
        Page::new(page, self.bytes(page)?)
    }

    /// Hands `take` each overflow page of a cell, and its part of the record.
    pub(super) fn overflow(
        &self,
        cell: &super::page::Cell<'_>,
        mut take: impl FnMut(PageNumber, &[u8]),
    ) -> Told<()> {
        let (mut page, mut left) = (cell.overflow, cell.size - cell.local.len() as u64);
        while left > 0 {
            let bytes = self.bytes(page)?;
            let part =
                &bytes[4..bytes.len().min(usize::try_from(left).unwrap_or(usize::MAX).saturating_add(4))];
            take(page, part);
            (page, left) = (word(&bytes, 0)?, left - part.len() as u64);
        }
        Ok(())
    }

    /// The pages among these that hold no rows: the first, pointer maps, and those that are free or past the end.
    pub(super) fn cross_off_unused(&self, pages: &mut ahash::HashSet<PageNumber>) -> Told<()> {
        pages.retain(|&page| page != 1 && page <= self.size);
        if pages.is_empty() {
            return Ok(());
        }
        let header = self.bytes(1)?;
        let (mut trunk, mut trunks_left, has_pointer_maps) =
            (word(&header, 32)?, word(&header, 36)?.min(self.size), word(&header, 52)? != 0);
        pages.retain(|&page| !(has_pointer_maps && self.reader.geometry.is_pointer_map(page)));
        while trunk != 0 && !pages.is_empty() {
            let bytes = self.bytes(trunk)?;
            pages.remove(&trunk);
            for leaf in 0..word(&bytes, 4)? as usize {
                pages.remove(&word(&bytes, 8 + 4 * leaf)?);
            }
            (trunk, trunks_left) = (word(&bytes, 0)?, trunks_left.checked_sub(1).ok_or(Unknown::Garbled)?);
        }
        Ok(())
    }
}
