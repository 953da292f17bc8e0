//! Takes out of a query the parts that are better kept up apart. Each becomes a live query of its own, and the query
//! reads its rows as a table's, with the types that the part's columns had.
//!
//! A part can be kept if it names nothing outside itself, and its values lose nothing in a table. It is kept if the
//! query's links cannot see into it: the clock, a subquery with one value, one with a `LIMIT` or a recursion, and one
//! that merges rows by something that no link leads to.

use std::sync::Arc;

use super::anchors::{best_tree, is_accumulated};
use super::windows;
use crate::plan::compiled::{KeptTables, Role};
use crate::plan::facts::functions::{is_pure, is_time};
use crate::plan::facts::governing::{Bound, inner_sources, inside};
use crate::plan::facts::merging::{self, Merging, merges_rows};
use crate::plan::facts::order::{follows_recursion, reads_order};
use crate::plan::facts::recursion::Recursion;
use crate::plan::facts::sources::Sources;
use crate::plan::obstacles;
use crate::plan::routes::context::{Context, Part};
use crate::plan::template::Purpose;
use crate::syntax::{
    Access, Alias, Block, Compound, Expr, KeptTable, OrderTerm, Relation, Select, Source, SourceId, Type,
    Writer,
};
use crate::value::Affinity;

/// The query without its parts, and the parts. Besides the clock, there are at most `room` of them.
pub(in crate::plan) fn take_out(whole: &Select, room: usize, context: &Context<'_>) -> (Select, Vec<Part>) {
    let (sources, mut select) = (Sources::of(whole, context.catalog), whole.clone());
    let mut keeper = Keeper::new(whole, &sources, room, context);
    if let Some(mut joined) = keeper.windows(whole) {
        keeper.visit(&mut joined, false, &[]);
        return (joined, keeper.parts);
    }
    keeper.parts.clear();
    keeper.visit(&mut select, false, &[]);
    if room > 0 && select.all_selects().into_iter().skip(1).any(merges_rows) {
        keeper.unseen = unseen(&select, &Context { parts: &keeper.parts, ..*context });
        (select, keeper.parts) = (whole.clone(), Vec::new());
        keeper.visit(&mut select, false, &[]);
    }
    (select, keeper.parts)
}

/// The same for a query that is all of a recursive CTE. What is left is a compound: an arm that reads the kept seeds, and
/// then the recursive arms. Those read the first part, which is the CTE itself with a serial number for each row.
pub(in crate::plan) fn take_out_of_recursion(
    whole: &Select,
    room: usize,
    context: &Context<'_>,
) -> Option<(Select, Vec<Part>)> {
    let (cte, sources) = (whole.arms[0].sources.first()?.select()?, Sources::of(whole, context.catalog));
    let (recursion, mut keeper) = (Recursion::of(cte)?, Keeper::new(whole, &sources, room, context));
    let serial = Type { affinity: Some(Affinity::Numeric), ..Type::default() };
    let types = (0..cte.width()).map(|index| cte.column_type(index)).chain([serial]).collect();
    let itself = keeper.add(cte.clone(), types, Access::Any, Role::Itself)?;
    // The recursion sorts out equal seeds itself.
    let appended = recursion.seeds.iter().map(|arm| Block { compound: Compound::UnionAll, ..arm.clone() });
    let seeds = Select { arms: appended.collect(), ..Select::default() };
    let seeds = keeper.add(seeds, vec![Type::default(); cte.width()], Access::Any, Role::Rows)?;
    let mut rest = keeper.reading(seeds);
    for (step, own) in recursion.steps {
        let mut step = step.clone();
        step.sources
            .iter_mut()
            .filter(|source| source.id() == own)
            .for_each(|source| source.relation = Relation::Kept(itself.clone()));
        rest.arms.push(step);
    }
    keeper.visit(&mut rest, false, &[]);
    Some((rest, keeper.parts))
}

/// The tables whose subquery had better be kept, if it merges rows. Those are the ones that no link reaches, and the anchor
/// of groups that are shown as they are, since a kept relation adjusts a group where a slice would read all its rows.
fn unseen(select: &Select, context: &Context<'_>) -> Vec<SourceId> {
    if context.is_slice() {
        return select.all_sources().into_iter().map(Source::id).collect();
    }
    let sources = Sources::of(select, context.catalog);
    let is_accumulated = is_accumulated(select, context);
    let merging =
        |block: &Block| if is_accumulated { Merging::None } else { merging::within(select, block, &sources) };
    let blocks = match merging(&select.arms[0]) {
        Merging::None => context.splitter(&[]).branches(&select.arms[0]),
        Merging::By(_) => select.arms.clone(),
    };
    let mut unseen = Vec::new();
    for block in blocks {
        let branch = Select { arms: vec![block], ..select.clone() };
        let bound = Bound::of(&branch, context.catalog);
        let tree = best_tree(&branch.arms[0], merging(&branch.arms[0]), &bound, context);
        let forked = tree.as_ref().map(|tree| tree.forked()).unwrap_or_default();
        let is_reached = |at: &usize| {
            tree.as_ref().is_some_and(|tree| tree.path(*at).is_some())
                || forked.iter().any(|(own, _)| own == at)
        };
        let stored = (0..bound.occurrences.len()).filter(|&at| !bound.occurrences[at].table.is_kept());
        let mut own: Vec<usize> = stored.filter(|at| !is_reached(at)).collect();
        let has_window = branch.all_selects().into_iter().any(Select::has_window);
        if !has_window && (!merges_rows(select) || !own.is_empty()) {
            own.extend(tree.iter().filter(|tree| !tree.slicing.is_by_row()).flat_map(|tree| &tree.anchors));
        }
        unseen.extend(own.into_iter().map(|at| bound.occurrences[at].source));
    }
    unseen
}

struct Keeper<'a> {
    context: &'a Context<'a>,
    whole: &'a Select,
    /// Those of the query as it was.
    sources: &'a Sources<'a>,
    room: usize,
    next_source: SourceId,
    unseen: Vec<SourceId>,
    parts: Vec<Part>,
}

impl<'a> Keeper<'a> {
    fn new(whole: &'a Select, sources: &'a Sources<'a>, room: usize, context: &'a Context<'a>) -> Self {
        Self {
            context,
            whole,
            sources,
            room,
            next_source: whole.next_source(),
            unseen: Vec::new(),
            parts: Vec::new(),
        }
    }

    /// The query with the values of its window functions read from kept lists, if they can be.
    fn windows(&mut self, whole: &Select) -> Option<Select> {
        let (mut joined, parts) =
            windows::split(whole, self.context).filter(|(_, parts)| parts.len() <= self.room)?;
        for part in parts {
            let table = self.add(part.select, part.types, part.access, part.role)?;
            joined.for_each_select(&mut |select| {
                let sources = select.arms.iter_mut().flat_map(|arm| &mut arm.sources);
                sources
                    .filter(|source| source.id() == part.source)
                    .for_each(|source| source.relation = Relation::Kept(table.clone()));
            });
        }
        self.next_source = joined.next_source();
        Some(joined)
    }

    /// A subquery with window functions under the conditions on its rows, so that those are worked out for no others.
    fn with_conditions(&self, select: &Select, id: SourceId, conditions: &[Expr]) -> Option<Select> {
        let is_local = |condition: &&Expr| condition.free_columns().iter().all(|column| column.source == id);
        let filter =
            Expr::all(conditions.iter().filter(is_local).cloned()).filter(|_| select.has_window())?;
        let wrapped =
            Block { filter: Some(filter), ..Block::from_subquery(select.clone(), id, select.width()) }.into();
        windows::split(&wrapped, self.context).map(|_| wrapped)
    }

    /// Takes the outermost parts out of `select`. `is_shown` says that the order of its rows matters, and `filters` are
    /// conditions that the query around it puts on the rows of each arm.
    fn visit(&mut self, select: &mut Select, is_shown: bool, filters: &[Vec<Expr>]) {
        for at in 0..select.arms.len() {
            let arm = &select.arms[at];
            let is_order_read = reads_order(select, arm, is_shown);
            let own = arm.filter.iter().flat_map(Expr::conjuncts).filter(|test| is_pure(test, self.sources));
            let conditions: Vec<Expr> = own.chain(filters.get(at).into_iter().flatten()).cloned().collect();
            let governed: Vec<SourceId> = inner_sources(arm).into_iter().map(Source::id).collect();
            let (compared, is_joined) =
                (compared_with_kept_value(arm), arm.sources.len() > 1 && !arm.is_total());
            for source in &mut select.arms[at].sources {
                let id = source.id();
                let Some(inner) = source.select_mut() else { continue };
                let conditions = if governed.contains(&id) { &conditions[..] } else { &[] };
                let filters = self.filters_inside(inner, id, conditions);
                let narrowed = self.with_conditions(inner, id, conditions).filter(|_| !is_order_read);
                let is_wanted = compared.contains(&id) && merges_rows(inner);
                let mut table = self.relation(inner, is_wanted, narrowed, is_order_read, &filters);
                if table.is_none() {
                    let (whole, known) = (is_joined.then(|| inner.clone()), self.parts.len());
                    self.visit(inner, is_order_read, &filters);
                    if let Some(whole) = whole.filter(|whole| self.is_rerun_alone(whole, inner, &filters)) {
                        *inner = whole;
                        self.parts.truncate(known);
                        table = self.relation(inner, true, None, is_order_read, &filters);
                    }
                }
                if let Some(table) = table {
                    source.relation = Relation::Kept(table);
                }
            }
        }
        select.exprs_mut().for_each(|expr| self.visit_expr(expr));
    }

    fn visit_expr(&mut self, expr: &mut Expr) {
        if is_time(expr) {
            let kept = self.add(
                Block::selecting([expr.clone()]).into(),
                vec![Type::default()],
                Access::Any,
                Role::Clock,
            );
            *expr = kept.map_or(expr.clone(), |table| Expr::Scalar(self.reading(table).into()));
            return;
        }
        expr.operands_mut().into_iter().for_each(|operand| self.visit_expr(operand));
        let kept = match &*expr {
            Expr::Scalar(select)
                if select.width() == 1 && self.can_keep(select) && !expr.ty().may_be_json =>
            {
                self.add(first_value(select), vec![expr.ty()], Access::Any, Role::Scalar)
            }
            Expr::Exists(select) if self.can_keep(select) => self.add(
                first_row(select, self.next_source),
                vec![Type::default()],
                Access::Any,
                Role::Exists,
            ),
            // As a table's column, an item's `COLLATE` would no longer win over the collation of what is sought.
            Expr::In(_, select)
                if !select.arms.iter().flat_map(|arm| &arm.items).any(|item| item.expr.ty().is_explicit) =>
            {
                // No test can route by such a subquery, but the list of its rows can.
                let is_wanted = select.arms.iter().any(|arm| !compared_with_kept_value(arm).is_empty())
                    && !Expr::Exists(select.clone()).params().is_empty();
                self.relation(select, is_wanted, None, false, &[])
            }
            _ => None,
        };
        let is_shown = matches!(expr, Expr::Scalar(_));
        match (expr.subquery_mut(), kept) {
            (Some(select), Some(table)) => *select = self.reading(table),
            (Some(select), None) => self.visit(select, is_shown, &[]),
            (None, _) => {}
        }
    }

    /// For each arm of the source `id`, those of the conditions that say something of that arm's rows alone.
    fn filters_inside(&self, select: &Select, id: SourceId, conditions: &[Expr]) -> Vec<Vec<Expr>> {
        let is_local = |condition: &&Expr| condition.free_columns().iter().all(|column| column.source == id);
        let of_arm = |arm: &Block| {
            let local = conditions.iter().filter(is_local).filter(|_| arm.values.is_empty());
            let restated = local.filter_map(|condition| inside(condition, id, select, arm, self.sources));
            restated.filter(|test| !test.free_columns().is_empty() && is_pure(test, self.sources)).collect()
        };
        select.arms.iter().map(of_arm).collect()
    }

    /// Whether a subquery has an obstacle in what is `left` of it, and rerunning it alone would be less work. That is not
    /// so if only the query around it takes the parameters, which may narrow it to a few rows.
    fn is_rerun_alone(&self, whole: &Select, left: &Select, filters: &[Vec<Expr>]) -> bool {
        let is_narrowed = !Expr::Exists(whole.clone().into()).params().is_empty()
            || filters.iter().flatten().any(|filter| !filter.params().is_empty());
        obstacles::in_node(left, self.context).is_err() && (is_narrowed || self.context.params == 0)
    }

    fn can_keep(&self, select: &Select) -> bool {
        self.parts.len() < self.room && select.names_table() && select.free_columns().is_empty()
    }

    /// Keeps a subquery in `FROM` or after `IN`, if that changes nothing, and is worth it or `is_wanted` by the query around
    /// it. `narrowed` has all of its rows that matter.
    fn relation(
        &mut self,
        select: &Select,
        is_wanted: bool,
        narrowed: Option<Select>,
        is_order_read: bool,
        filters: &[Vec<Expr>],
    ) -> Option<KeptTable> {
        let is_unseen = select.all_sources().iter().any(|source| self.unseen.contains(&source.id()));
        let has_one_row = matches!(select.arms.as_slice(), [arm] if arm.is_total());
        let is_opaque = select.limit.is_some() || !select.with.is_empty() || has_one_row;
        (is_wanted || is_opaque || is_unseen && merges_rows(select)).then_some(())?;
        let types: Vec<Type> = (0..select.width()).map(|index| select.column_type(index)).collect();
        let is_unchanged =
            (0..select.width()).all(|index| select.arms_agree(index) && !types[index].may_be_json);
        // A query that is rerun leaves its rows in their places, which are not those of a recursion's walk.
        (is_unchanged && self.can_keep(select) && !(is_order_read && follows_recursion(select)))
            .then_some(())?;

        let mut part = select.clone();
        if Recursion::of(select).is_some() {
            part.with[0].select.order.clear();
            return self.add(part, types, Access::Any, Role::Recursion);
        }
        part.arms.iter_mut().zip(filters).for_each(|(arm, filters)| arm.restrict(filters.clone()));
        if is_order_read
            && part.order.is_empty()
            && !part.has_window()
            && let [arm] = part.arms.as_slice()
        {
            // SQLite returns groups in this order.
            part.order = arm
                .group_by
                .iter()
                .map(|term| OrderTerm { expr: term.clone(), descending: false, nulls_first: None })
                .collect();
        }
        self.add(
            narrowed.unwrap_or(part),
            types,
            if is_order_read { Access::InOrder } else { Access::Any },
            Role::Rows,
        )
    }

    /// `SELECT * FROM table`.
    fn reading(&mut self, table: KeptTable) -> Select {
        self.next_source += 1;
        let columns =
            Block::selecting((0..table.columns.len()).map(|index| table.column(self.next_source, index)));
        Block { sources: vec![Source::of(Relation::Kept(table), Alias::Id(self.next_source))], ..columns }
            .into()
    }

    /// Refuses a part that is the whole query again, which would be its own child.
    fn add(&mut self, select: Select, types: Vec<Type>, access: Access, role: Role) -> Option<KeptTable> {
        let (sql, params) = standing_alone(&select);
        let is_planned_alike = self.context.purpose == Purpose::Any && role != Role::Recursion;
        (!is_planned_alike || sql != standing_alone(self.whole).0).then_some(())?;
        let as_column = |ty: Type| Type {
            collation: ty.collation.clone().or(Some("BINARY".into())),
            is_unstable: false,
            ..ty
        };
        let columns: Arc<[Type]> = types.into_iter().map(as_column).collect();
        let is_same = |known: &&Part| {
            let table = &known.tables.now;
            (&known.sql, &known.params, &table.columns, table.access, &known.role)
                == (&sql, &params, &columns, access, &role)
        };
        if let Some(known) = self.parts.iter().find(is_same) {
            return Some(known.tables.now.clone());
        }
        let table = |slot| KeptTable::new(2 * self.parts.len() + slot, columns.clone(), access);
        let tables = KeptTables { now: table(0)?, before: table(1)? };
        self.parts.push(Part { select, sql, params, tables: tables.clone(), role });
        Some(tables.now)
    }
}

/// The sources whose columns a block compares with a subquery that has one value. When that value moves, only the rows of
/// a table can be searched for those that it has passed.
fn compared_with_kept_value(block: &Block) -> Vec<SourceId> {
    let is_kept_value = |node: &Expr| matches!(node, Expr::Scalar(select) if select.names_table() && select.free_columns().is_empty());
    let conditions =
        block.sources.iter().flat_map(|source| &source.on).chain(&block.filter).flat_map(Expr::conjuncts);
    let comparing = conditions.filter(|condition| condition.nodes().any(is_kept_value));
    comparing.flat_map(Expr::free_columns).map(|column| column.source).collect()
}

/// A part's text, and which of the query's parameters it takes. Equal parts of any queries come out as the same text, and
/// so share one live query.
fn standing_alone(part: &Select) -> (Arc<str>, Vec<usize>) {
    let (mut select, params) = (part.clone(), Expr::Exists(part.clone().into()).params());
    select.replace(&mut |node| matches!(node, Expr::Param(_)).then(|| node.renumbered(&params, 1)));
    select.renumber_sources();
    select.name_columns();
    (Writer::default().statement(&select).into(), params.iter().map(|number| number - 1).collect())
}

/// A query whose first value is that of the scalar subquery `select`. Where several rows could be the first, only the
/// very same subquery is sure to pick the one that SQLite does.
fn first_value(select: &Select) -> Select {
    match (select.arms.as_slice(), select.order.first(), &select.limit) {
        ([arm], _, None) if arm.is_total() => select.clone(),
        ([arm], Some(first), limit)
            if arm.term(&first.expr) == arm.items[0].expr
                && limit.as_ref().is_none_or(|limit| *limit == Expr::integer(1)) =>
        {
            Select { limit: Some(Expr::integer(1)), ..select.clone() }
        }
        _ => Block::selecting([Expr::Scalar(select.clone().into())]).into(),
    }
}

/// `SELECT 1 FROM (select) LIMIT 1`.
fn first_row(select: &Select, source: SourceId) -> Select {
    let sources = Block::from_subquery(select.clone(), source + 1, 0).sources;
    Select {
        limit: Some(Expr::integer(1)),
        ..Block { sources, ..Block::selecting([Expr::integer(1)]) }.into()
    }
}
