//! The pending writes on their way over one connection. They are sent ahead, and after an error from the first that has no answer.

use std::collections::VecDeque;

use serde_json::json;

use super::outbox;
use crate::sqlite::Session;
use crate::{Error, ErrorCode, Result};

/// So much may be on its way.
const MAX_WRITES: usize = 1000;
const MAX_BYTES: usize = 4 << 20;

pub(super) struct Uploads {
    /// The number and the tag of the last write that has its answer.
    answered: (i64, i64),
    /// The number, the tag and the size of each write that has been sent since.
    sent: VecDeque<(i64, i64, usize)>,
    /// It grows whenever sending starts over. The errors of an earlier round are old news.
    round: u64,
    /// The write that has last failed, and why. Nothing is sent behind it.
    failed: Option<(i64, Error)>,
    /// Whether that write waits to be tried again.
    is_held: bool,
    request_bytes: usize,
}

impl Uploads {
    pub(super) fn new(answered: (i64, i64), request_bytes: usize) -> Self {
        Self { answered, sent: VecDeque::new(), round: 0, failed: None, is_held: false, request_bytes }
    }

    pub(super) fn answered(&self) -> (i64, i64) {
        self.answered
    }

    pub(super) fn send(&mut self, session: &Session, out: &mut Vec<String>) -> Result<()> {
        let mut bytes: usize = self.sent.iter().map(|sent| sent.2).sum();
        while !self.is_held && self.sent.len() < MAX_WRITES && bytes < MAX_BYTES {
            let (last, after) = self.sent.back().map_or(self.answered, |&(number, tag, _)| (number, tag));
            let is_allowed =
                |next: &(i64, _, _)| self.failed.as_ref().is_none_or(|(failed, _)| next.0 <= *failed);
            let Some((number, tag, request)) = outbox::next_after(session, last)?.filter(is_allowed) else {
                break;
            };
            let (round, answered) = (self.round, self.answered.0);
            let head = format!(
                r#"{{"type":"push","id":"push {round} {number}","push":{{"number":{number},"tag":{tag},"after":{after},"answered":{answered}"#
            );
            let too_large = || {
                Error::new(
                    ErrorCode::TooLarge,
                    format!("the write is larger than {} bytes", self.request_bytes),
                )
            };
            let failure = match &self.failed {
                Some((failed, error)) if *failed == number && !error.is_passing() => Some(error.clone()),
                _ => (head.len() + request.len() >= self.request_bytes).then(too_large),
            };
            let message = match failure {
                Some(error) => {
                    format!(r#"{head},"failure":{}}}}}"#, json!([error.code().as_str(), error.message()]))
                }
                None => format!("{head}}},{}", &request[1..]),
            };
            bytes += message.len();
            self.sent.push_back((number, tag, message.len()));
            out.push(message);
        }
        Ok(())
    }

    pub(super) fn acknowledge(&mut self, answered: (i64, i64)) {
        self.answered = answered;
        while self.sent.front().is_some_and(|sent| sent.0 <= answered.0) {
            self.sent.pop_front();
        }
        if self.failed.take_if(|(number, _)| *number <= answered.0).is_some() {
            self.is_held = false;
        }
    }

    /// Takes in the error of a `push`. A passing error holds the write. Any other could not be stored with the write, as after a
    /// rollback, so it is sent back to be stored in the write's place. None if `id` is no push.
    pub(super) fn fail(&mut self, id: &str, error: Error) -> Option<()> {
        let (round, number) = id.strip_prefix("push ")?.split_once(' ')?;
        let number = number.parse().ok()?;
        if round.parse() == Ok(self.round) && number > self.answered.0 {
            let has_failed_before =
                self.failed.as_ref().is_some_and(|(failed, error)| *failed == number && !error.is_passing());
            self.is_held = error.is_passing() || has_failed_before;
            (self.failed, self.round) = (Some((number, error)), self.round + 1);
            self.sent.clear();
        }
        Some(())
    }

    /// Why a write is held, if one is.
    pub(super) fn hold_up(&self) -> Option<&Error> {
        self.failed.as_ref().map(|(_, error)| error).filter(|error| self.is_held || error.is_passing())
    }

    pub(super) fn is_held(&self) -> bool {
        self.is_held
    }

    pub(super) fn retry(&mut self) {
        self.is_held = false;
    }
}
