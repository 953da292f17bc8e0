//! The strategy `groups`.
//!
//! Invariant: each group's faces and tallies are exactly those of the remembered input rows, and
//! the sheet holds a row for each group that passes `HAVING`. A hint may be false, so nothing is
//! adjusted by a hint: the anchor row's inputs are asked for, and compared with those remembered.

use std::sync::Arc;

use ahash::{HashMap, HashSet};
use slab::Slab;
use smallvec::SmallVec;

use super::Context;
use super::sheet::Sheet;
use super::tally::Running;
use crate::delta::Rows;
use crate::error::Result;
use crate::plan::{Cell, GroupsPlan, Tally};
use crate::value::{Row, RowId, Value};

/// Input rows may be this many times the limit on a result. Beyond that, the query is rerun.
const INPUTS_PER_RESULT_ROW: usize = 4;
/// For more groups than this, a first run asks for all of them in one statement.
const FEW_GROUPS: usize = 2;

#[derive(Debug)]
pub(super) struct State {
    sheet: Sheet,
    inputs: HashMap<RowId, SmallVec<[Input; 1]>>,
    groups: Slab<Group>,
    /// By the grouping values in canonical form.
    by_values: HashMap<Vec<Value>, usize>,
    /// Each face's group, and the number of input rows that have it.
    faces: HashMap<Arc<[Value]>, (usize, usize)>,
    /// The count and the bytes of the input rows.
    load: (usize, usize),
}

#[derive(Debug)]
struct Input {
    face: Arc<[Value]>,
    arguments: Box<[Value]>,
}

#[derive(Debug)]
struct Group {
    values: Vec<Value>,
    /// Mostly one. With more, only SQLite can say which of them it shows.
    faces: HashSet<Arc<[Value]>>,
    tallies: Vec<Running>,
    row: Option<Row>,
}

impl State {
    pub(super) fn load(context: &Context<'_>, plan: &GroupsPlan) -> Result<(Self, Rows)> {
        let sheet = Sheet::new(context, &plan.layout)?;
        let mut state = Self {
            sheet,
            inputs: HashMap::default(),
            groups: Slab::new(),
            by_values: HashMap::default(),
            faces: HashMap::default(),
            load: (0, 0),
        };
        if plan.grouping.is_empty() {
            state.group_of(plan, &[]);
        }
        context
            .session
            .each_row(&plan.load, context.params, |row| state.add(context, plan, row).map(drop))?;

        let (mut outputs, mut unknown) = (Vec::new(), Vec::new());
        for (index, group) in &state.groups {
            match group.compose(context, plan)? {
                Some(output) => outputs.push(output),
                None => unknown.push(index),
            }
        }
        if unknown.len() > FEW_GROUPS {
            outputs = context.fetch(&plan.ask_all_groups, &[])?;
        } else {
            for index in unknown {
                outputs.extend(state.groups[index].ask(context, plan)?);
            }
        }
        let passing = outputs.into_iter().filter_map(|output| {
            let index = *state.by_values.get(&grouping_values(plan, &output))?;
            state.groups[index].finish(plan, output)
        });
        state.sheet.fill(
            context,
            &plan.layout,
            passing.map(|output| Row::new(&context.plan.header, output)).collect(),
        );
        let rows: Vec<Row> = state.sheet.rows().cloned().collect();
        state.adopt(plan, rows);
        let shown = state.sheet.shown();
        Ok((state, shown))
    }

    pub(super) fn patch(&mut self, context: &Context<'_>, plan: &GroupsPlan, ids: &[RowId]) -> Result<Rows> {
        let mut dirty = Vec::new();
        for id in ids {
            let now = context.ask(&plan.ask, id, |row| RowId::new(row[..plan.id_width].iter()))?;
            let held = self.inputs.get(id).map_or(&[][..], SmallVec::as_slice);
            let is_same = |(held, now): (&Input, &Vec<Value>)| {
                held.face.iter().chain(&held.arguments).eq(&now[plan.id_width..])
            };
            // Inputs hold all that the outputs depend on only where the outputs can be composed from them.
            let is_decisive =
                |held: &Input| plan.cells.is_some() && self.groups[self.faces[&held.face].0].faces.len() == 1;
            if held.len() == now.len() && held.iter().zip(&now).all(is_same) && held.iter().all(is_decisive) {
                continue;
            }
            for input in self.inputs.remove(id).into_iter().flatten() {
                dirty.extend(self.remove(plan, &input));
            }
            for row in now {
                dirty.push(self.add(context, plan, row)?);
            }
        }
        dirty.sort_unstable();
        dirty.dedup();
        let (mut leaving, mut arriving) = (Vec::new(), Vec::new());
        for index in dirty {
            let group = &mut self.groups[index];
            leaving.extend(group.row.take());
            if group.faces.is_empty() && !plan.grouping.is_empty() {
                self.by_values.remove(&self.groups.remove(index).values);
                continue;
            }
            let output = match group.compose(context, plan)? {
                None => group.ask(context, plan)?,
                composed => composed,
            };
            arriving.extend(output.and_then(|output| group.finish(plan, output)));
        }
        let rows = self.sheet.exchange(&plan.layout, &leaving, arriving);
        self.adopt(plan, rows);
        Ok(self.sheet.shown())
    }

    pub(super) fn memory(&self) -> usize {
        self.sheet.hidden_memory() + self.load.1 + 200 * self.load.0 + 400 * self.groups.len()
    }

    fn adopt(&mut self, plan: &GroupsPlan, rows: Vec<Row>) {
        for row in rows {
            if let Some(&index) = self.by_values.get(&grouping_values(plan, row.all_values())) {
                self.groups[index].row = Some(row);
            }
        }
    }

    fn group_of(&mut self, plan: &GroupsPlan, face: &[Value]) -> usize {
        let values = plan
            .grouping
            .iter()
            .zip(face)
            .map(|((_, collation), value)| collation.canonical(value))
            .collect();
        *self.by_values.entry(values).or_insert_with_key(|values| {
            let tallies = vec![Running::default(); plan.tallies.len()];
            self.groups.insert(Group {
                values: values.clone(),
                faces: HashSet::default(),
                tallies,
                row: None,
            })
        })
    }

    /// Remembers an input row, and returns its group.
    fn add(&mut self, context: &Context<'_>, plan: &GroupsPlan, mut row: Vec<Value>) -> Result<usize> {
        let arguments: Box<[Value]> = row.drain(plan.id_width + plan.face_width..).collect();
        let (id, values) = row.split_at(plan.id_width);
        let (face, index) = if let Some((face, &(index, _))) = self.faces.get_key_value(values) {
            (face.clone(), index)
        } else {
            let (face, index) = (Arc::<[Value]>::from(values), self.group_of(plan, values));
            self.groups[index].faces.insert(face.clone());
            self.load.1 += size(values);
            (face, index)
        };
        self.faces.entry(face.clone()).or_insert((index, 0)).1 += 1;
        self.groups[index].adjust(plan, &arguments, 1);
        self.load = (self.load.0 + 1, self.load.1 + size(&arguments));
        self.inputs.entry(RowId::new(id.iter())).or_default().push(Input { face, arguments });
        context.limits.check(self.load.0 / INPUTS_PER_RESULT_ROW, self.load.1)?;
        Ok(index)
    }

    fn remove(&mut self, plan: &GroupsPlan, input: &Input) -> Option<usize> {
        let (index, count) = self.faces.get_mut(&input.face)?;
        let index = *index;
        *count -= 1;
        if *count == 0 {
            self.faces.remove(&input.face);
            self.groups[index].faces.remove(&input.face);
            self.load.1 -= size(&input.face);
        }
        self.groups[index].adjust(plan, &input.arguments, -1);
        self.load = (self.load.0 - 1, self.load.1 - size(&input.arguments));
        Some(index)
    }
}

fn size(values: &[Value]) -> usize {
    values.iter().map(Value::size).sum()
}

fn grouping_values(plan: &GroupsPlan, output: &[Value]) -> Vec<Value> {
    plan.grouping.iter().map(|(column, collation)| collation.canonical(&output[*column])).collect()
}

impl Group {
    fn adjust(&mut self, plan: &GroupsPlan, arguments: &[Value], change: i64) {
        for ((running, tally), value) in self.tallies.iter_mut().zip(&plan.tallies).zip(arguments) {
            running.adjust(*tally, value, change);
        }
    }

    /// The output row, if it is certain without reading the group's rows.
    fn compose(&self, context: &Context<'_>, plan: &GroupsPlan) -> Result<Option<Vec<Value>>> {
        let values = self.tallies.iter().zip(&plan.tallies).map(|(running, tally)| running.value(*tally));
        let (Some(cells), Some(tallies)) = (&plan.cells, values.collect::<Option<Vec<Value>>>()) else {
            return Ok(None);
        };
        let formulas = match &plan.formulas {
            Some(sql) => context.fetch(sql, &tallies)?.pop().unwrap_or_default(),
            None => Vec::new(),
        };
        let face = self.faces.iter().next().filter(|_| self.faces.len() == 1);
        let cell = |cell: &Cell| match *cell {
            Cell::Face(at) => face.map(|face| face[at].clone()),
            Cell::Tally(at) => Some(tallies[at].clone()),
            Cell::Formula(at) => formulas.get(at).cloned(),
            Cell::True => Some(Value::Integer(1)),
        };
        Ok(cells.iter().map(cell).collect())
    }

    fn ask(&self, context: &Context<'_>, plan: &GroupsPlan) -> Result<Option<Vec<Value>>> {
        let values = self.faces.iter().next().map_or(&[][..], |face| &face[..plan.grouping.len()]);
        Ok(context
            .fetch(&plan.ask_group, values)?
            .into_iter()
            .find(|output| grouping_values(plan, output) == self.values))
    }

    /// Takes any extremes that SQLite reported, and returns the row if it passes `HAVING`.
    fn finish(&mut self, plan: &GroupsPlan, mut output: Vec<Value>) -> Option<Vec<Value>> {
        let extremes = self
            .tallies
            .iter_mut()
            .zip(&plan.tallies)
            .filter(|(_, tally)| matches!(tally, Tally::Min(_) | Tally::Max(_)));
        extremes
            .zip(output.drain(plan.having + 1..))
            .for_each(|((running, _), extreme)| running.settle(extreme));
        output.pop().filter(|passes| !passes.is_null()).map(|_| output)
    }
}
