//! The sorted list of one window: its columns, and its functions in terms of those.

use crate::plan::operators::composer::as_accumulator;
use crate::plan::terms::SortKey;
use crate::plan::windows::{Function, Length, Span, Step, Windows};
use crate::syntax::{Call, Expr, OrderTerm, Window};

/// SQLite offers a virtual table to look rows up by no more columns.
const MAX_KEYS: usize = 30;

pub(super) struct List {
    pub(super) keys: Vec<OrderTerm>,
    pub(super) partition_len: usize,
    pub(super) peers_len: usize,
    pub(super) arguments: Vec<Expr>,
    pub(super) calls: Vec<Call>,
    pub(super) functions: Vec<Function>,
}

/// The terms by which a window sorts its rows, and how many of those make a partition.
pub(super) fn keys_of(window: &Window) -> (Vec<OrderTerm>, usize) {
    let partition = window.partition.iter().filter(|term| !term.is_constant());
    let mut keys: Vec<OrderTerm> = partition
        .map(|term| OrderTerm { expr: term.clone(), descending: false, nulls_first: None })
        .collect();
    let partition_len = keys.len();
    keys.extend(window.order.iter().filter(|term| !term.expr.is_constant()).cloned());
    (keys, partition_len)
}

impl List {
    /// `ties` are further sort keys, for peers.
    pub(super) fn new(window: &Window, ties: impl IntoIterator<Item = OrderTerm>) -> Self {
        let (mut keys, partition_len) = keys_of(window);
        let peers_len = keys.len();
        for tie in ties {
            keys.extend(keys.iter().all(|key| key.expr != tie.expr).then_some(tie));
        }
        Self {
            keys,
            partition_len,
            peers_len,
            arguments: Vec::new(),
            calls: Vec::new(),
            functions: Vec::new(),
        }
    }

    pub(super) fn is_for(&self, window: &Window) -> bool {
        keys_of(window) == (self.keys[..self.peers_len].to_vec(), self.partition_len)
    }

    pub(super) fn columns(&self) -> impl Iterator<Item = Expr> {
        self.keys.iter().map(|key| &key.expr).chain(&self.arguments).cloned()
    }

    pub(super) fn compiled(&self) -> Option<Windows> {
        let key = |(column, term): (usize, &OrderTerm)| {
            let collation = term.expr.ty().known_collation()?;
            Some(SortKey {
                column,
                collation,
                descending: term.descending,
                nulls_first: term.puts_nulls_first(),
            })
        };
        (1..=MAX_KEYS).contains(&self.keys.len()).then_some(Windows {
            order: self.keys.iter().enumerate().map(key).collect::<Option<_>>()?,
            partition_len: self.partition_len,
            peers_len: self.peers_len,
            functions: self.functions.clone(),
        })
    }

    /// Adds a call, if it is of a function and a frame that a list can work out.
    pub(super) fn add(&mut self, call: &Call) -> Option<()> {
        let function = match (call.name.as_str(), call.arguments.as_slice()) {
            _ if !call.is_built_in => return None,
            ("row_number", []) => Function::RowNumber,
            ("rank", []) => Function::Rank,
            ("dense_rank", []) => Function::DenseRank,
            ("percent_rank", []) => Function::PercentRank,
            ("cume_dist", []) => Function::CumeDist,
            (name @ ("lag" | "lead"), [value, rest @ ..]) => {
                let length = rest.first().map_or(Some(Length::Fixed(1)), |offset| self.length(offset))?;
                let (value, default) =
                    (self.argument(value), rest.get(1).map(|default| self.argument(default)));
                Function::Neighbour { value, at: Step { length, is_back: name == "lag" }, default }
            }
            ("first_value", [value]) => Function::First(self.argument(value), self.span(call)?),
            ("last_value", [value]) => Function::Last(self.argument(value), self.span(call)?),
            _ => {
                let (accumulator, value) = as_accumulator(call)?;
                Function::Accumulator(accumulator, self.argument(&value), self.span(call)?)
            }
        };
        self.calls.push(call.clone());
        self.functions.push(function);
        Some(())
    }

    fn argument(&mut self, expr: &Expr) -> usize {
        let known = self.columns().position(|column| column == *expr);
        known.unwrap_or_else(|| {
            self.arguments.push(expr.clone());
            self.keys.len() + self.arguments.len() - 1
        })
    }

    fn length(&mut self, offset: &Expr) -> Option<Length> {
        match offset {
            Expr::Literal(token) if offset.is_number() && token.text.parse::<u32>().is_ok() => {
                token.text.parse().ok().map(Length::Fixed)
            }
            _ => {
                (offset.is_constant() && !offset.has_subquery()).then(|| Length::Given(self.argument(offset)))
            }
        }
    }

    fn span(&mut self, call: &Call) -> Option<Span> {
        let Some(frame) = &call.over.as_ref()?.frame else {
            return Some(Span { by_rows: false, start: None, end: Some(Step::NONE) });
        };
        let has_offset = frame.bounds.iter().any(|(offset, _)| offset.is_some());
        let is_known = match frame.unit {
            "ROWS" => true,
            "RANGE" => !has_offset || self.peers_len == self.partition_len + 1,
            _ => !has_offset,
        };
        (is_known && frame.exclude.is_none_or(|exclude| exclude == "NO OTHERS")).then_some(())?;
        let mut edge = |bound: Option<&(Option<Expr>, &str)>| match bound {
            None | Some((None, "CURRENT ROW")) => Some(Some(Step::NONE)),
            Some((None, _)) => Some(None),
            Some((Some(offset), side)) => {
                Some(Some(Step { length: self.length(offset)?, is_back: *side == "PRECEDING" }))
            }
        };
        Some(Span {
            by_rows: frame.unit == "ROWS",
            start: edge(frame.bounds.first())?,
            end: edge(frame.bounds.get(1))?,
        })
    }
}
