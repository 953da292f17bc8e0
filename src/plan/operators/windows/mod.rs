//! Window functions, as a join of the rows that are shown to a sorted list for each window.
//!
//! The *shown* rows are those that the query's filter and `LIMIT` leave, without the functions. A window's *list* has
//! the sort keys and the arguments of all its rows. Both are kept relations. A function is worked out only for a row
//! that is looked up in the list, so a rank or a running sum costs nothing for the rows that are not shown.

mod demand;
mod list;

use demand::{Demand, calls_window};
use list::{List, keys_of};

use super::composer::as_accumulator;
use crate::plan::compiled::Role;
use crate::plan::facts::governing::Bound;
use crate::plan::facts::keys;
use crate::plan::facts::merging::{self, Merging, Term, fixed_in_groups, has_bare_column, merges_rows};
use crate::plan::facts::order::has_inner_order;
use crate::plan::facts::sources::Sources;
use crate::plan::routes::context::Context;
use crate::plan::windows::Function;
use crate::sqlite::Program;
use crate::syntax::{
    Access, Alias, Block, Call, Column, Comparison, Expr, Item, Join, Operator, OrderTerm, Relation, Select,
    Source, SourceId, Type, Window, Writer, column_name,
};
use crate::value::Affinity;

/// A part that has to be kept, and the source that stands for it.
pub(super) struct Apart {
    pub(super) source: SourceId,
    pub(super) select: Select,
    pub(super) types: Vec<Type>,
    pub(super) access: Access,
    pub(super) role: Role,
}

/// The query as a join of parts, if lists can work out its window functions and are the better way to.
pub(super) fn split(whole: &Select, context: &Context<'_>) -> Option<(Select, Vec<Apart>)> {
    let bound = Bound::of(whole, context.catalog);
    let demand = Demand::of(whole, &bound.sources)?;
    let mut splitter = Splitter::new(&demand, &bound, whole.next_source(), context)?;
    (context.is_slice() || !splitter.prefers_slices()).then_some(())?;
    let page = demand.page.as_deref().and_then(|order| splitter.without_ranks(order));
    let calls = window_calls(demand.select);
    calls.iter().try_for_each(|call| splitter.add(call, page.as_deref()))?;

    let (mut rest, mut parts) = (whole.clone(), Vec::new());
    let inner = (0..demand.depth).try_fold(&mut rest, |select, _| select.arms[0].sources[0].select_mut())?;
    let mut outputs = inner.arms[0]
        .items
        .iter_mut()
        .map(|item| &mut item.expr)
        .chain(inner.order.iter_mut().map(|term| &mut term.expr));
    outputs.try_for_each(|expr| splitter.lift(expr))?;
    let mut sources = vec![placeholder(splitter.first_source)];
    for at in 0..splitter.lists.len() {
        let (source, mut part) = splitter.list(at)?;
        if page.as_deref().is_some_and(|order| splitter.needs_only_first_rows(order)) {
            part.select.limit = Some(last_place(whole)?);
        }
        sources.push(source);
        parts.push(part);
    }
    let Block { distinct, items, .. } = std::mem::take(&mut inner.arms[0]);
    inner.arms[0] = Block { distinct, items, sources, ..Block::default() };

    // SQLite sorts the rows as they come from the window, and leaves ties in that order.
    let ties = splitter.lists.first().map_or(&splitter.ids, |list| &list.keys).clone();
    if !rest.order.is_empty() && !merges_rows(&rest) {
        for tie in &ties {
            let expr = rest.arms[0].expose(splitter.first_source, &splitter.shown_column(&tie.expr))?;
            rest.order.push(OrderTerm { expr, ..*tie });
        }
    }
    let mut shown = Select::from(splitter.rows(splitter.shown.clone(), &demand.conditions));
    if let Some(order) = page {
        shown.order = [order, ties].concat();
        (shown.limit, shown.offset) = (rest.limit.clone(), rest.offset.take());
    }
    let types = (0..shown.width()).map(|index| shown.column_type(index)).collect();
    parts.push(Apart {
        source: splitter.first_source,
        select: shown,
        types,
        access: Access::Any,
        role: Role::Rows,
    });
    parts.append(&mut splitter.totals);
    let can_be_declared = |part: &Apart| part.types.iter().all(|ty| ty.known_collation().is_some());
    parts.iter().all(can_be_declared).then_some((rest, parts))
}

struct Splitter<'a> {
    demand: &'a Demand<'a>,
    bound: &'a Bound<'a>,
    context: &'a Context<'a>,
    /// The rows that the windows are over. It has no items.
    base: Block,
    /// What tells those rows apart, if anything does.
    ids: Vec<OrderTerm>,
    has_identity: bool,
    /// That of the shown rows. Those of the lists and of the totals follow.
    first_source: SourceId,
    shown: Vec<Expr>,
    lists: Vec<List>,
    totals: Vec<Apart>,
}

impl<'a> Splitter<'a> {
    fn new(
        demand: &'a Demand<'a>,
        bound: &'a Bound<'a>,
        first_source: SourceId,
        context: &'a Context<'a>,
    ) -> Option<Self> {
        let (select, block) = (demand.select, &demand.select.arms[0]);
        let fixed = fixed_in_groups(block, &bound.sources);
        // Each part would have to pick the same row of a group.
        let is_open =
            |expr: &Expr| has_bare_column(expr, &fixed) || expr.has_subquery() && !expr.is_constant();
        let mut outputs =
            block.items.iter().map(|item| &item.expr).chain(select.order.iter().map(|term| &term.expr));
        let has_groups = block.is_aggregate();
        (!(block.is_total() || has_groups && outputs.any(is_open)) && select.names_table()).then_some(())?;

        let group_by = block.group_terms();
        let mut base = Block { distinct: false, items: Vec::new(), group_by, ..block.clone() };
        let identity = keys::identity(&base, &[], bound);
        let exposed = identity.and_then(|parts| {
            parts.iter().map(|(holder, expr)| base.expose(*holder, expr)).collect::<Option<Vec<_>>>()
        });
        let has_identity = exposed.is_some()
            && !has_inner_order(&Block { group_by: Vec::new(), having: None, ..base.clone() }.into());
        let ids = exposed.into_iter().flatten().filter(|id| !id.is_constant());
        let ids: Vec<_> = ids.map(|expr| OrderTerm { expr, descending: false, nulls_first: None }).collect();
        let shown = ids.iter().map(|id| id.expr.clone()).chain(ids.is_empty().then(Expr::null)).collect();
        Some(Self {
            demand,
            bound,
            context,
            base,
            ids,
            has_identity,
            first_source,
            shown,
            lists: Vec::new(),
            totals: Vec::new(),
        })
    }

    /// Where the query shows a few rows of many partitions, asking for a partition spares keeping them all.
    fn prefers_slices(&self) -> bool {
        let Demand { select, conditions, has_other_conditions, .. } = self.demand;
        let Merging::By(terms) = merging::within(select, &select.arms[0], &self.bound.sources) else {
            return false;
        };
        let is_open = |term: &Term| !self.is_pinned(&term.expr);
        !terms.is_empty() && (*has_other_conditions || !conditions.is_empty() && terms.iter().any(is_open))
    }

    /// Whether all shown rows are in one partition by this term.
    fn is_pinned(&self, term: &Expr) -> bool {
        let is_value = |side: &Expr| matches!(side, Expr::Param(_) | Expr::Literal(_));
        let mut conditions = self.base.filter.iter().flat_map(Expr::conjuncts).chain(&self.demand.conditions);
        conditions.any(|condition| {
            matches!(condition, Expr::Apply(Operator::Compare(Comparison::Equal | Comparison::Is), sides) if sides.contains(term) && sides.iter().any(is_value))
        })
    }

    /// The same order with the terms of each rank's window for the rank, if that leaves no window function.
    fn without_ranks(&self, order: &[OrderTerm]) -> Option<Vec<OrderTerm>> {
        let mut plain: Vec<OrderTerm> = Vec::new();
        for term in order.iter().filter(|term| calls_window(&term.expr) || !term.expr.is_constant()) {
            if !calls_window(&term.expr) {
                plain.push(term.clone());
                continue;
            }
            let Expr::Call(call) = &term.expr else { return None };
            let window = call.over.as_ref()?;
            let is_settled =
                |term: &Expr| self.is_pinned(term) || plain.iter().any(|earlier| earlier.expr == *term);
            (is_rank(call) && window.partition.iter().all(is_settled)).then_some(())?;
            let list =
                List::new(window, if call.name == "row_number" { self.ties(window) } else { Vec::new() });
            plain.extend(
                list.keys[list.partition_len..]
                    .iter()
                    .map(|key| if term.descending { reversed(key) } else { key.clone() }),
            );
        }
        Some(plain)
    }

    /// SQLite leaves peers in the order in which it has read them.
    fn ties(&self, window: &Window) -> Vec<OrderTerm> {
        let sorted = Select { order: keys_of(window).0, ..self.rows(vec![Expr::null()], &[]).into() };
        let program = Program::of(self.context.session, &Writer::default().statement(&sorted));
        let descending = program.is_ok_and(|program| program.scans_backwards);
        self.ids.iter().map(|id| OrderTerm { descending, ..id.clone() }).collect()
    }

    fn add(&mut self, call: &Call, page: Option<&[OrderTerm]>) -> Option<()> {
        let (window, ty) = (call.over.as_ref()?, Expr::Call(call.clone().into()).ty());
        (!ty.is_explicit && !ty.may_be_json).then_some(())?;
        if self.is_total(call) {
            return Some(());
        } else if !self.lists.iter().any(|list| list.is_for(window)) {
            // Any order of peers serves a rank, and that of the page lets its list end where the page does.
            let is_free = window_calls(self.demand.select)
                .iter()
                .all(|call| is_rank(call) && call.name != "row_number");
            let of_page = page.filter(|_| is_free).unwrap_or_default().iter().cloned();
            self.lists.push(List::new(window, of_page.chain(self.ties(window))));
        }
        let list = self.lists.iter_mut().find(|list| list.is_for(window))?;
        list.add(call)?;
        let has_order = self.has_identity && list.peers_len > list.partition_len;
        (has_order || !list.functions.iter().any(Function::tells_peers_apart)).then_some(())
    }

    /// Whether a call is an aggregate of all rows, which needs no list.
    fn is_total(&self, call: &Call) -> bool {
        let is_whole = |window: &Window| {
            window.order.is_empty()
                && window.frame.is_none()
                && window.partition.iter().all(|term| self.is_pinned(term))
        };
        call.over.as_ref().is_some_and(is_whole) && as_accumulator(call).is_some()
    }

    /// Whether the only functions are ranks in the order of the page, which no later row can change.
    fn needs_only_first_rows(&self, page: &[OrderTerm]) -> bool {
        let [list] = self.lists.as_slice() else { return false };
        let (partition, order) = list.keys.split_at(list.partition_len);
        list.calls.iter().all(is_rank)
            && partition.iter().all(|term| self.is_pinned(&term.expr))
            && self.conditions_on(partition).len() == self.demand.conditions.len()
            && page.iter().zip(order).all(|(own, key)| own == key)
    }

    /// The conditions that whole partitions pass or fail.
    fn conditions_on(&self, partition: &[OrderTerm]) -> Vec<Expr> {
        let terms: Vec<Term> = partition.iter().filter_map(|term| Term::of(&term.expr)).collect();
        let is_per_partition =
            |condition: &&Expr| merging::is_per_group(condition, &self.base, &terms, &self.bound.sources);
        self.demand.conditions.iter().filter(is_per_partition).cloned().collect()
    }

    fn rows(&self, columns: Vec<Expr>, conditions: &[Expr]) -> Block {
        let mut block = Block { items: columns.into_iter().map(Item::of).collect(), ..self.base.clone() };
        let clause = if block.group_by.is_empty() { &mut block.filter } else { &mut block.having };
        *clause = Expr::all(clause.take().into_iter().chain(conditions.iter().cloned()));
        block
    }

    /// Puts `expr` in terms of the parts.
    fn lift(&mut self, expr: &mut Expr) -> Option<()> {
        let ty = expr.ty();
        let is_value = !matches!(expr, Expr::Apply(Operator::Row, _))
            && !matches!(expr, Expr::Scalar(select) if select.width() > 1);
        // A column always has a collation, and nothing takes that away and leaves its affinity.
        let keeps_type = !ty.is_explicit
            && !ty.may_be_json
            && (ty.collation.is_some() || ty.affinity.is_none() || expr.as_column().is_some());
        match &*expr {
            Expr::Call(call) if call.over.is_some() => *expr = self.value_of(call)?,
            _ if expr.is_constant() && !calls_window(expr) => {}
            _ if is_value && keeps_type && !calls_window(expr) => {
                let column = self.shown_column(expr);
                *expr = if ty.collation.is_some() || ty.affinity.is_some() {
                    column
                } else {
                    without_collation(column)
                };
            }
            _ if expr.as_column().is_some() || expr.as_aggregate().is_some() => return None,
            _ => {
                expr.operands_mut().into_iter().try_for_each(|operand| self.lift(operand))?;
                let Some(select) = expr.subquery_mut() else { return Some(()) };
                let named: Vec<Column> = select.free_columns().into_iter().cloned().collect();
                named.iter().all(|column| !column.ty.may_be_json).then_some(())?;
                select.replace(&mut |node| {
                    node.as_column().filter(|column| named.contains(column)).map(|_| self.shown_column(node))
                });
            }
        }
        Some(())
    }

    fn shown_column(&mut self, expr: &Expr) -> Expr {
        let index = self.shown.iter().position(|known| known == expr).unwrap_or(self.shown.len());
        self.shown.extend((index == self.shown.len()).then(|| expr.clone()));
        column(self.first_source, index, type_as_column(expr))
    }

    fn value_of(&mut self, call: &Call) -> Option<Expr> {
        if self.is_total(call) {
            return self.total(call);
        }
        let (at, list) = self.lists.iter().enumerate().find(|(_, list)| list.calls.contains(call))?;
        let index = list.columns().count() + list.calls.iter().position(|known| known == call)?;
        Some(without_collation(column(self.first_source + 1 + at, index, type_as_column(&Expr::null()))))
    }

    fn total(&mut self, call: &Call) -> Option<Expr> {
        let source = self.first_source + 1 + self.lists.len() + self.totals.len();
        let argument = as_accumulator(call)?.1;
        let rows = self.rows(vec![argument], &self.conditions_on(&keys_of(call.over.as_ref()?).0));
        let mut total = Block::from_subquery(rows.into(), source, 1);
        let arguments = vec![total.items[0].expr.clone()];
        total.items[0].expr = Expr::Call(Call { arguments, filter: None, over: None, ..call.clone() }.into());
        let ty = type_as_column(&Expr::null());
        self.totals.push(Apart {
            source,
            select: total.into(),
            types: vec![ty.clone()],
            access: Access::Any,
            role: Role::Scalar,
        });
        let value = Block { sources: vec![placeholder(source)], ..Block::selecting([column(source, 0, ty)]) };
        Some(Expr::Scalar(Box::new(value.into())))
    }

    /// The type of a row's id does not say whether an outer join can leave that row out.
    fn is_never_null(&self, key: &Expr) -> bool {
        let base = Select::from(self.base.clone());
        let sources = Sources::of(&base, self.context.catalog);
        key.ty().is_never_null && !key.free_columns().iter().any(|column| sources.may_be_left_out(column))
    }

    /// A list, and the join that looks a shown row up in it.
    fn list(&mut self, at: usize) -> Option<(Source, Apart)> {
        let (list, source) = (&self.lists[at], self.first_source + 1 + at);
        let rows = self.rows(list.columns().collect(), &self.conditions_on(&list.keys[..list.partition_len]));
        let order = (0..)
            .zip(&list.keys)
            .map(|(index, key)| OrderTerm { expr: Expr::Output(index), ..*key })
            .collect();
        // SQLite looks rows up only by a column that is written as it is, and that takes an affinity.
        let sought =
            |ty: Type| Type { affinity: ty.affinity.or(Some(Affinity::Blob)), may_be_json: false, ..ty };
        let mut types: Vec<Type> = list.columns().map(|expr| sought(type_as_column(&expr))).collect();
        types.extend(list.functions.iter().map(|_| type_as_column(&Expr::null())));
        let (role, keys) = (Role::Window(list.compiled()?.into()), list.keys.clone());

        let same = |(index, key): (usize, &OrderTerm)| {
            // Only `=` is a link.
            let comparison = if self.is_never_null(&key.expr) { Comparison::Equal } else { Comparison::Is };
            column(source, index, types[index].clone()).compare(comparison, self.shown_column(&key.expr))
        };
        let on = Expr::all(keys.iter().enumerate().map(same));
        let part = Apart {
            source,
            select: Select { order, ..rows.into() },
            types,
            access: Access::ByKey(keys.len()),
            role,
        };
        Some((Source { join: Join::Left, on, ..placeholder(source) }, part))
    }
}

fn window_calls(select: &Select) -> Vec<&Call> {
    let mut calls = Vec::new();
    for node in select.exprs().flat_map(Expr::nodes) {
        if let Expr::Call(call) = node
            && call.over.is_some()
            && !calls.contains(&&**call)
        {
            calls.push(&**call);
        }
    }
    calls
}

fn is_rank(call: &Call) -> bool {
    call.is_built_in && ["row_number", "rank", "dense_rank"].contains(&call.name.as_str())
}

fn reversed(term: &OrderTerm) -> OrderTerm {
    OrderTerm {
        expr: term.expr.clone(),
        descending: !term.descending,
        nulls_first: term.nulls_first.map(|first| !first),
    }
}

/// The `LIMIT` that takes in the rows before the `OFFSET` too.
fn last_place(select: &Select) -> Option<Expr> {
    let (limit, Some(offset)) = (select.limit.clone()?, select.offset.clone()) else {
        return select.limit.clone();
    };
    let number = |bound: Expr| Expr::Apply(Operator::Cast("INTEGER".into()), vec![bound]);
    let (limit, offset) = (number(limit), Expr::call("max", vec![number(offset), Expr::integer(0)]));
    let is_unlimited = limit.clone().compare(Comparison::Less, Expr::integer(0));
    Some(Expr::call(
        "iif",
        vec![is_unlimited, limit.clone(), Expr::Apply(Operator::Infix("+"), vec![limit, offset])],
    ))
}

fn placeholder(source: SourceId) -> Source {
    Source::of(Relation::Joined(Vec::new()), Alias::Id(source))
}

fn column(source: SourceId, index: usize, ty: Type) -> Expr {
    Expr::Column(Column { source, index, name: column_name(index).into(), ty })
}

fn type_as_column(expr: &Expr) -> Type {
    Select::from(Block::selecting([expr.clone()])).column_type(0)
}

fn without_collation(column: Expr) -> Expr {
    column.only_if(Expr::integer(1))
}
