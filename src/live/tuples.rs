//! Several selects as one.

use std::ops::Range;

use super::select::{Delta, Reader, Select};
use crate::delta::Rows;
use crate::error::Result;

/// One member of a tuple, with the places of its parts among all.
struct Member<T> {
    reader: Box<dyn Reader<T>>,
    parts: Range<usize>,
}

macro_rules! tuple {
    ($($type:ident $at:tt)*) => {
        impl<$($type: 'static),*> From<($(Select<$type>,)*)> for Select<($($type,)*)> {
            fn from(selects: ($(Select<$type>,)*)) -> Self {
                let mut queries = Vec::new();
                let members = ($({
                    let start = queries.len();
                    queries.extend(selects.$at.queries);
                    Member { reader: selects.$at.reader, parts: start..queries.len() }
                },)*);
                Self { queries, reader: Box::new(members) }
            }
        }

        impl<$($type),*> Reader<($($type,)*)> for ($(Member<$type>,)*) {
            fn read(&mut self, parts: &[&Rows]) -> Result<($($type,)*)> {
                Ok(($(self.$at.reader.read(&parts[self.$at.parts.clone()])?,)*))
            }

            fn patch(&mut self, value: &mut ($($type,)*), part: usize, delta: Delta<'_>) -> Result<()> {
                $(if self.$at.parts.contains(&part) {
                    self.$at.reader.patch(&mut value.$at, part - self.$at.parts.start, delta)?;
                })*
                Ok(())
            }
        }
    };
}

tuple!(A 0 B 1);
tuple!(A 0 B 1 C 2);
tuple!(A 0 B 1 C 2 D 3);
tuple!(A 0 B 1 C 2 D 3 E 4);
tuple!(A 0 B 1 C 2 D 3 E 4 F 5);
tuple!(A 0 B 1 C 2 D 3 E 4 F 5 G 6);
tuple!(A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7);
