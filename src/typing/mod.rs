//! The types of a statement's columns and parameters, for clients that want them before it runs.
//!
//! SQLite declares only those of plain columns. The rest follow from the expressions, if each table's
//! values are of their declared types. `writes` restates a write as a query, `values` types an expression
//! from its operands, and `params` types a parameter from what it is compared with.

mod class;
mod params;
#[cfg(test)]
mod tests;
mod values;
mod writes;

pub(crate) use class::{Class, Typed};
use values::Typer;

use crate::plan::resolve_within_limits;
use crate::sqlite::Catalog;
use crate::syntax::{self, tokens};

/// Both are empty for a statement that cannot be analysed.
#[derive(Clone, Debug, Default)]
pub(crate) struct Signature {
    /// By SQLite's numbers. It can end early.
    pub(crate) params: Vec<Class>,
    pub(crate) columns: Vec<Typed>,
}

impl Signature {
    /// `given` has the types of the parameters that are known already.
    pub(crate) fn of(sql: &str, given: &[Class], catalog: &Catalog) -> Self {
        let analyse = || {
            let tokens = writes::as_query(tokens::tokenize(sql)?)?;
            let text = tokens::render(&tokens);
            let (select, _) =
                resolve_within_limits(&syntax::parse(&text, &writes::placed(tokens)).ok()?, catalog).ok()?;
            let params = params::infer(&select, &Typer::new(&select, catalog, given));
            let typer = Typer::new(&select, catalog, &params);
            let columns = (0..select.arms[0].items.len()).map(|index| typer.output(&select, index)).collect();
            Some(Self { params, columns })
        };
        analyse().unwrap_or_default()
    }
}
