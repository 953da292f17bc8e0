//! The type of an expression, from those of its operands.

use std::cell::RefCell;

use ahash::HashMap;

use super::class::{Class, Typed};
use crate::sqlite::Catalog;
use crate::syntax::tokens::{Kind, Token};
use crate::syntax::{
    Block, Call, Column, Comparison, Expr, Join, Operator, Relation, Select, Source, SourceId,
};

/// The built-in functions whose type is always the same: those that are never NULL, those that are NULL only
/// if an argument is, and those that can be anyway.
const FUNCTIONS: [(Class, [&str; 3]); 4] = [
    (
        Class::Integer,
        [
            "count row_number rank dense_rank ntile random changes total_changes last_insert_rowid",
            "length octet_length instr json_valid like glob",
            "unixepoch unicode sign json_array_length json_error_position",
        ],
    ),
    (
        Class::Number,
        [
            "total percent_rank cume_dist pi bm25",
            "round",
            "avg julianday median percentile percentile_cont percentile_disc sqrt pow power exp ln log log2 log10 mod \
             sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh degrees radians",
        ],
    ),
    (
        Class::Text,
        [
            "typeof quote hex char concat soundex sqlite_version json_array json_object json_quote json_group_array json_group_object",
            "lower upper trim ltrim rtrim replace format printf concat_ws json json_set json_insert json_replace json_patch json_pretty",
            "date time datetime strftime timediff group_concat string_agg json_type json_remove highlight snippet",
        ],
    ),
    (Class::Blob, ["randomblob zeroblob jsonb_array jsonb_object", "jsonb", "unhex"]),
];

pub(super) struct Typer<'a> {
    catalog: &'a Catalog,
    pub(super) params: &'a [Class],
    /// Each source, and whether an outer join can leave it without a row.
    sources: HashMap<SourceId, (&'a Source, bool)>,
    /// The columns of subqueries. Each level can name those of the next many times.
    known: RefCell<HashMap<(SourceId, usize), Typed>>,
}

impl<'a> Typer<'a> {
    pub(super) fn new(select: &'a Select, catalog: &'a Catalog, params: &'a [Class]) -> Self {
        let mut sources = HashMap::default();
        for block in select.all_selects().into_iter().flat_map(|select| &select.arms) {
            for (at, source) in block.sources.iter().enumerate() {
                let is_optional = matches!(source.join, Join::Left | Join::Full)
                    || block.sources[at + 1..]
                        .iter()
                        .any(|later| matches!(later.join, Join::Right | Join::Full))
                    || has_empty_group(block);
                sources.insert(source.id(), (source, is_optional));
            }
        }
        Self { catalog, params, sources, known: RefCell::default() }
    }

    pub(super) fn output(&self, select: &Select, index: usize) -> Typed {
        Typed::any_of(outputs(select, index).map(|expr| self.of(expr)))
    }

    /// The subquery that a column comes from.
    pub(super) fn subquery_of(&self, column: &Column) -> Option<&'a Select> {
        if let Relation::Select(select) = &self.sources.get(&column.source)?.0.relation {
            Some(select)
        } else {
            None
        }
    }

    pub(super) fn of(&self, expr: &Expr) -> Typed {
        match expr {
            Expr::Literal(token) => literal(token),
            Expr::Param(number) => self.params.get(number - 1).map_or(Typed::ANY, |class| class.or_null()),
            Expr::Column(column) => self.column(column),
            Expr::Apply(operator, operands) => self.operation(operator, operands),
            Expr::Call(call) => self.call(call),
            Expr::Scalar(select) => {
                let (typed, only) = (self.output(select, 0), &select.arms[0]);
                let has_row = select.arms.len() == 1
                    && select.limit.is_none()
                    && only.having.is_none()
                    && has_empty_group(only);
                if has_row { typed } else { typed.class.or_null() }
            }
            Expr::Exists(_) => Class::Integer.not_null(),
            Expr::In(..) => Class::Integer.or_null(),
            Expr::Name(_) | Expr::Star(_) | Expr::Output(_) => Typed::ANY,
        }
    }

    fn column(&self, column: &Column) -> Typed {
        let Some(&(source, is_optional)) = self.sources.get(&column.source) else { return Typed::ANY };
        let typed = match &source.relation {
            Relation::Named { schema: Some(_), name, .. } => self.stored(name, column).unwrap_or(Typed::ANY),
            Relation::Named { name, arguments: None, .. } => self.recursive(source, name, column),
            Relation::Select(select) => {
                self.remembered(column, Typed::ANY, || self.output(select, column.index))
            }
            Relation::Named { .. } | Relation::Joined(_) | Relation::Kept(_) => Typed::ANY,
        };
        Typed { may_be_null: typed.may_be_null || is_optional, ..typed }
    }

    fn stored(&self, table: &str, column: &Column) -> Option<Typed> {
        let table = self.catalog.table(table)?;
        let info = table.columns.get(column.index)?;
        let class = match Class::declared(&info.declared) {
            Class::Any if table.full_text.is_some() && info.name == "rank" => Class::Number,
            Class::Any if table.full_text.is_some() => Class::Text,
            class => class,
        };
        Some(Typed { class, may_be_null: !info.not_null })
    }

    /// Inside its own definition, a recursive CTE has the type of its first arm.
    fn recursive(&self, source: &Source, name: &str, column: &Column) -> Typed {
        let selects = self.sources.values().filter_map(|(source, _)| match &source.relation {
            Relation::Select(select) => {
                select.with.iter().find(|cte| cte.name == name).map(|cte| (select, &cte.select))
            }
            _ => None,
        });
        let Some((around, cte)) = selects.into_iter().next() else { return Typed::ANY };
        if around.arms[0].sources[0].id() == source.id() {
            self.remembered(column, Typed::ANY, || self.output(cte, column.index))
        } else {
            self.remembered(column, Typed::ANY, || {
                outputs(cte, column.index).next().map_or(Typed::ANY, |first| self.of(first))
            })
        }
    }

    /// `meanwhile` is the answer while it is being worked out.
    fn remembered(&self, column: &Column, meanwhile: Typed, work_out: impl FnOnce() -> Typed) -> Typed {
        let key = (column.source, column.index);
        if let Some(known) = self.known.borrow().get(&key) {
            return *known;
        }
        self.known.borrow_mut().insert(key, meanwhile);
        let typed = work_out();
        self.known.borrow_mut().insert(key, typed);
        typed
    }

    fn operation(&self, operator: &Operator, operands: &[Expr]) -> Typed {
        let each: Vec<Typed> = operands.iter().map(|operand| self.of(operand)).collect();
        let strict = |class| Typed { class, may_be_null: each.iter().any(|typed| typed.may_be_null) };
        let number = each.iter().fold(Class::Null, |all, one| all.or(one.class.as_number()));
        match operator {
            Operator::Collate(_) | Operator::Prefix("+") => each[0],
            Operator::Prefix("-") | Operator::Infix("+" | "-" | "*") => strict(number),
            Operator::Infix("/" | "%") => number.or_null(),
            Operator::Infix("||") => strict(Class::Text),
            Operator::Infix("->") => Class::Text.or_null(),
            Operator::Infix("->>") | Operator::Row => Typed::ANY,
            Operator::Compare(Comparison::Is | Comparison::IsNot) => Class::Integer.not_null(),
            Operator::Cast(name) => strict(match Class::declared(name) {
                Class::Any => Class::Number,
                Class::Boolean => Class::Integer,
                class => class,
            }),
            &Operator::Case { has_base, has_else } => {
                let results = case_results(operands.len(), has_base, has_else).map(|at| each[at]);
                Typed::any_of(results.chain((!has_else).then_some(Class::Null.or_null())))
            }
            _ => strict(Class::Integer),
        }
    }

    fn call(&self, call: &Call) -> Typed {
        let each: Vec<Typed> = call.arguments.iter().map(|argument| self.of(argument)).collect();
        let (all, first) = (Typed::any_of(each.iter().copied()), each.first().copied().unwrap_or(Typed::ANY));
        // Outside a window, and with no filter, a group has a row. The one that has none is noted with the sources.
        let over_rows = |class| Typed {
            class,
            may_be_null: first.may_be_null
                || call.filter.is_some()
                || call.over.is_some()
                || !reads_column(call),
        };
        match (call.name.as_str(), each.len()) {
            ("coalesce" | "ifnull", _) => {
                Typed { may_be_null: each.iter().all(|typed| typed.may_be_null), ..all }
            }
            ("iif" | "if", count) => {
                let results = case_results(count, false, count % 2 == 1).map(|at| each[at]);
                Typed::any_of(results.chain((count % 2 == 0).then_some(Class::Null.or_null())))
            }
            ("min" | "max", 1) => over_rows(first.class),
            ("sum", _) => over_rows(first.class.as_number()),
            ("min" | "max", _) => all,
            ("likely" | "unlikely" | "likelihood", _) => first,
            ("abs" | "ceil" | "ceiling" | "floor" | "trunc", _) => {
                Typed { class: first.class.as_number(), ..first }
            }
            ("lag" | "lead", 3) => Typed::any_of([first, each[2]]),
            ("nullif" | "lag" | "lead" | "first_value" | "last_value" | "nth_value", _) => {
                first.class.or_null()
            }
            ("substr" | "substring", _) if matches!(first.class, Class::Blob | Class::Any) => {
                first.class.or_null()
            }
            ("substr" | "substring", _) => Typed { class: Class::Text, ..all },
            (name, _) => FUNCTIONS
                .iter()
                .find_map(|&(class, lists)| {
                    let list = lists.iter().position(|list| list.split(' ').any(|known| known == name))?;
                    Some(Typed { class, may_be_null: [false, all.may_be_null, true][list] })
                })
                .unwrap_or(Typed::ANY),
        }
    }
}

/// What each arm, or each row of `VALUES`, has in one column.
pub(super) fn outputs(select: &Select, index: usize) -> impl Iterator<Item = &Expr> {
    select.arms.iter().flat_map(move |arm| {
        let values = arm.values.iter().filter_map(move |row| row.get(index));
        arm.items.get(index).map(|item| &item.expr).into_iter().chain(values)
    })
}

/// Where the `THEN`s and the `ELSE` are among the operands of a `CASE`.
pub(super) fn case_results(count: usize, has_base: bool, has_else: bool) -> impl Iterator<Item = usize> {
    let end = count - usize::from(has_else);
    (usize::from(has_base) + 1..end).step_by(2).chain(has_else.then_some(end))
}

/// Whether it gives a row even if its sources have none, in which their columns are NULL.
fn has_empty_group(block: &Block) -> bool {
    let is_aggregate = |call: &Call| match call.name.as_str() {
        "min" | "max" => call.arguments.len() == 1,
        name => {
            ["count", "sum", "total", "avg", "group_concat", "string_agg"].contains(&name)
                || name.contains("_group_")
        }
    };
    let mut nodes = block.items.iter().flat_map(|item| item.expr.nodes());
    block.group_by.is_empty()
        && nodes.any(|node| matches!(node, Expr::Call(call) if call.over.is_none() && is_aggregate(call)))
}

/// Whether its argument is a plain column, and so NULL in an empty group.
fn reads_column(call: &Call) -> bool {
    matches!(call.arguments.first(), Some(Expr::Column(_)))
}

fn literal(token: &Token) -> Typed {
    let is_integer = |text: &str| {
        text.replace('_', "").parse::<i64>().is_ok() || text.starts_with("0x") || text.starts_with("0X")
    };
    match token.kind {
        Kind::Number if !is_integer(&token.text) => Class::Number.not_null(),
        Kind::Number => Class::Integer.not_null(),
        Kind::Blob => Class::Blob.not_null(),
        _ if token.is("NULL") => Class::Null.or_null(),
        _ if token.is_any(&["TRUE", "FALSE"]) => Class::Integer.not_null(),
        _ => Class::Text.not_null(),
    }
}
