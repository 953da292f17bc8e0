//! Sending a cursor's rows, and waiting for more of them.

use std::future::{pending, poll_fn};
use std::task::Poll;
use std::time::Duration;

use super::cursor::Cursor;
use super::fault::{Fault, Outcome};
use super::session::Session;
use super::types;
use crate::delivery::Item;

impl Session<'_> {
    /// Sends up to `most` of the rows that are ready: as data rows in `formats`, or else as `COPY` lines.
    pub(super) async fn send_ready(
        &mut self,
        cursor: &mut Cursor,
        most: usize,
        formats: Option<&[i16]>,
    ) -> Outcome<usize> {
        let mut sent = 0;
        while sent < most
            && let Some(values) = cursor.next()?
        {
            let row = formats.map_or_else(
                || types::copy_row(&cursor.columns, &values),
                |formats| types::data_row(&cursor.columns, &values, formats),
            )?;
            tokio::select! {
                biased;
                sent = self.wire.send(row) => sent?,
                reason = &mut self.ended => return Err(Fault::from(reason).fatal()),
            }
            sent += 1;
        }
        Ok(sent)
    }

    /// Waits for the first update, then sends what is ready.
    pub(super) async fn fetch(
        &mut self,
        cursor: &mut Cursor,
        most: usize,
        timeout: Option<Duration>,
        formats: Option<&[i16]>,
    ) -> Outcome<usize> {
        let mailbox = &self.stream.dispatcher.subscriber.mailbox;
        let mut expired = std::pin::pin!(async {
            if let Some(timeout) = timeout { tokio::time::sleep(timeout).await } else { pending().await }
        });
        loop {
            if self.cancelled.has_changed().unwrap_or(true) {
                return Err(Fault::cancelled());
            }
            std::iter::from_fn(|| if let Poll::Ready(item) = mailbox.poll(None) { item } else { None })
                .take(4096)
                .for_each(|item| self.file(item, cursor));
            let sent = self.send_ready(cursor, most, formats).await?;
            if sent > 0 || most == 0 || cursor.live.is_none() {
                return Ok(sent);
            }
            self.wire.flush().await?;
            tokio::select! {
                biased;
                reason = &mut self.ended => return Err(Fault::from(reason).fatal()),
                _ = self.cancelled.changed() => return Err(Fault::cancelled()),
                fault = self.wire.left() => return Err(fault),
                () = &mut expired => return Ok(0),
                item = poll_fn(|context| mailbox.poll(Some(context))) => self.file(item.ok_or_else(|| Fault::broken("the connection was ended"))?, cursor),
            }
        }
    }

    /// Hands an item of the mailbox to its cursor, which may be the one in hand.
    fn file(&mut self, item: Item, in_hand: &mut Cursor) {
        let (id, update, weight) = match item {
            Item::Update(message) => {
                (message.subscription, Ok(message.packet.update.clone()), message.packet.weight)
            }
            Item::Ended(Some(id), _, error) => (id, Err(*error), 0),
            _ => return,
        };
        let of_portals = self.portals.values_mut().filter_map(|portal| Some(&mut portal.result.as_mut()?.0));
        let mut lives = [in_hand]
            .into_iter()
            .chain(self.cursors.values_mut())
            .chain(of_portals)
            .filter_map(|cursor| cursor.live.as_mut());
        if let Some(live) = lives.find(|live| live.handle.id() == id) {
            live.receive(update, weight);
        }
    }
}
