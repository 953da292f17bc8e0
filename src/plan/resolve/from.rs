//! Resolves `FROM`.

use std::rc::Rc;

use super::confirm::View;
use super::scope::{self, MERGED, Named, Offer, Place, Scope, find};
use super::select::{Resolved, Resolver};
use crate::plan::facts::json_tables::{JSON_COLUMNS, is_json_table, json_column};
use crate::plan::facts::sources::is_optional;
use crate::plan::reason::{Reason, UNUSUAL};
use crate::sqlite::{Table, TableKind};
use crate::syntax::{
    Alias, Block, Column, Comparison, Cte, Expr, Join, Relation, Select, Source, SourceId, Type, column_name,
};
use crate::value::Affinity;

impl Resolver<'_> {
    /// Brings the sources into `scope`. Their expressions may name any of them, so those come later.
    pub(super) fn sources(
        &mut self,
        sources: &[Source],
        scope: &mut Scope<'_>,
    ) -> Result<Vec<Source>, Reason> {
        let mut resolved = Vec::new();
        for (at, source) in sources.iter().enumerate() {
            let id = self.next_source();
            let (relation, offers) = match &source.relation {
                Relation::Joined(joined) => self.parenthesized(source, joined, id, scope.place)?,
                relation => {
                    let (relation, mut offer) = self.relation(relation, id, scope.place)?;
                    if let Alias::Name(alias) = &source.alias {
                        offer.alias = Some(alias.clone());
                    }
                    (relation, vec![offer])
                }
            };
            let mut equalities = Vec::new();
            for mut offer in offers {
                if is_optional(sources, at) {
                    offer.make_optional();
                }
                equalities.extend(merge_columns(source, &offer, scope)?);
                scope.offers.push(offer);
            }
            resolved.push(Source {
                index: source.index.clone(),
                join: source.join,
                on: Expr::all(equalities),
                ..Source::of(relation, Alias::Id(id))
            });
        }
        Ok(resolved)
    }

    pub(super) fn join_conditions(
        &mut self,
        sources: &[Source],
        resolved: &mut [Source],
        scope: &Scope<'_>,
    ) -> Result<(), Reason> {
        for (source, resolved) in sources.iter().zip(resolved) {
            if let Relation::Named { arguments: Some(arguments), .. } = &mut resolved.relation {
                arguments
                    .iter_mut()
                    .try_for_each(|argument| self.expr(argument, scope).map(|done| *argument = done))?;
            }
            resolved.on = resolved.on.take().or(self.optional(&source.on, scope)?);
        }
        Ok(())
    }

    fn relation(
        &mut self,
        relation: &Relation,
        id: SourceId,
        place: Place<'_>,
    ) -> Result<(Relation, Offer), Reason> {
        let (schema, name, arguments) = match relation {
            Relation::Select(select) => return Ok(subquery(self.select(select, place)?, id, None)),
            Relation::Joined(_) | Relation::Kept(_) => return Err(UNUSUAL.into()),
            Relation::Named { schema, name, arguments } => (schema, name, arguments),
        };
        for with in std::iter::successors(place.with, |with| with.outer).filter(|_| schema.is_none()) {
            if let Some(cte) = with.ctes.iter().find(|cte| cte.name.eq_ignore_ascii_case(name)) {
                return self.definition(cte, id, Place { with: Some(with), ..place });
            }
        }
        if let Some(sql) = self.catalog.view(name) {
            let known = self.views.iter().find(|view| view.cte.name.eq_ignore_ascii_case(name)).cloned();
            let view = known.clone().map_or_else(|| View::parse(sql).map(Rc::new), Ok)?;
            self.views.extend(known.is_none().then(|| view.clone()));
            return self.definition(&view.cte, id, Place { with: None, outer: None });
        }
        match self.catalog.table(name) {
            Some(table) if table.kind == TableKind::Ordinary || table.blind_spot().is_none() => {
                Ok(stored(table, id, arguments))
            }
            None if is_json_table(name) && arguments.is_some() => {
                let named = |(index, name): (usize, &str)| Named {
                    name: name.into(),
                    expr: json_column(id, index),
                    hidden: index >= 8,
                    merged_type: None,
                };
                let columns = JSON_COLUMNS.into_iter().enumerate().map(named).collect();
                let function =
                    Relation::Named { schema: None, name: name.clone(), arguments: arguments.clone() };
                Ok((function, Offer { alias: Some(name.clone()), columns, ..Offer::default() }))
            }
            _ if arguments.is_some() => Err("it reads a table-valued function".into()),
            _ => Err(format!("{name} is not an ordinary table").into()),
        }
    }

    /// A view or a CTE, as a subquery.
    fn definition(&mut self, cte: &Cte, id: SourceId, place: Place<'_>) -> Result<(Relation, Offer), Reason> {
        let address = std::ptr::from_ref(cte).addr();
        if let Some((_, number, is_recursive)) =
            self.expanding.iter_mut().find(|(known, ..)| *known == address)
        {
            *is_recursive = true;
            let relation = recursion(*number);
            return Ok((relation, subquery(self.seed_of(cte, place)?, id, Some(cte.name.clone())).1));
        }
        self.expanding.push((address, id, false));
        let was_copy = self.is_copy;
        self.is_copy |= !self.expanded.insert(address);
        let mut resolved = self.select(&cte.select, place)?;
        self.is_copy = was_copy;
        // SQLite converts the values of a table that it fills, where it would pass on those of a subquery as they are.
        let (body, is_filled) = (&resolved.select, cte.materialized == Some(true));
        if is_filled && body.arms.len() > 1 && !body.arms_agree_on_all_columns() {
            return Err("the arms of a MATERIALIZED compound disagree on a column's type; CAST that column in each arm".into());
        }
        if !cte.columns.is_empty() {
            resolved.names.clone_from(&cte.columns);
        }
        if let Some((.., true)) = self.expanding.pop() {
            resolved.select = as_recursion(resolved.select, id, self.next_source());
        }
        Ok(subquery(resolved, id, Some(cte.name.clone())))
    }

    /// The first arm of a recursive CTE, which names its columns.
    fn seed_of(&mut self, cte: &Cte, place: Place<'_>) -> Result<Resolved, Reason> {
        let seed = Select { with: cte.select.with.clone(), ..cte.select.arms[0].clone().into() };
        let resolved = self.select(&seed, place)?;
        Ok(if cte.columns.is_empty() {
            resolved
        } else {
            Resolved { names: cte.columns.clone(), ..resolved }
        })
    }
}

/// A recursive CTE stays a CTE, inside a subquery of its own. That reads it as the source `inner`.
fn as_recursion(mut body: Select, number: SourceId, inner: SourceId) -> Select {
    // Its rows pass through a table, which keeps no mark of JSON.
    let types: Vec<Type> = (0..body.width())
        .map(|index| Type {
            is_never_null: false,
            may_be_json: false,
            is_unstable: false,
            ..body.column_type(index)
        })
        .collect();
    let typed = |column: &Column| Expr::Column(Column { ty: types[column.index].clone(), ..column.clone() });
    let columns = (0..body.width()).filter_map(|index| body.column(inner, index).as_column().map(typed));
    let block =
        Block { sources: vec![Source::of(recursion(number), Alias::Id(inner))], ..Block::selecting(columns) };
    // Where it names itself, its columns have had the types of its first arm so far.
    let is_itself = |source: &&Source| source.relation == recursion(number);
    let itself: Vec<SourceId> = body.all_sources().into_iter().filter(is_itself).map(Source::id).collect();
    body.replace(&mut |node| node.as_column().filter(|column| itself.contains(&column.source)).map(typed));
    let columns = (0..body.width()).map(column_name).collect();
    Select {
        with: vec![Cte { name: recursion_name(number), columns, materialized: None, select: body }],
        ..block.into()
    }
}

fn recursion_name(number: SourceId) -> String {
    format!("_livelite_recursion_{number}")
}

fn recursion(number: SourceId) -> Relation {
    Relation::Named { schema: None, name: recursion_name(number), arguments: None }
}

/// A virtual table has hidden columns that can be named, and may take arguments.
fn stored(table: &Table, id: SourceId, arguments: &Option<Vec<Expr>>) -> (Relation, Offer) {
    let declared = table
        .columns
        .iter()
        .enumerate()
        .filter(|(index, info)| !(info.hidden && table.rowid == Some(*index)));
    let named = |(index, info): (usize, &crate::sqlite::Column)| Named {
        name: info.name.clone(),
        expr: table.column_expr(id, index),
        hidden: info.hidden,
        merged_type: None,
    };
    let (name, rowid) = (table.name.to_string(), table.rowid.map(|index| table.column_expr(id, index)));
    let offer = Offer {
        alias: Some(name.clone()),
        columns: declared.map(named).collect(),
        rowid,
        is_parenthesized: false,
    };
    (Relation::Named { schema: Some("main".into()), name, arguments: arguments.clone() }, offer)
}

fn subquery(
    Resolved { mut select, names }: Resolved,
    id: SourceId,
    alias: Option<String>,
) -> (Relation, Offer) {
    let named =
        |(index, name)| Named { name, expr: select.column(id, index), hidden: false, merged_type: None };
    let columns = scope::distinct(names).into_iter().enumerate().map(named).collect();
    select.name_columns();
    (Relation::Select(select.into()), Offer { alias, columns, ..Offer::default() })
}

/// Adds a source's columns to those that a name alone can mean. Returns the equalities of `USING` or `NATURAL`.
fn merge_columns(source: &Source, offer: &Offer, scope: &mut Scope<'_>) -> Result<Vec<Expr>, Reason> {
    let is_common = |column: &&Named| {
        !column.hidden && find(&scope.columns, &column.name).is_some_and(|left| !left.hidden)
    };
    let using: Vec<&String> = match source.natural {
        true => offer.columns.iter().filter(is_common).map(|column| &column.name).collect(),
        false => source.using.iter().collect(),
    };
    let mut equalities = Vec::new();
    for name in &using {
        let right = find(&offer.columns, name).ok_or(UNUSUAL)?.expr.clone();
        let left =
            scope.columns.iter_mut().find(|column| column.name.eq_ignore_ascii_case(name)).ok_or(UNUSUAL)?;
        if left.merged_type.as_ref().is_some_and(|ty| !ty.is_like(&right.ty())) {
            return Err(MERGED.into());
        }
        equalities.push(left.expr.clone().compare(Comparison::Equal, right.clone()));
        if !matches!(source.join, Join::Right | Join::Full) {
            continue;
        }
        // SQLite gives the merged column the left one's type, and takes its value now from one side and now from either.
        let ty = left.merged_type.clone().unwrap_or_else(|| left.expr.ty());
        if !(ty.is_like(&right.ty())
            && ty.is_binary()
            && matches!(ty.affinity, Some(Affinity::Numeric | Affinity::Text)))
        {
            return Err("its RIGHT or FULL JOIN merges columns that are untyped, differ in type or have a collation; use ON".into());
        }
        (left.expr, left.merged_type) = match source.join {
            Join::Full => (Expr::call("coalesce", vec![left.expr.clone(), right]), Some(ty)),
            _ => (right, None),
        };
        scope.has_merged_columns = true;
    }
    let is_new = |column: &&Named| !using.iter().any(|name| name.eq_ignore_ascii_case(&column.name));
    scope.columns.extend(offer.columns.iter().filter(is_new).cloned());
    Ok(equalities)
}
