//! The strategy `groups`.
//!
//! Invariant: each group's traits and accumulators are exactly those of the remembered input rows, and
//! the list holds a row for each group that passes `HAVING`. A hint may be false, so nothing is
//! adjusted by a hint: the slice's input rows are asked for, and take the place of those remembered.

use std::sync::Arc;

use ahash::{HashMap, HashSet};
use slab::Slab;

use super::accumulator::Running;
use super::context::Request;
use super::inputs::{Input, Inputs};
use super::kept::Needs;
use super::operator::{Operator, Shown};
use super::picked::Picked;
use super::sorted::Sorted;
use crate::delta::Rows;
use crate::error::Result;
use crate::plan::{Accumulator, Cell, GroupsPlan, Slice};
use crate::value::{Row, Value};

/// Input rows may be this many times the limit on a result. Beyond that, the query is rerun.
const INPUTS_PER_RESULT_ROW: usize = 16;
/// For more groups than this, a first run asks for all of them in one statement.
const FEW_GROUPS: usize = 2;
/// A load with more slices than this leaves it to the writes to find the costly ones.
const MAX_REVIEWED: usize = 10_000;
/// The bytes of a group or of a set of traits, besides their values.
const OVERHEAD: usize = 200;

#[derive(Debug)]
pub(super) struct State {
    plan: Arc<GroupsPlan>,
    list: Sorted,
    inputs: Inputs,
    groups: Slab<Group>,
    /// By the grouping values in canonical form.
    by_values: HashMap<Vec<Value>, usize>,
    traits: Slab<Traits>,
    by_traits: HashMap<Arc<[Value]>, usize>,
    /// The bytes of the groups and their traits.
    bytes: usize,
}

#[derive(Debug)]
struct Traits {
    values: Arc<[Value]>,
    group: usize,
    /// The number of input rows that have them.
    count: usize,
}

#[derive(Debug)]
struct Group {
    values: Vec<Value>,
    /// Mostly one set. With more, only SQLite can say which of them it shows.
    traits: HashSet<Arc<[Value]>>,
    accumulators: Vec<Running>,
    picked: Option<Box<Picked>>,
    row: Option<Row>,
}

impl Operator for State {
    fn patch(&mut self, request: &Request<'_>, slices: &[Slice], needs: Needs) -> Result<Shown> {
        let plan = &*self.plan.clone();
        if needs.bounds {
            self.list.read_bounds(request, &plan.sorting)?;
        }
        let mut dirty: Vec<usize> =
            if needs.compose { self.groups.iter().map(|(index, _)| index).collect() } else { Vec::new() };
        for slice in slices {
            let (now, held) =
                (request.ask(&plan.branches[usize::from(slice.branch)], slice)?, self.inputs.take(slice));
            if held.len() == now.len()
                && held.iter().zip(&now).all(|(held, now)| self.is_unchanged(plan, held, now))
            {
                held.iter().for_each(|input| self.inputs.add(slice, input.traits, &input.arguments));
                continue;
            }
            // Adding first keeps an extreme that stays.
            for row in now {
                dirty.push(self.add(request, plan, slice, &row)?);
            }
            dirty.extend(held.iter().map(|input| self.remove(plan, input)));
        }
        dirty.sort_unstable();
        dirty.dedup();
        let (mut leaving, mut arriving) = (Vec::new(), Vec::new());
        for index in dirty {
            let group = &mut self.groups[index];
            leaving.extend(group.row.take());
            if group.traits.is_empty() && !plan.grouping.is_empty() {
                self.bytes -= size(&group.values);
                self.by_values.remove(&self.groups.remove(index).values);
                continue;
            }
            let output = match group.compose(request, plan)? {
                None => group.ask(request, plan)?,
                composed => composed,
            };
            arriving.extend(output.and_then(|output| group.finish(plan, output)));
        }
        let rows = self.list.exchange(&plan.sorting, &leaving, arriving);
        self.adopt(plan, rows);
        Ok(self.list.shown())
    }

    fn memory(&self) -> usize {
        self.list.hidden_memory() + self.inputs.memory() + self.bytes
    }
}

impl State {
    pub(super) fn load(request: &Request<'_>, plan: &Arc<GroupsPlan>) -> Result<(Self, Rows)> {
        let (list, (inputs, groups, by_values, traits, by_traits, bytes)) =
            (Sorted::new(request, &plan.sorting)?, Default::default());
        let mut state =
            Self { plan: plan.clone(), list, inputs, groups, by_values, traits, by_traits, bytes };
        if plan.grouping.is_empty() {
            state.group_of(plan, &[]);
        }
        let (started, mut merging) = (request.session.meter.steps(), HashSet::default());
        for branch in &plan.branches {
            request.each_row(&branch.load, &[], |row| {
                let slice = branch.slice_of(&row);
                merging.extend(
                    branch.own_query.as_ref().filter(|_| merging.len() < MAX_REVIEWED).map(|_| slice.clone()),
                );
                state.add(request, plan, &slice, &row).map(drop)
            })?;
        }
        if merging.len() < MAX_REVIEWED {
            request.review(merging.iter(), request.session.meter.steps() - started)?;
        }

        let (mut outputs, mut unknown) = (Vec::new(), Vec::new());
        for (index, group) in &state.groups {
            match group.compose(request, plan)? {
                Some(output) => outputs.push(output),
                None => unknown.push(index),
            }
        }
        if unknown.len() > FEW_GROUPS {
            outputs = request.fetch(&plan.ask_all_groups, &[])?;
        } else {
            for index in unknown {
                outputs.extend(state.groups[index].ask(request, plan)?);
            }
        }
        let passing = outputs.into_iter().filter_map(|output| {
            let index = *state.by_values.get(&grouping_values(plan, &output))?;
            state.groups[index].finish(plan, output)
        });
        state.list.fill(
            request,
            &plan.sorting,
            passing.map(|output| Row::new(&request.plan.header, output)).collect(),
            usize::MAX,
        );
        let rows: Vec<Row> = state.list.rows().cloned().collect();
        state.adopt(plan, rows);
        let shown = state.list.shown().rows;
        Ok((state, shown))
    }

    /// An input row holds all that the outputs depend on only where the outputs can be composed.
    fn is_unchanged(&self, plan: &GroupsPlan, held: &Input, now: &[Value]) -> bool {
        let traits = &self.traits[held.traits];
        let is_decisive = plan.cells.is_some() && self.groups[traits.group].traits.len() == 1;
        is_decisive && traits.values.iter().chain(&held.arguments).zip(now).all(|(held, now)| held == now)
    }

    fn adopt(&mut self, plan: &GroupsPlan, rows: Vec<Row>) {
        for row in rows {
            if let Some(&index) = self.by_values.get(&grouping_values(plan, row.all_values())) {
                self.groups[index].row = Some(row);
            }
        }
    }

    fn group_of(&mut self, plan: &GroupsPlan, traits: &[Value]) -> usize {
        let values = plan
            .grouping
            .iter()
            .zip(traits)
            .map(|((_, collation), value)| collation.canonical(value))
            .collect();
        *self.by_values.entry(values).or_insert_with_key(|values| {
            self.bytes += size(values);
            let accumulators = plan.accumulators.iter().map(Running::new).collect();
            self.groups.insert(Group {
                values: values.clone(),
                traits: HashSet::default(),
                accumulators,
                picked: plan.picking.map(|_| Box::default()),
                row: None,
            })
        })
    }

    /// Remembers an input row, and returns its group.
    fn add(
        &mut self,
        request: &Request<'_>,
        plan: &GroupsPlan,
        slice: &Slice,
        row: &[Value],
    ) -> Result<usize> {
        let (values, rest) = row.split_at(plan.trait_count);
        let number = self.by_traits.get(values).copied().unwrap_or_else(|| {
            let (group, values) = (self.group_of(plan, values), Arc::<[Value]>::from(values));
            self.bytes += size(&values);
            self.groups[group].traits.insert(values.clone());
            *self.by_traits.entry(values.clone()).or_insert(self.traits.insert(Traits {
                values,
                group,
                count: 0,
            }))
        });
        let (traits, arguments) = (
            &mut self.traits[number],
            &rest[..plan.accumulators.len() + plan.picking.map_or(0, |(_, count)| count)],
        );
        traits.count += 1;
        self.groups[traits.group].adjust(plan, arguments, 1);
        self.inputs.add(slice, number, arguments);
        request.limits.check(self.inputs.len() / INPUTS_PER_RESULT_ROW, self.inputs.memory() + self.bytes)?;
        Ok(traits.group)
    }

    /// Takes an input row out of its group, and returns that.
    fn remove(&mut self, plan: &GroupsPlan, input: &Input) -> usize {
        let traits = &mut self.traits[input.traits];
        let group = traits.group;
        traits.count -= 1;
        if traits.count == 0 {
            let values = self.traits.remove(input.traits).values;
            self.by_traits.remove(&values);
            self.groups[group].traits.remove(&values);
            self.bytes -= size(&values);
        }
        self.groups[group].adjust(plan, &input.arguments, -1);
        group
    }
}

fn size(values: &[Value]) -> usize {
    OVERHEAD + values.iter().map(Value::size).sum::<usize>()
}

fn grouping_values(plan: &GroupsPlan, output: &[Value]) -> Vec<Value> {
    plan.grouping.iter().map(|(column, collation)| collation.canonical(&output[*column])).collect()
}

impl Group {
    fn adjust(&mut self, plan: &GroupsPlan, arguments: &[Value], change: i64) {
        for ((running, accumulator), value) in
            self.accumulators.iter_mut().zip(&plan.accumulators).zip(arguments)
        {
            running.adjust(*accumulator, value, change);
        }
        if let Some((picked, (at, _))) = self.picked.as_mut().zip(plan.picking) {
            let (accumulator, values) = (plan.accumulators[at], &arguments[plan.accumulators.len()..]);
            match change {
                1 => {
                    picked.add(accumulator, &arguments[at], self.accumulators[at].value(accumulator), values)
                }
                _ => picked.remove(accumulator, &arguments[at], values),
            }
        }
    }

    /// The output row, if it is certain without reading the group's rows.
    fn compose(&self, request: &Request<'_>, plan: &GroupsPlan) -> Result<Option<Vec<Value>>> {
        let values = self
            .accumulators
            .iter()
            .zip(&plan.accumulators)
            .map(|(running, accumulator)| running.value(*accumulator));
        let (Some(cells), Some(accumulators)) = (&plan.cells, values.collect::<Option<Vec<Value>>>()) else {
            return Ok(None);
        };
        let traits = self.traits.iter().next().filter(|_| self.traits.len() == 1);
        let cell = |cell: &Cell, formulas: &[Value]| match *cell {
            Cell::Trait(at) => traits.map(|traits| traits[at].clone()),
            Cell::Accumulator(at) => Some(accumulators[at].clone()),
            Cell::Picked(at) => Some(self.picked.as_ref()?.values()?[at].clone()),
            Cell::Formula(at) => formulas.get(at).cloned(),
            Cell::True => Some(Value::Integer(1)),
        };
        let operands: Option<Vec<Value>> = plan.operands.iter().map(|operand| cell(operand, &[])).collect();
        let formulas = match plan.formulas.as_ref().zip(operands) {
            Some((sql, operands)) => request.fetch(sql, &operands)?.pop().unwrap_or_default(),
            None => Vec::new(),
        };
        Ok(cells.iter().map(|own| cell(own, &formulas)).collect())
    }

    fn ask(&self, request: &Request<'_>, plan: &GroupsPlan) -> Result<Option<Vec<Value>>> {
        let values = self.traits.iter().next().map_or(&[][..], |traits| &traits[..plan.grouping.len()]);
        Ok(request
            .fetch(&plan.ask_group, values)?
            .into_iter()
            .find(|output| grouping_values(plan, output) == self.values))
    }

    /// Takes any extremes that SQLite reported, and returns the row if it passes `HAVING`.
    fn finish(&mut self, plan: &GroupsPlan, mut output: Vec<Value>) -> Option<Vec<Value>> {
        if let Some((picked, (_, count))) =
            self.picked.as_mut().zip(plan.picking).filter(|_| output.len() > plan.having + 1)
        {
            let values = output.split_off(output.len() - count);
            picked.settle(output[plan.having + 1].clone(), values);
        }
        let extremes = self
            .accumulators
            .iter_mut()
            .zip(&plan.accumulators)
            .filter(|(_, accumulator)| matches!(accumulator, Accumulator::Min(_) | Accumulator::Max(_)));
        extremes
            .zip(output.drain(plan.having + 1..))
            .for_each(|((running, _), extreme)| running.settle(extreme));
        output.pop().filter(|passes| !passes.is_null()).map(|_| output)
    }
}
