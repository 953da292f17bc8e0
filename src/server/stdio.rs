//! The messages, one per line, for a program that runs livelite as its child.

use std::io::{self, BufRead, BufWriter, Read, Write};
use std::sync::{Arc, mpsc};
use std::task::Poll;
use std::time::Duration;

use parking_lot::Mutex;

use crate::delivery::Item;
use crate::protocol::{Dispatcher, Principal, Service};

/// How long the end of the input waits for the snapshots of slow queries.
const DRAIN_TIME: Duration = Duration::from_secs(2);

const CONGESTION_POLL: Duration = Duration::from_millis(2);

/// What becomes of the requests that are unanswered when the input ends.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum AtEnd {
    Drain,
    Abandon,
}

/// Serves until the input ends, or the output is closed.
pub(crate) fn serve(
    service: Service,
    at_end: AtEnd,
    input: impl BufRead + Send,
    output: impl Write + Send,
) -> io::Result<()> {
    let dispatcher = &Arc::new(Dispatcher::new(&Arc::new(service), Principal::admin()));
    let (input, (finished, all_sent)) = (&Mutex::new(Some(input)), mpsc::channel::<()>());
    std::thread::scope(|scope| {
        let writer = scope.spawn(move || {
            let _finished = finished;
            send_all(dispatcher, BufWriter::with_capacity(64 << 10, output))
                .inspect_err(|_| dispatcher.inbox.close())
        });
        // While one of the two carries out the request that it has read, the other reads on.
        // SQLite compiles deep expressions by recursion.
        let other = std::thread::Builder::new()
            .stack_size(8 << 20)
            .spawn_scoped(scope, move || receive_all(dispatcher, input, at_end));
        let received = other.and_then(|other| receive_all(dispatcher, input, at_end).and(join(other)));
        if at_end == AtEnd::Drain && dispatcher.subscriber.sync(|_| Item::Reply("".into())).is_ok() {
            _ = all_sent.recv_timeout(DRAIN_TIME);
        }
        dispatcher.service.db.manager().disconnect(dispatcher.subscriber.id());
        received.and(join(writer))
    })
}

fn join<T>(thread: std::thread::ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// `input` is taken away at its end.
fn receive_all(
    dispatcher: &Arc<Dispatcher>,
    input: &Mutex<Option<impl BufRead>>,
    at_end: AtEnd,
) -> io::Result<()> {
    loop {
        let mut input = input.lock();
        while !dispatcher.inbox.has_room() && dispatcher.inbox.is_open() {
            std::thread::sleep(CONGESTION_POLL);
        }
        let Some(mut lines) = input.take().filter(|_| dispatcher.inbox.is_open()) else { return Ok(()) };
        let Some(line) = read_line(dispatcher, &mut lines)? else {
            if at_end == AtEnd::Abandon {
                dispatcher.inbox.close();
                dispatcher.interrupt();
            }
            return Ok(());
        };
        if !line.is_empty() && line != "\u{feff}".as_bytes() {
            dispatcher.inbox.push(line);
        }
        *input = Some(lines);
        drop(input);
        while dispatcher.inbox.is_unattended() {
            if dispatcher.take_charge() { dispatcher.work_off() } else { std::thread::sleep(CONGESTION_POLL) }
        }
    }
}

/// Of a line that is too long, it keeps just enough to be refused.
fn read_line(dispatcher: &Dispatcher, input: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    let most = (dispatcher.service.db.shared().config.limits.request_bytes as u64)
        .saturating_add("\r\n".len() as u64);
    let mut line = Vec::new();
    match input.take(most).read_until(b'\n', &mut line)? {
        0 => return Ok(None),
        read if read as u64 == most && !line.ends_with(b"\n") => _ = input.skip_until(b'\n')?,
        _ => line.truncate(line.trim_ascii_end().len()),
    }
    Ok(Some(line))
}

/// An empty reply marks the end.
fn send_all(dispatcher: &Dispatcher, mut output: impl Write) -> io::Result<()> {
    loop {
        let item = match dispatcher.subscriber.mailbox.poll(None) {
            Poll::Ready(item) => item,
            Poll::Pending => output.flush().map(|()| dispatcher.subscriber.wait())?,
        };
        match item.map(|item| dispatcher.encode(item)).filter(|message| message.len() > 0) {
            Some(message) => {
                message.parts().into_iter().chain([&b"\n"[..]]).try_for_each(|part| output.write_all(part))?
            }
            None => return output.flush(),
        }
    }
}
