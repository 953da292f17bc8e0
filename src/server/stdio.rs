//! The messages, one per line, for a program that runs livelite as its child.

use std::io::{self, BufRead, BufWriter, Read, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::task::Poll;
use std::time::Duration;

use crate::delivery::Item;
use crate::protocol::{Dispatcher, Principal, Service};

/// How long the end of the input waits for the snapshots of slow queries.
const PATIENCE: Duration = Duration::from_secs(2);

/// Serves until the input ends, or the output is closed.
pub(crate) fn serve(service: Service, mut input: impl BufRead, output: impl Write + Send) -> io::Result<()> {
    let dispatcher = &Dispatcher::new(&Arc::new(service), Principal::admin());
    let (is_heard, (finished, all_sent)) = (&AtomicBool::new(true), mpsc::channel::<()>());
    std::thread::scope(|scope| {
        let writer = scope.spawn(move || {
            let _finished = finished;
            send_all(dispatcher, BufWriter::new(output)).inspect_err(|_| is_heard.store(false, Relaxed))
        });
        let received = receive_all(dispatcher, &mut input, is_heard);
        if dispatcher.subscriber.sync(|_| Item::Reply("".into())).is_ok() {
            _ = all_sent.recv_timeout(PATIENCE);
        }
        dispatcher.service.db.manager().disconnect(dispatcher.subscriber.id());
        received.and(writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

fn receive_all(dispatcher: &Dispatcher, input: &mut impl BufRead, is_heard: &AtomicBool) -> io::Result<()> {
    let most = (dispatcher.service.db.shared().config.limits.request_bytes as u64)
        .saturating_add("\r\n".len() as u64);
    while is_heard.load(Relaxed) {
        if dispatcher.subscriber.mailbox.is_congested() {
            std::thread::sleep(Duration::from_millis(5));
            continue;
        }
        let mut line = Vec::new();
        match input.take(most).read_until(b'\n', &mut line)? {
            0 => break,
            read if read as u64 == most && !line.ends_with(b"\n") => _ = input.skip_until(b'\n')?,
            _ => line.truncate(line.trim_ascii_end().len()),
        }
        if !line.is_empty() && line != "\u{feff}".as_bytes() {
            dispatcher.handle(&line);
        }
    }
    Ok(())
}

/// An empty reply marks the end.
fn send_all(dispatcher: &Dispatcher, mut output: impl Write) -> io::Result<()> {
    loop {
        let item = match dispatcher.subscriber.mailbox.poll(None) {
            Poll::Ready(item) => item,
            Poll::Pending => output.flush().map(|()| dispatcher.subscriber.wait())?,
        };
        match item.map(|item| dispatcher.encode(item)).filter(|message| !message.is_empty()) {
            Some(message) => writeln!(output, "{message}")?,
            None => return output.flush(),
        }
    }
}
