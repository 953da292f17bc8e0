//! Puts the commits of a `-wal` file into the bytes of its database, as a checkpoint would.
//!
//! The format is at <https://sqlite.org/fileformat2.html#walformat>.

use livelite::{Error, ErrorCode, Result};

const HEADER: usize = 32;
const FRAME_HEADER: usize = 24;
/// Its last bit says whether the checksums read words as big-endian.
const MAGIC: u32 = 0x377f_0682;

fn word(bytes: &[u8], at: usize) -> u32 {
    u32::from_be_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]])
}

fn checksum(sum: [u32; 2], bytes: &[u8], is_big_endian: bool) -> [u32; 2] {
    bytes.chunks_exact(8).fold(sum, |[first, second], pair| {
        let [x, y] =
            [word(pair, 0), word(pair, 4)].map(|word| if is_big_endian { word } else { word.swap_bytes() });
        let first = first.wrapping_add(x).wrapping_add(second);
        [first, second.wrapping_add(y).wrapping_add(first)]
    })
}

/// The frames up to the last whole commit. What follows is torn, or left over from before the log was reset.
fn committed(wal: &[u8], page_size: usize) -> Vec<&[u8]> {
    let is_big_endian = word(wal, 0) & 1 == 1;
    let (mut sum, mut frames, mut count) = (checksum([0, 0], &wal[..24], is_big_endian), Vec::new(), 0);
    for frame in wal[HEADER..].chunks_exact(FRAME_HEADER + page_size) {
        sum = checksum(checksum(sum, &frame[..8], is_big_endian), &frame[FRAME_HEADER..], is_big_endian);
        if frame[8..16] != wal[16..24] || sum != [word(frame, 16), word(frame, 20)] || word(frame, 0) == 0 {
            break;
        }
        frames.push(frame);
        if word(frame, 4) > 0 {
            count = frames.len();
        }
    }
    frames.truncate(count);
    frames
}

pub(crate) fn apply(wal: &[u8], file: &mut Vec<u8>, page_size: usize) -> Result<()> {
    let foreign = || Error::new(ErrorCode::BadRequest, "the -wal file is not that of this database");
    if wal.is_empty() {
        return Ok(());
    } else if wal.len() < HEADER || word(wal, 0) & !1 != MAGIC || word(wal, 8) as usize != page_size {
        return Err(foreign());
    }
    let frames = committed(wal, page_size);
    let Some(pages) = frames.last().map(|last| word(last, 4) as usize) else { return Ok(()) };
    if pages > (file.len() + wal.len()) / page_size {
        return Err(foreign());
    }
    file.resize(pages * page_size, 0);
    for frame in frames.into_iter().filter(|frame| word(frame, 0) as usize <= pages) {
        let start = (word(frame, 0) as usize - 1) * page_size;
        file[start..start + page_size].copy_from_slice(&frame[FRAME_HEADER..]);
    }
    Ok(())
}
