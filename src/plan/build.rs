//! From a template to a plan. SQLite judges the query, and every doubt ends in `rerun`.

use std::sync::Arc;

use ahash::HashMap;

use super::compiled::{Branch, Child, ClockUse, Kept, Method, Origin, Plan, Role};
use super::facts::governing::Bound;
use super::facts::keys;
use super::facts::order::shows_order;
use super::facts::sources::Sources;
use super::operators::kept;
use super::operators::{groups, is_accumulated, recursion, rows};
use super::parts::{Effect, KeptEffect, Routing};
use super::reason::{Reason, TOO_COMPLEX, UNUSUAL};
use super::resolve::checked_tree;
use super::resolve::dependencies::Dependencies;
use super::routes::context::{Context, Part, kept_index};
use super::routes::search;
use super::template::{Purpose, Template, TemplateKey, with_filter};
use super::{explain, obstacles, rewrite};
use crate::error::{Error, Result};
use crate::sqlite::{Catalog, Policy, Program, Session, TableKind};
use crate::syntax::Select;
use crate::value::{ColumnIndex, Header, Slots};

/// The budget of one query: so many kept relations in all, nested so deep. Past it, a part stays in the query around it.
const MAX_KEPT: usize = 100;
const MAX_KEPT_DEPTH: usize = 6;
/// A query that takes SQLite so many instructions or names is not first run while the writer waits.
const HEAVY: usize = 20_000;

/// The planning of one query, and of the queries that are kept for it.
pub(crate) struct Planning<'a> {
    session: &'a Session,
    catalog: &'a Catalog,
    always_rerun: bool,
    switched_off: &'a [String],
    /// By their text, so that equal parts are planned once.
    children: HashMap<TemplateKey, Child>,
    /// The templates that are being planned, the outermost first.
    ancestors: Vec<TemplateKey>,
}

/// What SQLite says of a query.
struct Judged {
    sql: String,
    slots: Slots,
    header: Arc<Header>,
    program: Program,
    dependencies: Dependencies,
}

/// How a query is kept up to date.
struct Refreshing {
    method: Method,
    routing: Routing,
    kept: Vec<Kept>,
    delegate: Option<Child>,
    reason: String,
}

impl<'a> Planning<'a> {
    pub(crate) fn new(
        session: &'a Session,
        catalog: &'a Catalog,
        always_rerun: bool,
        switched_off: &'a [String],
    ) -> Self {
        Self {
            session,
            catalog,
            always_rerun,
            switched_off,
            children: HashMap::default(),
            ancestors: Vec::new(),
        }
    }

    /// Fails for a template that would be among its own descendants.
    pub(crate) fn plan(&mut self, template: &Template) -> Result<Plan> {
        if self.ancestors.contains(&template.key) {
            return Err(Error::bad_request(TOO_COMPLEX));
        }
        self.ancestors.push(template.key.clone());
        let plan = self.plan_last(template);
        self.ancestors.pop();
        plan
    }

    fn plan_last(&mut self, template: &Template) -> Result<Plan> {
        let Judged { sql, slots, header, program, dependencies } = self.judge(template)?;
        let (session, catalog, columns) = (self.session, self.catalog, header.columns.clone());
        let resolved = match template.has_same_params(&slots) {
            true => checked_tree(&sql, columns.len(), &program, &dependencies, session, catalog),
            false => Err(UNUSUAL.into()),
        };
        let tree = resolved.map(|select| rewrite::apply(select, catalog, self.switched_off));

        let declared = template.key.key.as_deref().map(|names| declared_key(names, &columns)).transpose()?;
        let proven =
            tree.as_ref().ok().and_then(|select| keys::of(select, dependencies.volatile.is_some(), catalog));
        let unproven_key = declared.is_some() && declared != proven;
        let header = Arc::new(Header { columns, key: declared.or(proven).map(Into::into) });

        let (own_params, params) = (slots.len(), slots.len() + template.lifted.len());
        let context = Context {
            session,
            catalog,
            dependencies: &dependencies,
            own_params,
            params,
            purpose: template.key.purpose,
            parts: &[],
            switched_off: self.switched_off,
        };
        let patched = obstacles::in_dependencies(&dependencies, self.always_rerun).and_then(|()| {
            self.patched(tree.as_ref().map_err(Clone::clone)?, &header, unproven_key, &context)
        });
        let Refreshing { method, mut routing, kept, delegate, reason } =
            patched.unwrap_or_else(|reason| rerun(tree.as_ref().ok(), &reason, &context));
        if let Ok(select) = &tree {
            routing.reads.extend(search::reads_behind(select, &Sources::of(select, catalog), &dependencies));
        }

        let visible = dependencies.tables.values().filter(|(table, _)| table.kind != TableKind::Shadow);
        // A patched query has the clock as a kept relation.
        let clock = if matches!(method, Method::Rerun) {
            dependencies.clock
        } else {
            dependencies.clock.min(ClockUse::IfAskedTo)
        };
        Ok(Plan {
            tables: visible.map(|(table, _)| table.name.clone()).collect(),
            every_commit: dependencies.unwatchable.is_some(),
            ordered: dependencies.ordered && tree.as_ref().map_or(true, shows_order),
            is_heavy: program.len + program.accesses.columns.len() > HEAVY,
            patches_by_load: routing.reads.is_empty()
                || template.key.purpose == Purpose::Slice && matches!(method, Method::Rows(_)),
            header,
            unproven_key,
            sql,
            slots,
            method,
            routing,
            kept,
            delegate,
            clock,
            reason,
        })
    }

    fn judge(&self, template: &Template) -> Result<Judged> {
        let statement = self.session.prepare_query(&template.sql)?;
        let (slots, header) = (Slots::of(&statement), Header::unkeyed(statement.column_names()));
        drop(statement);
        if !template.has_same_params(&slots) && !template.lifted.is_empty() {
            return Err(Error::bad_request(format!("the query's parameters cannot be told: {UNUSUAL}")));
        }
        let sql = match &template.key.filter {
            Some(filter) => with_filter(&template.text(), filter)?,
            None => template.text(),
        };
        let program = self.session.under(Policy::Restricted, || Program::of(self.session, &sql))?;
        let dependencies = Dependencies::of(&sql, &program, self.catalog)?;
        Ok(Judged { sql, slots, header, program, dependencies })
    }

    /// A plan of patches, or the reason why there is none.
    fn patched(
        &mut self,
        whole: &Select,
        header: &Header,
        unproven_key: bool,
        context: &Context<'_>,
    ) -> Result<Refreshing, Reason> {
        let (select, parts) = match context.purpose {
            Purpose::Recursion => {
                kept::take_out_of_recursion(whole, self.room(), context).ok_or(TOO_COMPLEX)?
            }
            _ => {
                obstacles::in_query(whole, header.key.is_some(), context)?;
                kept::take_out(whole, self.room(), context)
            }
        };
        obstacles::in_node(&select, context)?;

        let (context, mut routing) = (&Context { parts: &parts, ..*context }, Routing::default());
        let key = header.key.as_deref();
        let method = if context.purpose == Purpose::Recursion {
            Method::Recursion(recursion::plan(&select, context, &mut routing)?.into())
        } else if is_accumulated(&select, context) {
            Method::Groups(
                groups::plan(&select, key.is_some() && !unproven_key, context, &mut routing)?.into(),
            )
        } else {
            Method::Rows(rows::plan(&select, key, context, &mut routing)?.into())
        };
        let in_limit = select.limit.iter().chain(&select.offset).flat_map(|bound| bound.all_sources());
        routing.kept_effects.extend(in_limit.filter_map(kept_index).map(|kept| (kept, KeptEffect::Bounds)));
        routing.indexes.sort();
        routing.indexes.dedup();
        obstacles::in_plan(&select, &method, &routing, &parts, self.session)?;

        let kept =
            parts.into_iter().map(|part| self.keep(part)).collect::<Result<Vec<_>>>().map_err(|_| UNUSUAL)?;
        let delegate = self.delegate(&method, &mut routing);
        Ok(Refreshing { reason: explain::describe(&method, &routing), method, routing, kept, delegate })
    }

    /// Leaves the tables that no link reaches to the slices, if those can be kept up as queries of their own.
    fn delegate(&mut self, method: &Method, routing: &mut Routing) -> Option<Child> {
        let (Method::Rows(_), [branch]) = (method, method.branches()) else { return None };
        let child = (branch.can_delegate && self.room() > 0).then(|| self.slices(branch))??;
        let unlinked = routing.reads.iter_mut().filter(|read| read.effect == Effect::Rerun);
        unlinked.for_each(|read| read.effect = Effect::Delegated);
        Some(child)
    }

    /// The plan of a branch's slices as live queries, if that would spare them anything.
    pub(crate) fn slices(&mut self, branch: &Branch) -> Option<Child> {
        self.child(branch.own_query.as_deref()?.into(), Purpose::Slice)
            .ok()
            .filter(|child| child.plan.adjusts())
    }

    fn child(&mut self, sql: Arc<str>, purpose: Purpose) -> Result<Child> {
        let key = TemplateKey { purpose, ..TemplateKey::of(sql) };
        if let Some(known) = self.children.get(&key) {
            return Ok(known.clone());
        }
        let (template, lifted) = Template::of(key.clone(), self.catalog);
        let child = Child { plan: self.plan(&template)?.into(), template: template.into(), lifted };
        self.children.insert(key, child.clone());
        Ok(child)
    }

    /// How many more relations may be kept.
    fn room(&self) -> usize {
        let is_off =
            self.ancestors.len() > MAX_KEPT_DEPTH || self.switched_off.iter().any(|name| name == "keep");
        if is_off { 0 } else { MAX_KEPT.saturating_sub(self.children.len()) }
    }

    fn keep(&mut self, Part { sql, params, tables, role, .. }: Part) -> Result<Kept> {
        let origin = match role {
            Role::Clock => Origin::Clock,
            Role::Itself => Origin::Itself,
            Role::Recursion => Origin::Query(self.child(sql.clone(), Purpose::Recursion)?),
            _ => Origin::Query(self.child(sql.clone(), Purpose::Any)?),
        };
        Ok(Kept { sql, params, tables, origin, role })
    }
}

/// The plan of a query that is rerun. Where it has a tree, the tests in that spare it most writes.
fn rerun(tree: Option<&Select>, reason: &Reason, context: &Context<'_>) -> Refreshing {
    let (mut routing, dependencies) = (Routing::default(), context.dependencies);
    routing.reads = match tree {
        Some(select) => context.reads(&Bound::of(select, context.catalog), &mut routing.lists),
        None => dependencies.tables.values().map(|(table, _)| dependencies.read(table, None)).collect(),
    };
    Refreshing {
        method: Method::Rerun,
        routing,
        kept: Vec::new(),
        delegate: None,
        reason: format!("it is rerun because {reason}"),
    }
}

fn declared_key(names: &[String], columns: &[String]) -> Result<Vec<usize>> {
    if names.is_empty() {
        return Err(Error::bad_request("a key needs at least one column"));
    }
    names.iter().map(|name| name.as_str().index_in(columns)).collect()
}
