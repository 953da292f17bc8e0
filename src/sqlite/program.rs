//! What SQLite compiles a statement to.

use super::{Accesses, Session};
use crate::error::Result;
use crate::value::Value;

#[derive(Debug)]
pub(crate) struct Program {
    /// Each instruction's name, and its five operands.
    instructions: Vec<(String, Vec<Value>)>,
    /// What the authorizer saw.
    pub(crate) accesses: Accesses,
}

impl Program {
    pub(crate) fn of(session: &Session, sql: &str) -> Result<Self> {
        let (mut statement, accesses) =
            session.accesses(|| Ok(session.prepare(&format!("EXPLAIN {sql}"))?))?;
        let mut instructions = Vec::new();
        session.step_through(&mut statement, |row| {
            let (name, mut operands) = (row[1].to_string(), row[2..7].to_vec());
            // Before 3.46, this holds the parameter's spelling.
            if name == "Variable" {
                operands[3] = Value::Null;
            }
            instructions.push((name, operands));
            Ok(())
        })?;
        Ok(Self { instructions, accesses })
    }

    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        self.instructions == other.instructions
    }

    pub(crate) fn opens_virtual_table(&self) -> bool {
        self.instructions.iter().any(|(name, _)| name == "VOpen")
    }

    /// The b-trees that it reads: the number of each one's database, and its root page.
    pub(crate) fn roots(&self) -> impl Iterator<Item = (i64, i64)> {
        self.instructions.iter().filter_map(|(name, operands)| match (name.as_str(), operands.as_slice()) {
            ("OpenRead" | "ReopenIdx", [_, Value::Integer(root), Value::Integer(database), ..]) => {
                Some((*database, *root))
            }
            _ => None,
        })
    }
}
