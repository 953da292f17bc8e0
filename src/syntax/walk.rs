//! The parts of a tree, to read or to change.

use super::{Block, Expr, Relation, Select, Source, Window};

/// Defines each walk twice: for `&`, and for `&mut`.
macro_rules! walks {
    ($operands:ident, $subquery:ident, $exprs:ident, $inner:ident, $iter:ident $(, $mut:tt)?) => {
        impl Expr {
            /// The expressions directly under it. Those of a subquery are not among them.
            pub(crate) fn $operands(&$($mut)? self) -> Vec<&$($mut)? Self> {
                match self {
                    Self::Apply(_, operands) => operands.$iter().collect(),
                    Self::In(operand, _) => vec![operand],
                    Self::Call(call) => {
                        let order = call.order.$iter().map(|term| &$($mut)? term.expr);
                        let window = call.over.$iter().flat_map(Window::$exprs);
                        call.arguments.$iter().chain(order).chain(&$($mut)? call.filter).chain(window).collect()
                    }
                    _ => Vec::new(),
                }
            }

            /// The subquery directly under it.
            pub(crate) fn $subquery(&$($mut)? self) -> Option<&$($mut)? Select> {
                match self {
                    Self::Scalar(select) | Self::Exists(select) | Self::In(_, select) => Some(select),
                    _ => None,
                }
            }
        }

        impl Window {
            pub(crate) fn $exprs(&$($mut)? self) -> impl Iterator<Item = &$($mut)? Expr> {
                let order = self.order.$iter().map(|term| &$($mut)? term.expr);
                let bounds = self.frame.$iter().flat_map(|frame| &$($mut)? frame.bounds);
                self.partition.$iter().chain(order).chain(bounds.flat_map(|(offset, _)| offset))
            }
        }

        impl Source {
            /// Its `ON`, and its arguments if it is a function.
            pub(crate) fn $exprs(&$($mut)? self) -> impl Iterator<Item = &$($mut)? Expr> {
                let arguments = match &$($mut)? self.relation {
                    Relation::Named { arguments: Some(arguments), .. } => Some(arguments),
                    _ => None,
                };
                arguments.into_iter().flatten().chain(&$($mut)? self.on)
            }

            /// The `SELECT` that it is, if it is one.
            pub(crate) fn $inner(&$($mut)? self) -> Option<&$($mut)? Select> {
                if let Relation::Select(select) = &$($mut)? self.relation { Some(select) } else { None }
            }
        }

        impl Block {
            /// The expressions of its own clauses, once it is resolved.
            pub(crate) fn $exprs(&$($mut)? self) -> impl Iterator<Item = &$($mut)? Expr> {
                (self.items.$iter().map(|item| &$($mut)? item.expr))
                    .chain(self.sources.$iter().flat_map(Source::$exprs))
                    .chain(&$($mut)? self.filter)
                    .chain(&$($mut)? self.group_by)
                    .chain(&$($mut)? self.having)
                    .chain(self.values.$iter().flatten())
            }
        }

        impl Select {
            /// The expressions of its own clauses and of its arms', once it is resolved.
            pub(crate) fn $exprs(&$($mut)? self) -> impl Iterator<Item = &$($mut)? Expr> {
                (self.arms.$iter().flat_map(Block::$exprs))
                    .chain(self.order.$iter().map(|term| &$($mut)? term.expr))
                    .chain(&$($mut)? self.limit)
                    .chain(&$($mut)? self.offset)
            }
        }
    };
}

walks!(operands, subquery, exprs, select, iter);
walks!(operands_mut, subquery_mut, exprs_mut, select_mut, iter_mut, mut);

impl Expr {
    /// Itself and every expression under it, outside subqueries.
    pub(crate) fn nodes(&self) -> impl Iterator<Item = &Self> {
        let mut pending = vec![self];
        std::iter::from_fn(move || pending.pop().inspect(|next| pending.extend(next.operands())))
    }

    /// Itself and every expression under it, in subqueries too.
    pub(crate) fn all_nodes(&self) -> Vec<&Self> {
        let inner = self.nodes().filter_map(Self::subquery).flat_map(Select::all_nodes);
        self.nodes().chain(inner).collect()
    }

    /// Hands itself and every expression under it, in subqueries too, to `change`. What `change`
    /// returns takes that expression's place, and is not entered.
    pub(crate) fn replace(&mut self, change: &mut impl FnMut(&Self) -> Option<Self>) {
        if let Some(changed) = change(self) {
            *self = changed;
            return;
        }
        self.operands_mut().into_iter().for_each(|operand| operand.replace(change));
        if let Some(select) = self.subquery_mut() {
            select.replace(change);
        }
    }
}

impl Select {
    /// The `SELECT`s among its sources and its CTEs.
    fn relations(&self) -> impl Iterator<Item = &Self> {
        let sources = self.arms.iter().flat_map(|block| &block.sources);
        sources.filter_map(Source::select).chain(self.with.iter().map(|cte| &cte.select))
    }

    fn relations_mut(&mut self) -> impl Iterator<Item = &mut Self> {
        let sources = self.arms.iter_mut().flat_map(|block| &mut block.sources);
        sources.filter_map(Source::select_mut).chain(self.with.iter_mut().map(|cte| &mut cte.select))
    }

    /// Itself and every `SELECT` in it.
    pub(crate) fn all_selects(&self) -> Vec<&Self> {
        let (mut all, mut next) = (vec![self], 0);
        while let Some(&select) = all.get(next) {
            all.extend(select.relations());
            all.extend(select.exprs().flat_map(Expr::nodes).filter_map(Expr::subquery));
            next += 1;
        }
        all
    }

    /// Every expression in it, at any depth.
    pub(crate) fn all_nodes(&self) -> Vec<&Expr> {
        self.all_selects().into_iter().flat_map(Self::exprs).flat_map(Expr::nodes).collect()
    }

    /// [`Expr::replace`] for every expression in it.
    pub(crate) fn replace(&mut self, change: &mut impl FnMut(&Expr) -> Option<Expr>) {
        self.exprs_mut().for_each(|expr| expr.replace(change));
        self.relations_mut().for_each(|select| select.replace(change));
    }
}

impl Expr {
    /// The numbers of its parameters, in subqueries too: each once, in order.
    pub(crate) fn params(&self) -> Vec<usize> {
        let numbers = self
            .all_nodes()
            .into_iter()
            .filter_map(|node| if let Self::Param(number) = node { Some(*number) } else { None });
        numbers.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }

    /// With the parameters in `numbers` numbered anew, from `first` on.
    pub(crate) fn renumbered(&self, numbers: &[usize], first: usize) -> Self {
        let mut copy = self.clone();
        copy.replace(&mut |node| {
            if let Self::Param(number) = node {
                Some(Self::Param(first + numbers.binary_search(number).ok()?))
            } else {
                None
            }
        });
        copy
    }

    fn for_each_select(&mut self, change: &mut impl FnMut(&mut Select)) {
        self.operands_mut().into_iter().for_each(|operand| operand.for_each_select(change));
        if let Some(select) = self.subquery_mut() {
            select.for_each_select(change);
        }
    }
}

impl Select {
    /// Hands every `SELECT` in it to `change`, and then itself.
    pub(crate) fn for_each_select(&mut self, change: &mut impl FnMut(&mut Self)) {
        self.exprs_mut().for_each(|expr| expr.for_each_select(change));
        self.relations_mut().for_each(|select| select.for_each_select(change));
        change(self);
    }

    /// Every source in it, at any depth.
    pub(crate) fn all_sources(&self) -> Vec<&Source> {
        self.all_selects()
            .into_iter()
            .flat_map(|select| &select.arms)
            .flat_map(|block| &block.sources)
            .collect()
    }
}
