//! Clauses.

use super::{Parsed, Parser};
use crate::syntax::{
    Alias, Block, Compound, Cte, Expr, IndexAdvice, Item, Join, OrderTerm, Relation, Select, Source,
};

const COMPOUNDS: [(&str, Compound); 4] = [
    ("UNION ALL", Compound::UnionAll),
    ("UNION", Compound::Union),
    ("INTERSECT", Compound::Intersect),
    ("EXCEPT", Compound::Except),
];

impl Parser<'_> {
    pub(super) fn at_subquery(&self) -> bool {
        self.at("( SELECT") || self.at("( WITH") || self.at("( VALUES")
    }

    pub(super) fn subquery(&mut self) -> Parsed<Box<Select>> {
        self.in_parentheses(|parser| parser.descend(|parser| parser.select().map(Box::new)))
    }

    pub(super) fn select(&mut self) -> Parsed<Select> {
        let mut select = Select::default();
        // To SQLite, a CTE is recursive if it names itself, with or without the keyword.
        if self.eat("WITH RECURSIVE") || self.eat("WITH") {
            select.with = self.list(Self::cte)?;
        }
        select.arms.push(self.block()?);
        while let Some(&(_, compound)) = COMPOUNDS.iter().find(|(words, _)| self.eat(words)) {
            select.arms.push(Block { compound, ..self.block()? });
        }
        select.order = self.order_by()?;
        select.limit = self.after("LIMIT", Self::expr)?;
        select.offset = match self.after(",", Self::expr)? {
            Some(count) => select.limit.replace(count),
            None => self.after("OFFSET", Self::expr)?,
        };
        Ok(select)
    }

    fn cte(&mut self) -> Parsed<Cte> {
        let (name, columns) = (self.name()?, self.column_names()?);
        self.expect("AS")?;
        let materialized =
            self.eat_one_of(&["MATERIALIZED", "NOT MATERIALIZED"]).map(|words| words == "MATERIALIZED");
        Ok(Cte { name, columns, materialized, select: *self.subquery()? })
    }

    fn block(&mut self) -> Parsed<Block> {
        let mut block = Block::default();
        if self.eat("VALUES") {
            block.values = self.list(|parser| parser.in_parentheses(|parser| parser.list(Self::expr)))?;
            return Ok(block);
        }
        self.expect("SELECT")?;
        block.distinct = self.eat_one_of(&["DISTINCT", "ALL"]) == Some("DISTINCT");
        block.items = self.list(Self::item)?;
        block.sources = self.after("FROM", Self::sources)?.unwrap_or_default();
        block.filter = self.after("WHERE", Self::expr)?;
        block.group_by = self.list_after("GROUP BY", Self::expr)?;
        block.having = self.after("HAVING", Self::expr)?;
        block.windows = self.list_after("WINDOW", |parser| {
            let name = parser.name()?;
            parser.expect("AS")?;
            Ok((name, parser.window()?))
        })?;
        Ok(block)
    }

    fn item(&mut self) -> Parsed<Item> {
        if self.eat("*") {
            return Ok(Item::of(Expr::Star(None)));
        } else if self.is_ahead(1, ".") && self.is_ahead(2, "*") {
            let table = self.name()?;
            return self.expect(". *").map(|()| Item::of(Expr::Star(Some(table))));
        }
        let first = self.next;
        let expr = self.expr()?;
        Ok(Item { expr, text: self.text_since(first).into(), alias: self.alias()? })
    }

    pub(super) fn order_by(&mut self) -> Parsed<Vec<OrderTerm>> {
        self.list_after("ORDER BY", |parser| {
            let expr = parser.expr()?;
            let descending = parser.eat_one_of(&["ASC", "DESC"]) == Some("DESC");
            let nulls = parser.eat_one_of(&["NULLS FIRST", "NULLS LAST"]);
            Ok(OrderTerm { expr, descending, nulls_first: nulls.map(|words| words == "NULLS FIRST") })
        })
    }

    fn sources(&mut self) -> Parsed<Vec<Source>> {
        let mut sources = match self.source()? {
            // Joins run from the left, so parentheses at the start change nothing.
            Source { relation: Relation::Joined(inner), alias: Alias::None, .. } => inner,
            first => vec![first],
        };
        while let Some((join, natural)) = self.join()? {
            sources.push(Source { join, natural, ..self.source()? });
        }
        Ok(sources)
    }

    /// The kind of the next join, if there is one, and whether it is `NATURAL`.
    fn join(&mut self) -> Parsed<Option<(Join, bool)>> {
        if self.eat(",") {
            return Ok(Some((Join::Inner, false)));
        } else if !self.at("JOIN") && !self.at_join_word() {
            return Ok(None);
        }
        let mut words = Vec::new();
        while self.at_join_word() {
            words.push(self.take()?);
        }
        self.expect("JOIN")?;
        let has = |word| words.iter().any(|token| token.is(word));
        let join = match (has("LEFT") || has("FULL"), has("RIGHT") || has("FULL")) {
            (true, true) => Join::Full,
            (true, false) => Join::Left,
            (false, true) => Join::Right,
            (false, false) if has("CROSS") => Join::Cross,
            (false, false) => Join::Inner,
        };
        Ok(Some((join, has("NATURAL"))))
    }

    fn source(&mut self) -> Parsed<Source> {
        let relation = if self.at_subquery() {
            Relation::Select(self.subquery()?)
        } else if self.at("(") {
            Relation::Joined(self.in_parentheses(|parser| parser.descend(Self::sources))?)
        } else {
            self.named_relation()?
        };
        let mut source = Source::of(relation, self.alias()?.map_or(Alias::None, Alias::Name));
        if let Some(index) = self.after("INDEXED BY", Self::name)? {
            source.index = IndexAdvice::IndexedBy(index);
        } else if self.eat("NOT INDEXED") {
            source.index = IndexAdvice::NotIndexed;
        }
        source.on = self.after("ON", Self::expr)?;
        source.using = self.after("USING", Self::column_names)?.unwrap_or_default();
        Ok(source)
    }

    pub(super) fn named_relation(&mut self) -> Parsed<Relation> {
        let first = self.name()?;
        let (schema, name) = match self.after(".", Self::name)? {
            Some(name) => (Some(first), name),
            None => (None, first),
        };
        let arguments = self.at("(").then(|| self.expr_list()).transpose()?;
        Ok(Relation::Named { schema, name, arguments })
    }
}
