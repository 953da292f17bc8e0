//! Which of a database's jobs are open, and when its next round is.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Weak};
use std::task::Waker;

use parking_lot::{Condvar, Mutex};
use web_time::Instant;

use super::thread_pool::{ThreadPool, Turn};
use crate::database::holder::Holder;
use crate::error::Result;

/// Does what is due, and returns when to come back.
pub(in crate::database) type Round<Database> = Box<dyn FnMut(&Arc<Database>) -> Result<Instant> + Send>;

pub(in crate::database) struct Schedule<Database> {
    pub(in crate::database) database: Weak<Database>,
    pub(in crate::database) threads: Arc<ThreadPool>,
    /// The wakers that a long write has left to the housekeeper.
    pub(super) wakers: Mutex<Vec<Waker>>,
    pub(in crate::database) state: Mutex<State<Database>>,
    pub(in crate::database) ended: Condvar,
    /// Whether the database has been used since the last round began.
    pub(in crate::database) was_used: AtomicBool,
    pub(in crate::database) in_round: Holder,
}

pub(in crate::database) struct State<Database> {
    /// The jobs that have been handed in and have not ended, apart from a round that is only scheduled.
    pub(in crate::database) open: usize,
    /// It is taken out for the length of a round.
    pub(in crate::database) round: Option<Round<Database>>,
    pub(in crate::database) next_round: Option<Turn>,
    /// The earliest time that a round has been asked for during the present one.
    pub(in crate::database) asked: Option<Instant>,
}

impl<Database> Schedule<Database> {
    pub(in crate::database) fn new(database: Weak<Database>, threads: Arc<ThreadPool>) -> Self {
        Self {
            database,
            threads,
            wakers: Mutex::default(),
            state: State { open: 0, round: None, next_round: None, asked: None }.into(),
            ended: Condvar::new(),
            was_used: AtomicBool::new(false),
            in_round: Holder::default(),
        }
    }
}
