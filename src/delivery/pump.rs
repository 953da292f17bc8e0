//! Hands a mailbox's items to a sink that may block. A thread does that, and exists only while items keep coming.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::task::Poll;

use parking_lot::Mutex;
use web_time::{Duration, Instant};

use super::mailbox::{Item, Mailbox};

const IDLE_TIME: Duration = Duration::from_millis(250);

type Sink = Box<dyn FnMut(Item) -> ControlFlow<()> + Send>;

/// It waits in a slot while there is no thread. The mailbox's callback keeps the slot alive until the sink has ended.
struct Pump {
    mailbox: Arc<Mailbox>,
    sink: Sink,
}

/// The sink is dropped when it breaks, or when the mailbox is closed and empty.
pub(crate) fn pump(mailbox: Arc<Mailbox>, sink: impl FnMut(Item) -> ControlFlow<()> + Send + 'static) {
    Pump { mailbox, sink: Box::new(sink) }.park();
}

impl Pump {
    fn park(self) {
        let (mailbox, slot) = (self.mailbox.clone(), Mutex::new(Some(self)));
        mailbox.on_ready(Arc::new(move || {
            let Some(pump) = slot.lock().take() else { return };
            let thread = std::thread::Builder::new().name("livelite-deliver".into());
            if let Err(error) = thread.spawn(|| pump.run()) {
                tracing::error!(%error, "a subscriber has been ended, since no thread can be started for it");
            }
        }));
    }

    fn run(mut self) {
        loop {
            match self.mailbox.wait(Some(Instant::now() + IDLE_TIME)).map(|item| item.map(&mut self.sink)) {
                Poll::Ready(Some(ControlFlow::Continue(()))) => {}
                Poll::Ready(_) => return,
                Poll::Pending => return self.park(),
            }
        }
    }
}
