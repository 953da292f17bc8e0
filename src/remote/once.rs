//! Sending a write again, where the server makes sure that it happens once.

use std::time::{Duration, SystemTime};

use super::wire::Message;
use crate::{Error, ErrorCode, Result};

/// What a server says of itself and of the client, in answer to the `hello` that opens each connection.
pub(super) struct Greeting {
    /// For how long the client counts on the server to remember a write.
    pub(super) memory: Option<Duration>,
    pub(super) request_bytes: usize,
    pub(super) user: Option<String>,
}

impl Greeting {
    pub(super) fn of(hello: Message) -> Self {
        // A repeat takes some time to arrive.
        let memory = hello.remember_ms.map(|millis| Duration::from_millis(millis).mul_f64(0.9));
        Self { memory, request_bytes: hello.request_bytes.unwrap_or(usize::MAX), user: hello.user }
    }
}

/// How far a write has come.
#[derive(Default)]
pub(super) enum Attempt {
    #[default]
    Unsent,
    /// To a server that does not remember it.
    Blind,
    Remembered {
        id: u128,
        at: SystemTime,
        duration: Duration,
    },
}

pub(super) fn unknown() -> Error {
    Error::new(
        ErrorCode::OutcomeUnknown,
        "the connection broke before the write was answered: it may or may not have happened",
    )
}

impl Attempt {
    /// Why a write is given up when the token has become another user's.
    pub(super) fn disowned(&self) -> Error {
        match self {
            Self::Unsent => Error::new(
                ErrorCode::Unauthorized,
                "the write was made by another user than the token now names",
            ),
            _ => unknown(),
        }
    }

    /// The fields to add to a write that is sent now, or why it cannot be sent.
    pub(super) fn next(&mut self, memory: Option<Duration>) -> Result<String> {
        match (&*self, memory) {
            (Self::Unsent, None) => {
                *self = Self::Blind;
                Ok(String::new())
            }
            (Self::Unsent, Some(duration)) => {
                let mut random = [0; 16];
                getrandom::fill(&mut random)
                    .map_err(|error| Error::new(ErrorCode::Internal, error.to_string()))?;
                let id = u128::from_le_bytes(random);
                *self = Self::Remembered { id, at: SystemTime::now(), duration };
                Ok(format!(r#","write_id":"{id:032x}""#))
            }
            (Self::Remembered { id, at, duration }, Some(memory)) => match at.elapsed().unwrap_or_default() {
                age if age < memory.min(*duration) => {
                    Ok(format!(r#","write_id":"{id:032x}","age_ms":{}"#, age.as_millis()))
                }
                _ => Err(unknown()),
            },
            (Self::Blind | Self::Remembered { .. }, _) => Err(unknown()),
        }
    }
}
