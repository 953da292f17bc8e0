//! The few things that can be told of an expression without parsing it.

use super::syntax::{Block, Expr, Node, Reason};
use crate::sqlite::Catalog;
use crate::syntax::tokens::Kind;

/// Words that are a value by themselves, and never a column.
const VALUE_WORDS: [&str; 4] = ["NULL", "CURRENT_TIME", "CURRENT_DATE", "CURRENT_TIMESTAMP"];
/// Words after which an expression must go on.
const OPERATOR_WORDS: [&str; 21] = [
    "AND", "OR", "NOT", "IS", "IN", "LIKE", "GLOB", "REGEXP", "MATCH", "BETWEEN", "ESCAPE", "CASE", "WHEN",
    "THEN", "ELSE", "COLLATE", "DISTINCT", "FROM", "OVER", "EXISTS", "AS",
];

/// Without the parentheses around the whole of it.
pub(super) fn unwrapped(mut expr: &[Node]) -> &[Node] {
    while let [Node::Group(inner)] = expr {
        expr = inner;
    }
    expr
}

/// Without enclosing parentheses or a trailing `COLLATE`.
pub(super) fn bare(expr: &[Node]) -> &[Node] {
    match unwrapped(expr) {
        [rest @ .., collate, _] if collate.is("COLLATE") => bare(rest),
        expr => expr,
    }
}

pub(super) fn identifier(node: &Node) -> Option<String> {
    let token = node.token()?;
    (token.kind == Kind::Quoted || token.kind == Kind::Word && !token.is_any(&VALUE_WORDS))
        .then(|| token.name())?
}

/// `column` or `table.column`, if that is all there is.
pub(super) fn column_name(expr: &[Node]) -> Option<(Option<String>, String)> {
    match unwrapped(expr) {
        [column] => Some((None, identifier(column)?)),
        [table, dot, column] if dot.is(".") => Some((Some(table.name()?), column.name()?)),
        [_, first, table, second, column] if first.is(".") && second.is(".") => {
            Some((Some(table.name()?), column.name()?))
        }
        _ => None,
    }
}

/// Whether an expression can end with this node.
pub(super) fn ends_operand(node: &Node) -> bool {
    node.token().is_none_or(|token| token.kind != Kind::Symbol && !token.is_any(&OPERATOR_WORDS))
}

pub(super) fn split_commas(nodes: &[Node]) -> impl Iterator<Item = &[Node]> {
    nodes.split(|node| node.is(","))
}

/// The operands of the outermost `OR`s, or else of the outermost `AND`s, and whether it was `AND`.
fn operands(expr: &[Node]) -> (Vec<&[Node]>, bool) {
    let count = |word| expr.iter().filter(|node| node.is(word)).count();
    // END can also be a column's name, and then there is no telling where a CASE ends.
    if count("CASE") > 0 && count("CASE") != count("END") {
        return (vec![expr], true);
    }
    let (mut ands, mut ors, mut cases, mut betweens) = (Vec::new(), Vec::new(), 0u32, 0u32);
    for (at, node) in expr.iter().enumerate() {
        if node.is("CASE") {
            cases += 1;
        } else if cases > 0 {
            cases -= u32::from(node.is("END"));
        } else if node.is("BETWEEN") {
            betweens += 1;
        } else if betweens > 0 {
            betweens -= u32::from(node.is("AND"));
        } else if node.is("AND") {
            ands.push(at);
        } else if node.is("OR") {
            ors.push(at);
        }
    }
    let cuts = if ors.is_empty() { &ands } else { &ors };
    let starts = [0].into_iter().chain(cuts.iter().map(|cut| cut + 1));
    (
        starts.zip(cuts.iter().copied().chain([expr.len()])).map(|(start, end)| &expr[start..end]).collect(),
        ors.is_empty(),
    )
}

/// The conditions that `expr` joins with `AND` and `OR`, each with whether it must hold for `expr` to.
pub(super) fn conditions(expr: &[Node]) -> Vec<(&[Node], bool)> {
    match operands(unwrapped(expr)) {
        (whole, _) if whole.len() == 1 => vec![(whole[0], true)],
        (parts, all) => {
            parts.into_iter().flat_map(conditions).map(|(part, needed)| (part, needed && all)).collect()
        }
    }
}

/// Whether `test` holds for some tail of `expr`, or of a parenthesis in it. Subqueries are not entered.
pub(super) fn any_tail(expr: &[Node], test: &mut impl FnMut(&[Node]) -> bool) -> bool {
    (0..expr.len())
        .any(|at| test(&expr[at..]) || matches!(&expr[at], Node::Group(inner) if any_tail(inner, test)))
}

pub(super) fn has_subquery(expr: &[Node]) -> bool {
    any_tail(expr, &mut |tail| matches!(tail[0], Node::Select(_)))
}

pub(super) fn has_window(expr: &[Node]) -> bool {
    any_tail(expr, &mut |tail| matches!(tail, [Node::Group(_), over, _, ..] if over.is("OVER")))
}

/// A call of an aggregate function.
pub(super) struct Call<'a> {
    pub(super) name: String,
    pub(super) arguments: &'a [Node],
    /// The condition of its `FILTER`.
    pub(super) filter: Option<&'a [Node]>,
    pub(super) built_in: bool,
    /// How many nodes it takes up.
    pub(super) len: usize,
}

/// The aggregate call that `nodes` starts with, if any.
pub(super) fn aggregate_call<'a>(nodes: &'a [Node], catalog: &Catalog) -> Option<Call<'a>> {
    let [name, Node::Group(arguments), rest @ ..] = nodes else { return None };
    let name = identifier(name)?.to_ascii_lowercase();
    let listed = arguments.split(|node| node.is("ORDER")).next().unwrap_or_default();
    let count = if listed.iter().all(|node| node.is("*")) { 0 } else { split_commas(listed).count() };
    let function = catalog.function(&name, count).filter(|function| function.aggregate)?;
    let (filter, rest) = match rest {
        [word, Node::Group(clause), rest @ ..] if word.is("FILTER") => (clause.get(1..), rest),
        _ => (None, rest),
    };
    let len = nodes.len() - rest.len();
    (!rest.first().is_some_and(|next| next.is("OVER"))).then_some(Call {
        name,
        arguments,
        filter,
        built_in: function.built_in,
        len,
    })
}

pub(super) fn has_aggregate(expr: &[Node], catalog: &Catalog) -> bool {
    any_tail(expr, &mut |tail| aggregate_call(tail, catalog).is_some())
}

/// Replaces the names of `block`'s result columns by their expressions, so that `expr` means the
/// same in a select list, where SQLite knows no such names.
pub(super) fn without_aliases(expr: &[Node], block: &Block) -> Result<Expr, Reason> {
    let aliased = |name: &str| {
        block.aliased(name).filter(|_| !block.sources.iter().any(|source| source.has_column(name)))
    };
    let mut expanded = Vec::with_capacity(expr.len());
    for (at, node) in expr.iter().enumerate() {
        let stands_alone = (at == 0 || !expr[at - 1].is_any(&[".", "COLLATE", "AS"]))
            && expr.get(at + 1).is_none_or(|next| next.token().is_some() && !next.is("."));
        expanded.push(match node {
            Node::Group(inner) => Node::Group(without_aliases(inner, block)?),
            Node::Select(_) => {
                let tokens = crate::syntax::tokens::tokenize(&super::syntax::text(&expr[at..=at])).unwrap_or_default();
                // Writing a source out gives it `main.` before its name and `AS` before its alias.
                let mut loose = tokens.windows(3).filter(|run| !run[0].is_any(&[".", "AS"]) && !run[2].is_any(&[".", "("]));
                if loose.any(|run| run[1].kind != Kind::Text && run[1].name().is_some_and(|name| aliased(&name).is_some())) {
                    return Err("a subquery may refer to a result column by its alias; repeat the expression there".into());
                }
                node.clone()
            }
            Node::Token(_) => match identifier(node).filter(|_| stands_alone).and_then(|name| aliased(&name)) {
                Some(item) if any_tail(&item.expr, &mut |tail| tail[0].is("COLLATE")) => {
                    return Err("an expression uses the alias of a column that has COLLATE; repeat the expression".into());
                }
                Some(item) => Node::Group(item.expr.clone()),
                None => node.clone(),
            },
        });
    }
    Ok(expanded)
}

/// What a term of `ORDER BY` or `GROUP BY` stands for. Only in the first does an alias win over a column.
pub(super) fn resolve_term(term: &[Node], block: &Block, aliases_first: bool) -> Result<Expr, Reason> {
    let core = bare(term);
    let item = match core {
        [Node::Token(number)] if number.text.bytes().all(|byte| byte.is_ascii_digit()) => {
            number.text.parse::<usize>().ok().and_then(|position| block.items.get(position.checked_sub(1)?))
        }
        [name] => identifier(name).and_then(|name| {
            block
                .aliased(&name)
                .filter(|_| aliases_first || !block.sources.iter().any(|source| source.has_column(&name)))
        }),
        _ => None,
    };
    let Some(item) = item else {
        let varies = |node: &Node| {
            !matches!(node, Node::Group(_))
                && node.token().is_none_or(|token| !matches!(token.kind, Kind::Number | Kind::Symbol))
        };
        if !any_tail(core, &mut |tail| varies(&tail[0])) {
            return Err("it sorts or groups by a constant; name the column".into());
        }
        return without_aliases(term, block);
    };
    Ok(match unwrapped(term) {
        [.., collate, name] if collate.is("COLLATE") => {
            vec![Node::Group(item.expr.clone()), collate.clone(), name.clone()]
        }
        _ => item.expr.clone(),
    })
}
