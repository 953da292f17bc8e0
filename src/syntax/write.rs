//! A tree as SQL again. Every operation is put in parentheses and every name in quotes, so the text
//! can mean only what the tree says, whatever SQLite's precedence and keywords are.

use super::quoting::quote;
use super::tokens::{Kind, Token};
use super::{
    Alias, Block, Call, Column, Comparison, Compound, Cte, Expr, IndexAdvice, Item, Join, Operator,
    OrderTerm, Relation, Select, Source, SourceId, Window,
};
use crate::value::Affinity;

#[derive(Default)]
pub(crate) struct Writer {
    sql: String,
    by_key: bool,
    /// The sources that are kept tables.
    kept: Vec<SourceId>,
    /// The subqueries that read any. SQLite may merge those into the query around them.
    over_kept: Vec<SourceId>,
}

impl Writer {
    /// For a statement that fetches by key: it drops the user's advice on indexes and join order,
    /// and hides parameters from the planner, which would otherwise prepare it anew for each value.
    pub(crate) fn by_key() -> Self {
        Self { by_key: true, ..Self::default() }
    }

    pub(crate) fn statement(mut self, select: &Select) -> String {
        self.select(select);
        self.sql
    }

    fn push(&mut self, sql: &str) -> &mut Self {
        self.sql.push_str(sql);
        self
    }

    fn name(&mut self, name: &str) -> &mut Self {
        self.push(&quote(name))
    }

    /// Nothing for no items. Otherwise `lead`, and the items with `separator` between them.
    fn list<T>(
        &mut self,
        lead: &str,
        separator: &str,
        items: &[T],
        write: impl for<'w> Fn(&'w mut Self, &T) -> &'w mut Self,
    ) -> &mut Self {
        for (index, item) in items.iter().enumerate() {
            write(self.push(if index == 0 { lead } else { separator }), item);
        }
        self
    }

    fn exprs(&mut self, lead: &str, exprs: &[Expr]) -> &mut Self {
        self.list(lead, ", ", exprs, Self::expr)
    }

    fn names(&mut self, lead: &str, names: &[String]) -> &mut Self {
        self.list(lead, ", ", names, |writer, name| writer.name(name));
        self.push(if names.is_empty() { "" } else { ")" })
    }

    fn clause(&mut self, lead: &str, expr: &Option<Expr>) -> &mut Self {
        self.exprs(lead, expr.as_slice())
    }

    fn select(&mut self, select: &Select) -> &mut Self {
        self.list("WITH ", ", ", &select.with, Self::cte);
        let [before, after] = select
            .void_arms
            .each_ref()
            .map(|arms| arms.iter().map(|arm| void(arm, select)).collect::<Vec<_>>());
        for (index, block) in before.iter().chain(&select.arms).chain(&after).enumerate() {
            self.push(match block.compound {
                _ if index == 0 => "",
                Compound::UnionAll => " UNION ALL ",
                Compound::Union => " UNION ",
                Compound::Intersect => " INTERSECT ",
                Compound::Except => " EXCEPT ",
            });
            self.block(block);
        }
        self.order(&select.order).clause(" LIMIT ", &select.limit).clause(" OFFSET ", &select.offset)
    }

    fn subquery(&mut self, select: &Select) -> &mut Self {
        self.push("(").select(select).push(")")
    }

    fn cte(&mut self, cte: &Cte) -> &mut Self {
        self.name(&cte.name).names("(", &cte.columns).push(match cte.materialized {
            Some(true) => " AS MATERIALIZED ",
            Some(false) => " AS NOT MATERIALIZED ",
            None => " AS ",
        });
        self.subquery(&cte.select).push(" ")
    }

    fn block(&mut self, block: &Block) -> &mut Self {
        self.kept.extend(block.sources.iter().filter(|source| source.kept().is_some()).map(Source::id));
        let reads_kept = |select: &Select| select.all_sources().iter().any(|source| source.kept().is_some());
        self.over_kept.extend(
            block.sources.iter().filter(|source| source.select().is_some_and(reads_kept)).map(Source::id),
        );
        self.list("VALUES ", ", ", &block.values, |writer, row| writer.exprs("(", row).push(")"));
        let lead = if block.distinct { "SELECT DISTINCT " } else { "SELECT " };
        self.list(lead, ", ", &block.items, |writer, item| match &item.alias {
            Some(alias) => writer.expr(&item.expr).push(" AS ").name(alias),
            None => writer.expr(&item.expr),
        });
        self.sources(" FROM ", &block.sources).clause(" WHERE ", &block.filter);
        self.exprs(" GROUP BY ", &block.group_by).clause(" HAVING ", &block.having);
        self.list(" WINDOW ", ", ", &block.windows, |writer, (name, window)| {
            writer.name(name).push(" AS ").window(window)
        })
    }

    fn sources(&mut self, lead: &str, sources: &[Source]) -> &mut Self {
        for (index, source) in sources.iter().enumerate() {
            self.push(if source.natural { " NATURAL" } else { "" });
            self.push(match source.join {
                _ if index == 0 => lead,
                Join::Cross if !self.by_key => " CROSS JOIN ",
                Join::Inner | Join::Cross => " JOIN ",
                Join::Left => " LEFT JOIN ",
                Join::Right => " RIGHT JOIN ",
                Join::Full => " FULL JOIN ",
            });
            self.source(source);
        }
        self
    }

    fn source(&mut self, source: &Source) -> &mut Self {
        match &source.relation {
            Relation::Named { schema, name, arguments } => {
                if let Some(schema) = &schema {
                    self.name(schema).push(".");
                }
                self.name(name);
                if let Some(arguments) = &arguments {
                    self.push("(").exprs("", arguments).push(")");
                }
            }
            Relation::Select(select) => _ = self.subquery(select),
            Relation::Kept(table) => _ = self.push(&table.name),
            Relation::Joined(sources) => _ = self.sources("(", sources).push(")"),
        }
        match &source.alias {
            Alias::None => {}
            Alias::Name(name) => _ = self.push(" AS ").name(name),
            Alias::Id(id) => _ = self.push(&format!(" AS t{id}")),
        }
        match &source.index {
            IndexAdvice::IndexedBy(name) if !self.by_key => _ = self.push(" INDEXED BY ").name(name),
            IndexAdvice::NotIndexed if !self.by_key => _ = self.push(" NOT INDEXED"),
            _ => {}
        }
        self.clause(" ON ", &source.on).names(" USING (", &source.using)
    }

    fn order(&mut self, terms: &[OrderTerm]) -> &mut Self {
        self.list(" ORDER BY ", ", ", terms, |writer, term| {
            writer.expr(&term.expr).push(if term.descending { " DESC" } else { "" });
            writer
                .push(term.nulls_first.map_or("", |first| if first { " NULLS FIRST" } else { " NULLS LAST" }))
        })
    }

    fn expr(&mut self, expr: &Expr) -> &mut Self {
        match expr {
            Expr::Literal(token) => self.push(&token.text),
            Expr::Param(number) if self.by_key => self.push(&format!("(+?{number})")),
            Expr::Param(number) => self.push(&format!("?{number}")),
            Expr::Name(parts) => match parts.as_slice() {
                // These stand for a value when no column has that name.
                [alone] if alone.kind == Kind::Quoted || alone.is_any(&["TRUE", "FALSE"]) => {
                    self.push(&alone.text)
                }
                _ => self.list("", ".", parts, |writer, part: &Token| {
                    writer.name(&part.name().unwrap_or_default())
                }),
            },
            Expr::Star(Some(table)) => self.name(table).push(".*"),
            Expr::Star(None) => self.push("*"),
            // A table's column cannot be declared to have no affinity.
            Expr::Column(column) if column.ty.affinity.is_none() && self.kept.contains(&column.source) => {
                self.push("(+").column(column).push(")")
            }
            Expr::Column(column) => self.column(column),
            Expr::Output(index) => self.push(&(index + 1).to_string()),
            Expr::Apply(operator, operands) => self.push("(").apply(operator, operands).push(")"),
            Expr::Call(call) => self.call(call),
            Expr::Scalar(select) => self.subquery(select),
            Expr::Exists(select) => self.push("(EXISTS ").subquery(select).push(")"),
            Expr::In(sought, select) => {
                let lead = if self.can_seek(sought, select) { "((" } else { "(+(" };
                self.push(lead).expr(sought).push(" IN ").subquery(select).push("))")
            }
        }
    }

    /// Whether SQLite may look up each of a subquery's values in turn. In a virtual table, it then tests the rows that it
    /// finds as if that value had no affinity and no collation.
    fn can_seek(&self, sought: &Expr, select: &Select) -> bool {
        let is_alike = |item: &&Expr| item.ty().affinity == sought.ty().affinity && !item.ty().is_explicit;
        !sought
            .nodes()
            .filter_map(Expr::as_column)
            .any(|column| self.kept.contains(&column.source) || self.over_kept.contains(&column.source))
            || select.width() == 1 && select.definitions(0).iter().all(is_alike)
    }

    fn column(&mut self, column: &Column) -> &mut Self {
        self.push(&format!("t{}.", column.source)).name(&column.name)
    }

    /// Only beside text does a column with no affinity differ from an untyped one, which can be looked up by value.
    fn compared(&mut self, operand: &Expr, other: &Expr) -> &mut Self {
        match operand {
            Expr::Column(column) if other.ty().affinity != Some(Affinity::Text) => self.column(column),
            _ => self.expr(operand),
        }
    }

    fn apply(&mut self, operator: &Operator, operands: &[Expr]) -> &mut Self {
        let (first, rest) = (&operands[0], &operands[1..]);
        match operator {
            Operator::And => self.list("", " AND ", operands, Self::expr),
            Operator::Or => self.list("", " OR ", operands, Self::expr),
            Operator::Not => match first {
                // SQLite's parser makes a constant of this, and of no other spelling.
                Expr::Apply(Operator::InList, list) if list.len() == 1 => {
                    self.expr(&list[0]).push(" NOT IN ()")
                }
                _ => self.push("NOT ").expr(first),
            },
            Operator::Prefix(sign) => self.push(sign).expr(first),
            Operator::Compare(comparison) => {
                self.compared(first, &rest[0]).push(spelling(*comparison)).compared(&rest[0], first)
            }
            Operator::Truth(test) => self.expr(first).push(" ").push(test),
            Operator::Infix(sign) => self.expr(first).exprs(&format!(" {sign} "), rest),
            Operator::Like(word) => self.expr(first).list(&format!(" {word} "), " ESCAPE ", rest, Self::expr),
            Operator::Between => self.expr(first).list(" BETWEEN ", " AND ", rest, Self::expr),
            Operator::InList => self.expr(first).push(" IN (").exprs("", rest).push(")"),
            Operator::Case { has_base, has_else } => {
                let (base, rest) = operands.split_at(usize::from(*has_base));
                let (pairs, otherwise) = rest.split_at(rest.len() - usize::from(*has_else));
                self.push("CASE").exprs(" ", base);
                pairs.chunks(2).for_each(|pair| _ = self.list(" WHEN ", " THEN ", pair, Self::expr));
                self.exprs(" ELSE ", otherwise).push(" END")
            }
            Operator::Cast(kind) => self.push("CAST(").expr(first).push(" AS ").push(kind).push(")"),
            Operator::Collate(name) => self.expr(first).push(" COLLATE ").name(name),
            Operator::Row => self.exprs("", operands),
        }
    }

    fn call(&mut self, call: &Call) -> &mut Self {
        self.name(&call.name).push(if call.distinct { "(DISTINCT " } else { "(" });
        self.exprs("", &call.arguments).order(&call.order).push(")");
        if let Some(filter) = &call.filter {
            self.push(" FILTER (WHERE ").expr(filter).push(")");
        }
        match &call.over {
            Some(Window { base: Some(name), is_reference: true, .. }) => self.push(" OVER ").name(name),
            Some(window) => self.push(" OVER ").window(window),
            None => self,
        }
    }

    fn window(&mut self, window: &Window) -> &mut Self {
        self.push("(").list("", "", window.base.as_slice(), |writer, name| writer.name(name));
        self.exprs(" PARTITION BY ", &window.partition).order(&window.order);
        if let Some(frame) = &window.frame {
            let lead = if frame.bounds.len() > 1 { " BETWEEN" } else { "" };
            self.push(" ").push(frame.unit).list(lead, " AND", &frame.bounds, |writer, (offset, words)| {
                writer.clause(" ", offset).push(" ").push(words)
            });
            if let Some(words) = &frame.exclude {
                self.push(" EXCLUDE ").push(words);
            }
        }
        self.push(")")
    }
}

/// An arm that returns no rows, and has as many columns as `select`.
fn void(arm: &Block, select: &Select) -> Block {
    let exprs = arm.items.iter().map(|item| item.expr.clone()).chain(std::iter::repeat(Expr::null()));
    let item = |(expr, live): (Expr, &Item)| Item { expr, ..live.clone() };
    let (items, never) = (exprs.zip(&select.arms[0].items).map(item).collect(), Expr::integer(0));
    Block { items, having: arm.is_aggregate().then(|| never.clone()), filter: Some(never), ..arm.clone() }
}

fn spelling(comparison: Comparison) -> &'static str {
    match comparison {
        Comparison::Equal => " = ",
        Comparison::NotEqual => " <> ",
        Comparison::Is => " IS ",
        Comparison::IsNot => " IS NOT ",
        Comparison::Less => " < ",
        Comparison::AtMost => " <= ",
        Comparison::Greater => " > ",
        Comparison::AtLeast => " >= ",
    }
}
