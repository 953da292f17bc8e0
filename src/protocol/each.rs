//! A write that runs once for each of many sets of parameters. The sets are parsed one at a time, as they run.

use serde::de::{Deserializer, Error as _, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::Principal;
use super::named::Named;
use super::request::{check_count, read_params};
use crate::{Error, Executed, Params, Result};

pub(super) struct Each {
    pub(super) entries: Box<RawValue>,
    /// Whose claims a named write binds.
    pub(super) principal: Principal,
}

impl Each {
    /// Returns what the last run has done, with the changes of all. An error has the index of its entry.
    pub(super) fn run(
        &self,
        named: Option<&Named>,
        run: impl Fn(&Params) -> Result<Executed>,
    ) -> Result<Executed> {
        let mut all = Executed::default();
        let run_entry = |entry: &str| {
            check_count(entry.as_bytes())?;
            let given = serde_json::from_str(entry)
                .map_err(|error| Error::bad_request(format!("an entry of each cannot be read: {error}")))?;
            let params = match named {
                Some(named) => named.bind(given, &self.principal)?,
                None => read_params(given)?,
            };
            let done = run(&params)?;
            all = Executed { changes: all.changes + done.changes, ..done };
            Ok(())
        };
        let mut failure = None;
        match self.entries.deserialize_seq(Entries { run: run_entry, failure: &mut failure }) {
            Ok(()) => Ok(all),
            Err(_) => Err(failure.unwrap_or_else(|| Error::bad_request("each must be an array"))),
        }
    }
}

struct Entries<'a, Run> {
    run: Run,
    failure: &'a mut Option<Error>,
}

impl<'de, Run: FnMut(&str) -> Result<()>> Visitor<'de> for Entries<'_, Run> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut entries: A) -> Result<(), A::Error> {
        let mut index = 0;
        while let Some(entry) = entries.next_element::<&RawValue>()? {
            if let Err(error) = (self.run)(entry.get()) {
                *self.failure = Some(error.at(Some(index)));
                return Err(A::Error::custom("an entry has failed"));
            }
            index += 1;
        }
        Ok(())
    }
}
