//! Cuts a statement that SQLite has accepted into clauses, with views and CTEs put in place.

use std::cell::Cell;

use super::expr::{bare, column_name, ends_operand, identifier, split_commas};
use super::syntax::{
    Block, Expr, Item, Join, Node, OrderTerm, Origin, Reason, Select, Source, column_expr, text,
};
use crate::sqlite::{Catalog, TableKind};
use crate::syntax::tokens::{self, Kind, Token};

/// Every later pass recurses as deep as this, so it also bounds their stacks.
const MAX_DEPTH: usize = 40;
/// Views of views can double in size at each level.
const MAX_NODES: usize = 200_000;
pub(super) const UNUSUAL: &str = "it uses syntax that livelite does not analyse";
const TOO_COMPLEX: &str = "it is too long or too deeply nested to analyse";
const JOIN_WORDS: [&str; 7] = ["NATURAL", "LEFT", "RIGHT", "FULL", "OUTER", "INNER", "CROSS"];
const JSON_TABLES: [&str; 4] = ["json_each", "json_tree", "jsonb_each", "jsonb_tree"];
const JSON_COLUMNS: [&str; 8] = ["key", "value", "type", "atom", "id", "parent", "fullkey", "path"];

pub(super) fn is_json_table(name: &str) -> bool {
    JSON_TABLES.iter().any(|known| known.eq_ignore_ascii_case(name))
}

pub(super) fn parse(tokens: &[Token], catalog: &Catalog) -> Result<Select, Reason> {
    let nodes_left = Cell::new(MAX_NODES);
    Parser { catalog, nodes_left: &nodes_left, depth: 0, with: None, expanding: None }.select(&nest(tokens)?)
}

fn nest(tokens: &[Token]) -> Result<Expr, Reason> {
    let (mut outer, mut current) = (Vec::new(), Vec::new());
    for token in tokens.iter().filter(|token| !token.is(";")) {
        if token.is("(") {
            outer.push(std::mem::take(&mut current));
        } else if token.is(")") {
            let inner = std::mem::replace(&mut current, outer.pop().ok_or(UNUSUAL)?);
            current.push(Node::Group(inner));
        } else {
            current.push(Node::Token(token.clone()));
        }
        if outer.len() > MAX_DEPTH {
            return Err(TOO_COMPLEX.into());
        }
    }
    Ok(current)
}

/// A view or a CTE.
struct Definition<'a> {
    name: String,
    columns: Option<Vec<String>>,
    body: &'a [Node],
}

/// A linked list on the stack.
struct Chain<'a, T> {
    item: T,
    rest: Option<&'a Self>,
}

impl<'a, T> Chain<'a, T> {
    fn links(first: Option<&'a Self>) -> impl Iterator<Item = &'a Self> {
        std::iter::successors(first, |link| link.rest)
    }
}

#[derive(Clone, Copy)]
struct Parser<'a> {
    catalog: &'a Catalog,
    nodes_left: &'a Cell<usize>,
    depth: usize,
    /// The `WITH` clauses in force, innermost first.
    with: Option<&'a Chain<'a, Vec<Definition<'a>>>>,
    /// The bodies of the CTEs that are being put in place.
    expanding: Option<&'a Chain<'a, &'a [Node]>>,
}

/// Cuts off the part from the first node where `starts` holds, and returns it without `skip` nodes.
fn cut<'a>(
    nodes: &mut &'a [Node],
    skip: usize,
    starts: impl Fn(&[Node], usize) -> bool,
) -> Option<&'a [Node]> {
    let (before, after) = nodes.split_at((0..nodes.len()).find(|&at| starts(nodes, at))?);
    *nodes = before;
    after.get(skip..)
}

fn cut_at<'a>(nodes: &mut &'a [Node], word: &str, skip: usize) -> Option<&'a [Node]> {
    cut(nodes, skip, |nodes, at| nodes[at].is(word))
}

fn names(list: &[Node]) -> Result<Vec<String>, Reason> {
    split_commas(list).map(|part| part.first().and_then(Node::name).ok_or(UNUSUAL.into())).collect()
}

fn is_select(nodes: &[Node]) -> bool {
    nodes.first().is_some_and(|first| first.is_any(&["SELECT", "WITH", "VALUES"]))
}

impl<'a> Parser<'a> {
    fn deeper(self, nodes: usize) -> Result<Self, Reason> {
        self.nodes_left.set(
            self.nodes_left.get().checked_sub(nodes).filter(|_| self.depth < MAX_DEPTH).ok_or(TOO_COMPLEX)?,
        );
        Ok(Self { depth: self.depth + 1, ..self })
    }

    fn select(self, mut nodes: &[Node]) -> Result<Select, Reason> {
        let mut definitions = Vec::new();
        if nodes.first().is_some_and(|first| first.is("WITH")) {
            let mut clause = &nodes[1 + usize::from(nodes.get(1).is_some_and(|next| next.is("RECURSIVE")))..];
            nodes = cut_at(&mut clause, "SELECT", 0).ok_or(UNUSUAL)?;
            for part in split_commas(clause) {
                let [name, second, .., Node::Group(body)] = part else { return Err(UNUSUAL.into()) };
                let columns = if let Node::Group(list) = second { Some(names(list)?) } else { None };
                definitions.push(Definition { name: name.name().ok_or(UNUSUAL)?, columns, body });
            }
        }
        let with = Chain { item: definitions, rest: self.with };
        Parser { with: Some(&with), ..self.deeper(nodes.len())? }.compound(nodes)
    }

    fn compound(self, mut nodes: &[Node]) -> Result<Select, Reason> {
        let mut select = Select::default();
        if let Some(mut limit) = cut_at(&mut nodes, "LIMIT", 1) {
            let (count, offset) = match cut_at(&mut limit, ",", 1) {
                Some(count) => (count, Some(limit)),
                None => cut_at(&mut limit, "OFFSET", 1).map_or((limit, None), |offset| (limit, Some(offset))),
            };
            (select.limit, select.offset) = (Some(self.expr(count)?), self.optional(offset)?);
        }
        for term in cut_at(&mut nodes, "ORDER", 2).into_iter().flat_map(split_commas) {
            select.order.push(self.order_term(term)?);
        }
        while !nodes.is_empty() {
            let is_next =
                |nodes: &[Node], at: usize| at > 0 && nodes[at].is_any(&["UNION", "EXCEPT", "INTERSECT"]);
            let rest = cut(&mut nodes, 0, is_next).unwrap_or_default();
            let body = cut_at(&mut nodes, "SELECT", 1).ok_or("it has a VALUES list")?;
            select.arms.push(Block { operator: nodes.to_vec(), ..self.block(body)? });
            nodes = rest;
        }
        if select.arms.is_empty() { Err(UNUSUAL.into()) } else { Ok(select) }
    }

    fn order_term(self, term: &[Node]) -> Result<OrderTerm, Reason> {
        let (term, nulls_first) = match term {
            [rest @ .., nulls, place] if nulls.is("NULLS") && place.is_any(&["FIRST", "LAST"]) => {
                (rest, Some(place.is("FIRST")))
            }
            _ => (term, None),
        };
        let (term, descending) = match term {
            [.., before, way] if way.is_any(&["ASC", "DESC"]) && ends_operand(before) => {
                (&term[..term.len() - 1], way.is("DESC"))
            }
            _ => (term, false),
        };
        Ok(OrderTerm { expr: self.expr(term)?, descending, nulls_first: nulls_first.unwrap_or(!descending) })
    }

    fn block(self, mut nodes: &[Node]) -> Result<Block, Reason> {
        let is_window = |nodes: &[Node], at: usize| matches!(&nodes[at..], [window, name, word, ..] if window.is("WINDOW") && name.name().is_some() && word.is("AS"));
        let mut block = Block {
            windows: self.optional(cut(&mut nodes, 1, is_window))?,
            having: self.optional(cut_at(&mut nodes, "HAVING", 1))?,
            ..Block::default()
        };
        for term in cut_at(&mut nodes, "GROUP", 2).into_iter().flat_map(split_commas) {
            block.group_by.push(self.expr(term)?);
        }
        block.filter = self.optional(cut_at(&mut nodes, "WHERE", 1))?;
        if let Some(from) =
            cut(&mut nodes, 1, |nodes, at| nodes[at].is("FROM") && at > 0 && !nodes[at - 1].is("DISTINCT"))
        {
            block.sources = self.sources(from)?;
        }
        if let [first, rest @ ..] = nodes
            && first.is_any(&["DISTINCT", "ALL"])
        {
            (block.distinct, nodes) = (first.is("DISTINCT"), rest);
        }
        for item in split_commas(nodes) {
            match item {
                [star] if star.is("*") => block
                    .items
                    .extend(block.sources.iter().flat_map(|source| star_items(source, &source.using))),
                [table, _, star] if star.is("*") => {
                    let named =
                        |source: &&Source| table.token().is_some_and(|table| table.names(&source.alias));
                    block.items.extend(star_items(block.sources.iter().find(named).ok_or(UNUSUAL)?, &[]));
                }
                _ => block.items.push(self.item(item)?),
            }
        }
        self.deeper(block.items.len())?;
        Ok(block)
    }

    fn item(self, nodes: &[Node]) -> Result<Item, Reason> {
        let count = |word| nodes.iter().filter(|node| node.is(word)).count();
        let is_postfix = |last: &Node| {
            last.is_any(&["ISNULL", "NOTNULL", "NULL"]) || last.is("END") && count("END") <= count("CASE")
        };
        let (expr, alias) = match nodes {
            [expr @ .., word, alias] if word.is("AS") => (expr, alias.name()),
            [.., before, alias] if ends_operand(before) && alias.name().is_some() && !is_postfix(alias) => {
                (&nodes[..nodes.len() - 1], alias.name())
            }
            _ => (nodes, None),
        };
        Ok(Item { expr: self.expr(expr)?, alias })
    }

    fn sources(self, mut nodes: &[Node]) -> Result<Vec<Source>, Reason> {
        let mut sources: Vec<Source> = Vec::new();
        let mut words: &[Node] = &[];
        loop {
            let rest = cut(&mut nodes, 0, |nodes, at| nodes[at].is_any(&[",", "JOIN"]));
            let mut end = nodes.len();
            while rest.is_some_and(|rest| rest[0].is("JOIN"))
                && end > 1
                && nodes[end - 1].is_any(&JOIN_WORDS)
                && ends_operand(&nodes[end - 2])
            {
                end -= 1;
            }
            let has = |word| words.iter().any(|node| node.is(word));
            if has("RIGHT") || has("FULL") {
                return Err("it has a RIGHT or FULL JOIN; a LEFT JOIN can be patched".into());
            }
            let mut source = self.source(&nodes[..end], sources.len())?;
            source.join = if has("LEFT") {
                Join::Left
            } else if has("CROSS") {
                Join::Cross
            } else {
                Join::Inner
            };
            if has("NATURAL") {
                let lists = |other: &Source, name: &String| {
                    other.columns.iter().any(|own| own.eq_ignore_ascii_case(name))
                };
                source.using = source
                    .columns
                    .iter()
                    .filter(|name| sources.iter().any(|other| lists(other, name)))
                    .cloned()
                    .collect();
            }
            if sources.iter().any(|other| other.alias.eq_ignore_ascii_case(&source.alias)) {
                return Err("two of its tables have the same name; give one an alias".into());
            }
            sources.push(source);
            let Some(rest) = rest else { return Ok(sources) };
            (words, nodes) = (&nodes[end..], &rest[1..]);
        }
    }

    fn source(self, mut nodes: &[Node], index: usize) -> Result<Source, Reason> {
        let on = self.optional(cut_at(&mut nodes, "ON", 1))?;
        let using = if let Some([Node::Group(list)]) = cut_at(&mut nodes, "USING", 1) {
            names(list)?
        } else {
            Vec::new()
        };
        let index_clause = cut(&mut nodes, 0, |nodes, at| at > 0 && nodes[at].is_any(&["INDEXED", "NOT"]))
            .unwrap_or_default();
        let qualified = nodes.get(1).is_some_and(|dot| dot.is("."));
        let nodes = if qualified { &nodes[2..] } else { nodes };
        let (name, (origin, columns), rest) = match nodes {
            [Node::Group(body), rest @ ..] if is_select(body) => {
                (format!("_livelite_{}_{index}", self.depth), self.derived(body, None)?, rest)
            }
            [Node::Group(_), ..] => return Err("it has a join in parentheses; write it without them".into()),
            [name, Node::Group(_), rest @ ..] => {
                let name = name
                    .name()
                    .filter(|name| is_json_table(name))
                    .ok_or("it reads a table-valued function")?;
                (name, (Origin::Function(self.expr(&nodes[..2])?), JSON_COLUMNS.map(Into::into).into()), rest)
            }
            [name, rest @ ..] => {
                let name = name.name().ok_or(UNUSUAL)?;
                (name.clone(), self.named(&name, qualified)?, rest)
            }
            [] => return Err(UNUSUAL.into()),
        };
        let alias = match rest {
            [] => name,
            [alias] => alias.name().ok_or(UNUSUAL)?,
            [word, alias] if word.is("AS") => alias.name().ok_or(UNUSUAL)?,
            _ => return Err(UNUSUAL.into()),
        };
        Ok(Source {
            origin,
            alias,
            columns,
            index_clause: index_clause.to_vec(),
            join: Join::Inner,
            on,
            using,
        })
    }

    fn named(self, name: &str, qualified: bool) -> Result<(Origin, Vec<String>), Reason> {
        for with in Chain::links(self.with).filter(|_| !qualified) {
            if let Some(definition) =
                with.item.iter().find(|definition| definition.name.eq_ignore_ascii_case(name))
            {
                if Chain::links(self.expanding).any(|link| std::ptr::eq(link.item, definition.body)) {
                    return Err("it has a recursive CTE".into());
                }
                let expanding = Chain { item: definition.body, rest: self.expanding };
                let parser = Parser { with: Some(with), expanding: Some(&expanding), ..self };
                return parser.derived(definition.body, definition.columns.clone());
            }
        }
        if let Some(sql) = self.catalog.view(name) {
            let nodes = nest(&tokens::tokenize(sql).ok_or(UNUSUAL)?)?;
            let mut head = nodes.as_slice();
            let body = cut_at(&mut head, "AS", 1).ok_or(UNUSUAL)?;
            let columns = if let Some(Node::Group(list)) = head.last() { Some(names(list)?) } else { None };
            return Parser { with: None, ..self }.derived(body, columns);
        }
        let table = self.catalog.table(name).filter(|table| table.kind == TableKind::Ordinary);
        let table = table.ok_or_else(|| format!("{name} is not an ordinary table"))?;
        let columns = table.columns.iter().filter(|column| !column.hidden).map(|column| column.name.clone());
        Ok((Origin::Table(table.clone()), columns.collect()))
    }

    fn derived(self, body: &[Node], listed: Option<Vec<String>>) -> Result<(Origin, Vec<String>), Reason> {
        let select = Box::new(self.select(body)?);
        let mut renamed = listed.is_some();
        let mut columns = listed.unwrap_or_default();
        for item in select.arms[0].items.iter().skip(columns.len()) {
            let plain = item.alias.clone().or_else(|| Some(column_name(bare(&item.expr))?.1));
            renamed |= plain.is_none();
            columns.push(plain.unwrap_or_else(|| text(&item.expr)));
        }
        let mut taken = ahash::HashMap::<String, usize>::default();
        for name in &mut columns {
            let repeats =
                taken.entry(name.to_ascii_lowercase()).and_modify(|repeats| *repeats += 1).or_default();
            if *repeats > 0 {
                (*name, renamed) = (format!("{name}:{repeats}"), true);
            }
        }
        Ok((Origin::Select { select, renamed }, columns))
    }

    fn optional(self, nodes: Option<&[Node]>) -> Result<Option<Expr>, Reason> {
        nodes.map(|nodes| self.expr(nodes)).transpose()
    }

    fn expr(self, nodes: &[Node]) -> Result<Expr, Reason> {
        let parser = self.deeper(nodes.len())?;
        let is_table = |node: &Node| {
            identifier(node).is_some() || node.token().is_some_and(|token| token.kind == Kind::Text)
        };
        if nodes.windows(2).any(|pair| pair[0].is("IN") && is_table(&pair[1])) {
            return Err("it has `IN table`; write `IN (SELECT … FROM table)`".into());
        }
        let convert = |node: &Node| match node {
            Node::Group(inner) if is_select(inner) => Ok(Node::Select(Box::new(parser.select(inner)?))),
            Node::Group(inner) => parser.expr(inner).map(Node::Group),
            _ => Ok(node.clone()),
        };
        nodes.iter().map(convert).collect()
    }
}

fn star_items<'a>(source: &'a Source, omitted: &'a [String]) -> impl Iterator<Item = Item> + 'a {
    let columns = source
        .columns
        .iter()
        .filter(|name| !omitted.iter().any(|omitted| omitted.eq_ignore_ascii_case(name)));
    columns.map(|name| Item { expr: column_expr(&source.alias, name), alias: Some(name.clone()) })
}
