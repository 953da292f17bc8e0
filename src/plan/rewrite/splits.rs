//! The passes that split a block into *branches*, whose rows together are the block's own, so that each can have an anchor.
//!
//! They run after the kept relations are taken out, on what is left of the query.

use crate::plan::facts::governing::inner_sources;
use crate::plan::facts::merging::merges_rows;
use crate::plan::parts::Lead;
use crate::syntax::{Block, Comparison, Compound, Expr, Join, Operator, Relation, Select, Source, SourceId};

const MAX_BRANCHES: usize = Lead::FIRST as usize;

/// It returns nothing for a block that it does not accept.
type Split = fn(&Block, &Splitter<'_>) -> Option<Vec<Block>>;

const SPLITS: [(&str, Split); 4] = [
    ("split_right_joins", by_right_join),
    ("split_alternatives", by_alternative),
    ("split_left_joins", by_left_join),
    ("split_subqueries", by_subquery),
];

pub(in crate::plan) struct Splitter<'a> {
    /// The sources whose `LEFT JOIN` is split, so that their rows can be anchors.
    pub(in crate::plan) many: &'a [SourceId],
    pub(in crate::plan) switched_off: &'a [String],
}

impl Splitter<'_> {
    /// `block` must not merge rows.
    pub(in crate::plan) fn branches(&self, block: &Block) -> Vec<Block> {
        let (mut done, mut pending) = (Vec::new(), vec![block.clone()]);
        while let Some(next) = pending.pop() {
            match self.split_once(&next) {
                Some(parts) if done.len() + pending.len() + parts.len() <= MAX_BRANCHES => {
                    pending.extend(parts.into_iter().rev())
                }
                _ => done.push(next),
            }
        }
        done
    }

    fn split_once(&self, block: &Block) -> Option<Vec<Block>> {
        // The other passes move conditions and joins, which is not right beside a RIGHT or FULL JOIN.
        let passes = if last_right_join(block).is_some() { &SPLITS[..1] } else { &SPLITS[1..] };
        let mut switched_on =
            passes.iter().filter(|(name, _)| !self.switched_off.iter().any(|off| off == name));
        switched_on.find_map(|(_, split)| split(block, self))
    }
}

fn last_right_join(block: &Block) -> Option<usize> {
    block.sources.iter().rposition(|source| matches!(source.join, Join::Right | Join::Full))
}

/// Accepts a `RIGHT` or `FULL JOIN`, unless its right side is a function of the left. Which rows of such a function have
/// no partner depends on the row that the function was last called for.
fn by_right_join(block: &Block, _: &Splitter<'_>) -> Option<Vec<Block>> {
    let at = last_right_join(block)?;
    let is_lateral = matches!(&block.sources[at].relation, Relation::Named { arguments: Some(arguments), .. } if !arguments.iter().all(Expr::is_constant));
    (!is_lateral).then(|| vec![matched(block, at), unmatched(block, at)])
}

/// Accepts a `LEFT JOIN` to many rows.
fn by_left_join(block: &Block, splitter: &Splitter<'_>) -> Option<Vec<Block>> {
    let is_to_many = |source: &Source| source.join == Join::Left && splitter.many.contains(&source.id());
    let at = block.sources.iter().position(is_to_many)?;
    Some(vec![with_partner(block, at), without_partner(block, at)])
}

/// Accepts an inner join with a `UNION ALL`, or with a subquery that can itself be split.
fn by_subquery(block: &Block, splitter: &Splitter<'_>) -> Option<Vec<Block>> {
    inner_sources(block).into_iter().find_map(|source| {
        let select = source.select().filter(|select| select.limit.is_none() && select.with.is_empty())?;
        let parts: Vec<Select> = match select.arms.as_slice() {
            [_] if select.void_arms.iter().any(|arms| !arms.is_empty()) => return None,
            [arm] if !merges_rows(select) => {
                keeping_types(arm, splitter.split_once(arm)?).into_iter().map(Select::from).collect()
            }
            [_] => return None,
            arms if arms.iter().all(|arm| arm.compound == Compound::UnionAll) => {
                (0..arms.len()).map(|at| one_arm(select, at)).collect()
            }
            _ => return None,
        };
        let with_part = |mut part: Select| {
            part.name_columns();
            let mut block = block.clone();
            let own = block.sources.iter_mut().find(|own| own.id() == source.id());
            if let Some(own) = own {
                own.relation = Relation::Select(part.clone().into());
            }
            block
        };
        Some(parts.into_iter().map(with_part).collect())
    })
}

/// The rows of one arm of a `UNION ALL`. Where the arms disagree on a type, the others stay, and return no rows.
fn one_arm(select: &Select, at: usize) -> Select {
    let void_arms = if select.arms_agree_on_all_columns() {
        Default::default()
    } else {
        [select.arms[..at].to_vec(), select.arms[at + 1..].to_vec()]
    };
    Select { void_arms, ..select.arms[at].clone().into() }
}

/// Under `owner = ? OR team IN (SELECT … ?)`, the rows that pass the subquery, and the others. No test routes both.
fn by_alternative(block: &Block, _: &Splitter<'_>) -> Option<Vec<Block>> {
    let has_subquery = |alternative: &Expr| {
        alternative.conjuncts().into_iter().any(|condition| match condition {
            Expr::In(_, select) | Expr::Exists(select) => {
                select.names_table() && !condition.params().is_empty()
            }
            _ => false,
        })
    };
    let mut conditions: Vec<Expr> = block.filter.as_ref()?.conjuncts().into_iter().cloned().collect();
    let (at, first, mut others) = conditions.iter().enumerate().find_map(|(at, condition)| {
        let Expr::Apply(Operator::Or, alternatives) = condition else { return None };
        Some((at, alternatives.iter().position(has_subquery)?, alternatives.clone()))
    })?;
    conditions.remove(at);
    let first = others.remove(first);
    let others = if others.len() == 1 { others.remove(0) } else { Expr::Apply(Operator::Or, others) };
    let fails_first = Expr::integer(1).only_if(first.clone()).compare(Comparison::Is, Expr::null());
    let part =
        |own: Vec<Expr>| Block { filter: Expr::all([conditions.clone(), own].concat()), ..block.clone() };
    Some(vec![part(vec![first]), part(vec![others, fails_first])])
}

/// A column that has become NULL in a part still has its collation outside.
fn keeping_types(whole: &Block, mut parts: Vec<Block>) -> Vec<Block> {
    for (item, original) in parts.iter_mut().flat_map(|part| part.items.iter_mut().zip(&whole.items)) {
        if let Some(collation) = original.expr.ty().collation
            && item.expr != original.expr
        {
            item.expr = item.expr.clone().collate(&collation);
        }
    }
    parts
}

/// The rows of a `RIGHT` or `FULL JOIN` that have a left side.
fn matched(block: &Block, at: usize) -> Block {
    let mut block = block.clone();
    block.sources[at].join = if block.sources[at].join == Join::Full { Join::Left } else { Join::Inner };
    block
}

/// Those that have none.
fn unmatched(block: &Block, at: usize) -> Block {
    let mut block = block.clone();
    let left: Vec<_> = block.sources.drain(..at).collect();
    block.sources[0].join = Join::Inner;
    let on = block.sources[0].on.take();
    lacking(block, &left, on)
}

/// The rows of a `LEFT JOIN` that have a right side.
fn with_partner(block: &Block, at: usize) -> Block {
    let mut block = block.clone();
    block.sources[at].join = Join::Inner;
    block
}

/// Those that have none. A later left join to a column of that side finds nothing either.
fn without_partner(block: &Block, at: usize) -> Block {
    let mut block = block.clone();
    let right = Source { join: Join::Inner, ..block.sources.remove(at) };
    let mut gone = vec![right.id()];
    block.sources.retain(|source| {
        let is_gone = |side: &Expr| side.as_column().is_some_and(|column| gone.contains(&column.source));
        let fails = |test: &Expr| matches!(test, Expr::Apply(Operator::Compare(Comparison::Equal), sides) if sides.iter().any(is_gone));
        let finds_nothing = source.join == Join::Left && source.on.iter().flat_map(Expr::conjuncts).any(fails);
        gone.extend(finds_nothing.then(|| source.id()));
        !finds_nothing
    });
    lacking(with_nulls(block, &gone), &[Source { on: None, ..right.clone() }], right.on)
}

/// The rows of `block` for which `partners` have no row that passes `on`, with NULL for the partners' columns.
fn lacking(block: Block, partners: &[Source], on: Option<Expr>) -> Block {
    let mut block = with_nulls(block, &partners.iter().map(Source::id).collect::<Vec<_>>());
    let partners = Block { sources: partners.to_vec(), filter: on, ..Block::selecting([Expr::integer(1)]) };
    block.restrict([Expr::Exists(Box::new(partners.into())).negated()]);
    block
}

fn with_nulls(block: Block, sources: &[SourceId]) -> Block {
    let mut select = Select::from(block);
    select.replace(&mut |node| {
        node.as_column().filter(|column| sources.contains(&column.source)).map(|_| Expr::null())
    });
    select.arms.remove(0)
}
