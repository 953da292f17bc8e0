//! Messages on their way to a socket. What many clients are sent is encoded once, and held once.

use std::sync::{Arc, OnceLock, Weak};

use ahash::HashMap;
use bytes::Bytes;
use parking_lot::Mutex;

use super::encode;
use crate::delivery::{Message, Packet};
use crate::{Rows, Update};

/// A text this long is shared, and a shorter one is copied.
const LARGE: usize = 8 << 10;
/// What is gathered for one system call.
const BATCH_BYTES: usize = 64 << 10;

/// One message, in three parts.
pub(crate) struct Encoded {
    head: String,
    shared: SharedText,
    tail: &'static str,
}

enum SharedText {
    None,
    Update(Arc<Packet>),
    Snapshot(Arc<SnapshotText>),
}

/// The fields of a snapshot, after its version.
#[derive(Debug)]
struct SnapshotText {
    of: Rows,
    packet: Arc<Packet>,
    text: OnceLock<String>,
    #[cfg(feature = "server")]
    deflated: OnceLock<Bytes>,
}

/// The large snapshots that some client has yet to be sent in full, by their hashes.
#[derive(Debug, Default)]
pub(super) struct Snapshots(Mutex<HashMap<String, Weak<SnapshotText>>>);

impl Snapshots {
    fn text_of(&self, rows: &Rows, hash: String, packet: &Arc<Packet>) -> Arc<SnapshotText> {
        let mut all = self.0.lock();
        let known = all.get(&hash).and_then(Weak::upgrade);
        known.filter(|known| known.of.is_clone_of(rows)).unwrap_or_else(|| {
            let text = Arc::new(SnapshotText {
                of: rows.clone(),
                packet: packet.clone(),
                text: OnceLock::new(),
                #[cfg(feature = "server")]
                deflated: OnceLock::new(),
            });
            if all.len() == all.capacity() {
                all.retain(|_, text| text.strong_count() > 0);
            }
            all.insert(hash, Arc::downgrade(&text));
            text
        })
    }
}

impl Encoded {
    pub(super) fn update(
        Message { packet, name, more, rebinds, .. }: Message,
        snapshots: &Snapshots,
    ) -> Self {
        let head = encode::update_head(&packet.update, name.as_deref(), rebinds);
        let shared = match &packet.update {
            Update::Snapshot { rows, hash, .. } if rows.size() >= LARGE => {
                SharedText::Snapshot(snapshots.text_of(rows, hash.to_string(), &packet))
            }
            _ => SharedText::Update(packet),
        };
        Self { head, shared, tail: encode::tail(more) }
    }

    pub(crate) fn parts(&self) -> [&[u8]; 3] {
        [self.head.as_bytes(), self.shared.as_ref(), self.tail.as_bytes()]
    }

    pub(crate) fn into_text(self) -> String {
        [&self.head, self.shared.as_str(), self.tail].concat()
    }

    pub(crate) fn len(&self) -> usize {
        self.parts().iter().map(|part| part.len()).sum()
    }
}

#[cfg(feature = "server")]
impl Encoded {
    /// The message as one stream of raw DEFLATE, in parts. A snapshot's rows are compressed once for all clients.
    pub(crate) fn deflated(&self) -> [Bytes; 3] {
        let [head, shared, tail] = self.parts();
        let shared = match &self.shared {
            SharedText::Snapshot(snapshot) => {
                snapshot.deflated.get_or_init(|| deflate(shared, false)).clone()
            }
            _ => deflate(shared, false),
        };
        [deflate(head, false), shared, deflate(tail, true)]
    }
}

/// Blocks that end on a whole byte and refer to nothing before them, so that other blocks can follow.
#[cfg(feature = "server")]
fn deflate(text: &[u8], is_last: bool) -> Bytes {
    use std::io::Write;

    let mut encoder = flate2::write::DeflateEncoder::new(Vec::new(), flate2::Compression::new(2));
    let written =
        encoder.write_all(text).and_then(|()| if is_last { encoder.try_finish() } else { encoder.flush() });
    written.expect("a vector takes all bytes");
    std::mem::take(encoder.get_mut()).into()
}

impl From<String> for Encoded {
    fn from(head: String) -> Self {
        Self { head, shared: SharedText::None, tail: "" }
    }
}

impl SharedText {
    fn as_str(&self) -> &str {
        match self {
            Self::None => "",
            Self::Update(packet) => {
                packet.encoded.get_or_init(|| encode::update(&packet.update, &packet.formers).into())
            }
            Self::Snapshot(snapshot) => {
                snapshot.text.get_or_init(|| encode::update(&snapshot.packet.update, &[]))
            }
        }
    }
}

impl AsRef<[u8]> for SharedText {
    fn as_ref(&self) -> &[u8] {
        self.as_str().as_bytes()
    }
}

/// Messages and their framing, in as few pieces as may be without copying a large text.
#[derive(Default)]
pub(crate) struct Outgoing {
    pieces: Vec<Bytes>,
    /// The last piece. A transport writes its framing here.
    pub(crate) open: Vec<u8>,
}

impl Outgoing {
    pub(crate) fn add(&mut self, Encoded { head, shared, tail }: Encoded) {
        self.add_part(head);
        self.add_part(shared);
        self.open.extend_from_slice(tail.as_bytes());
    }

    pub(crate) fn add_part(&mut self, part: impl AsRef<[u8]> + Send + 'static) {
        if part.as_ref().len() < LARGE {
            self.open.extend_from_slice(part.as_ref());
        } else {
            self.pieces.extend([std::mem::take(&mut self.open).into(), Bytes::from_owner(part)]);
        }
    }

    pub(crate) fn is_full(&self) -> bool {
        self.pieces.iter().map(Bytes::len).sum::<usize>() + self.open.len() >= BATCH_BYTES
    }

    pub(crate) fn into_pieces(self) -> impl Iterator<Item = Bytes> {
        self.pieces.into_iter().chain([self.open.into()]).filter(|piece| !piece.is_empty())
    }
}
