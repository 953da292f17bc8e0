//! The templates that a changed row can matter to, found by its table and its values.
//!
//! Each entry that a template's router files by value is noted here too, under just its equalities on plain columns.
//! So a commit costs the templates that it concerns, however many others read the table.

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::sync::{Arc, LazyLock};

use ahash::{HashMap, RandomState};
use smallvec::SmallVec;

use crate::capture::{Image, TableHints};
use crate::plan::Tested;
use crate::sqlite::ColumnSet;
use crate::value::{Affinity, Value};

static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);

#[derive(Debug, Default)]
pub(crate) struct TemplateIndex(HashMap<Arc<str>, TableTemplates>);

#[derive(Debug, Default)]
pub(super) struct TableTemplates {
    /// Each set of columns that entries test, and how many do. A row is looked up once for each set.
    forms: Vec<(Vec<Tested>, usize)>,
    /// By the sum of an entry's [`hash`]es, each template that has such entries, in order, and how many it has.
    templates: HashMap<u64, SmallVec<[(u32, u32); 1]>>,
}

/// What one equality adds to the key of an entry. None where the value's conversion is not certain.
pub(super) fn hash(tested: Tested, value: &Value) -> Option<u64> {
    Some(BuildHasher::hash_one(
        &*HASHER,
        (tested.column?, tested.collation.canonical(&*converted(tested.affinity, value)?)),
    ))
}

impl TemplateIndex {
    pub(super) fn of(&mut self, table: &Arc<str>) -> &mut TableTemplates {
        self.0.entry(table.clone()).or_default()
    }

    pub(crate) fn forget(&mut self, table: &str) {
        self.0.remove(table);
    }

    /// Adds the templates that the changed rows can matter to, some perhaps twice. Returns `None` if that cannot be told.
    pub(crate) fn find(&self, changed: &TableHints, found: &mut impl Extend<usize>) -> Option<()> {
        let table = self.0.get(&changed.table).filter(|_| !changed.whole)?;
        let mut keys = SmallVec::<[u64; 8]>::new();
        for row in changed.images(ColumnSet::ALL) {
            for (form, _) in &table.forms {
                keys.push(key(form, row)?);
            }
        }
        keys.sort_unstable();
        keys.dedup();
        found.extend(
            keys.iter().filter_map(|key| table.templates.get(key)).flatten().map(|&(slot, _)| slot as usize),
        );
        Some(())
    }
}

fn key(form: &[Tested], row: Image<'_>) -> Option<u64> {
    form.iter()
        .try_fold(0_u64, |sum, &tested| Some(sum.wrapping_add(hash(tested, row.get(tested.column?)?)?)))
}

impl TableTemplates {
    /// Notes that a template has one more entry, or one fewer. Any row passes an entry that tests no columns, whose key is 0.
    pub(super) fn edit(&mut self, template: u32, form: &[Tested], key: u64, present: bool) {
        let at = self.forms.iter().position(|(known, _)| known == form).unwrap_or(self.forms.len());
        self.forms.extend((at == self.forms.len()).then(|| (form.to_vec(), 0)));
        self.forms[at].1 = if present { self.forms[at].1 + 1 } else { self.forms[at].1 - 1 };
        if self.forms[at].1 == 0 {
            self.forms.swap_remove(at);
        }
        let templates = self.templates.entry(key).or_default();
        match (templates.binary_search_by_key(&template, |(own, _)| *own), present) {
            (Err(at), true) => templates.insert(at, (template, 1)),
            (Ok(at), true) => templates[at].1 += 1,
            (Ok(at), false) if templates[at].1 > 1 => templates[at].1 -= 1,
            (Ok(at), false) => {
                templates.remove(at);
            }
            (Err(_), false) => {}
        }
        if templates.is_empty() {
            self.templates.remove(&key);
        }
    }
}

/// The value as a comparison with the column sees it, unless that takes SQLite's own arithmetic.
pub(super) fn converted(affinity: Option<Affinity>, value: &Value) -> Option<Cow<'_, Value>> {
    Some(match (affinity.unwrap_or(Affinity::Blob), value) {
        (Affinity::Text, Value::Integer(number)) => Cow::Owned(Value::Text(number.to_string())),
        (Affinity::Text, Value::Real(_)) | (Affinity::Numeric, Value::RawText(_)) => return None,
        (Affinity::Numeric, Value::Text(text)) => match text.parse::<i64>() {
            Ok(number) => Cow::Owned(Value::Integer(number)),
            Err(_) if text.contains('\0') || text.trim().parse::<f64>().is_ok() => return None,
            Err(_) => Cow::Borrowed(value),
        },
        _ => Cow::Borrowed(value),
    })
}
