//! A connection that holds the few statements that it has run last.
//!
//! rusqlite's cache hashes a statement's text to lend it, and again to take it back, which was a twelfth of a small
//! write. A held statement stays lent, and is found by comparing its text.
//!
//! A statement borrows its connection, so storing the two together takes `unsafe` code.
#![expect(unsafe_code, reason = "a struct cannot borrow from itself")]

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use rusqlite::{CachedStatement, Connection, Statement};

const PLACES: usize = 16;
/// A longer text is not worth a second copy.
const MAX_TEXT: usize = 4 << 10;

pub(super) struct HoldingConnection {
    /// Fields are dropped in order, so the statements go before their connection.
    places: [Place; PLACES],
    /// The place that is next looked at for a new statement.
    hand: Cell<usize>,
    /// It is never cloned. Unlike a `Box`, an `Rc` may be moved while its value is borrowed.
    connection: Rc<Connection>,
}

// SAFETY: a `Connection` may move to another thread. All that refers to this one, the `Rc` and the statements, is inside
// this struct and moves with it.
unsafe impl Send for HoldingConnection {}

#[derive(Default)]
struct Place {
    text_len: Cell<usize>,
    /// Whether the statement has been used since the hand last passed.
    was_used: Cell<bool>,
    held: RefCell<Option<(Box<str>, CachedStatement<'static>)>>,
}

impl HoldingConnection {
    pub(super) fn new(connection: Connection) -> Self {
        Self { places: Default::default(), hand: Cell::new(0), connection: Rc::new(connection) }
    }

    pub(super) fn connection(&self) -> &Connection {
        &self.connection
    }

    pub(super) fn connection_mut(&mut self) -> &mut Connection {
        self.places = Default::default();
        Rc::get_mut(&mut self.connection).expect("the connection is never shared")
    }

    /// Gives the statements back to rusqlite's cache.
    pub(super) fn release(&self) {
        for mut held in self.places.iter().filter_map(|place| place.held.try_borrow_mut().ok()) {
            *held = None;
        }
    }

    /// Lends the statement for `sql` to `work`. `prepare` fetches the statement if it is not held.
    pub(super) fn with<T, E>(
        &self,
        sql: &str,
        prepare: impl for<'c> FnOnce(&'c Connection) -> Result<CachedStatement<'c>, E>,
        work: impl FnOnce(&mut Statement<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        for place in self.places.iter().filter(|place| place.text_len.get() == sql.len()) {
            if let Ok(mut held) = place.held.try_borrow_mut()
                && let Some((text, statement)) = &mut *held
                && **text == *sql
            {
                place.was_used.set(true);
                return run(statement, work);
            }
        }
        let mut statement = prepare(&self.connection)?;
        let outcome = run(&mut statement, work);
        if sql.len() <= MAX_TEXT {
            self.hold(sql, statement);
        }
        outcome
    }

    /// The statement must be one of this connection's.
    fn hold(&self, sql: &str, statement: CachedStatement<'_>) {
        let place = loop {
            let place = &self.places[self.hand.replace((self.hand.get() + 1) % PLACES)];
            if !place.was_used.replace(false) {
                break place;
            }
        };
        let Ok(mut held) = place.held.try_borrow_mut() else { return };
        // SAFETY: the connection stays at its address, and the places are emptied before it is dropped or lent out
        // exclusively. `with` lends a statement only under a lifetime that the borrower cannot name.
        let statement =
            unsafe { std::mem::transmute::<CachedStatement<'_>, CachedStatement<'static>>(statement) };
        *held = Some((sql.into(), statement));
        place.text_len.set(sql.len());
    }
}

fn run<T>(statement: &mut Statement<'_>, work: impl FnOnce(&mut Statement<'_>) -> T) -> T {
    let outcome = work(statement);
    // A parameter may be large, or secret.
    if statement.parameter_count() > 0 {
        statement.clear_bindings();
    }
    outcome
}

impl std::fmt::Debug for HoldingConnection {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.connection.fmt(f)
    }
}
