//! Planning on a reader, so that a query that takes long to plan holds up neither the writer nor the engine.

use std::sync::Arc;

use super::access::Wait;
use crate::database::shared::Shared;
use crate::engine::Engine;
use crate::error::{Error, ErrorCode, Result};
use crate::plan::{Plan, Template};
use crate::queries::Planner;
use crate::sqlite::{Catalog, Session};

impl Shared {
    /// A [request](Self::request) that may need a new plan. If it does, it is given up, and made again once the plan is there.
    pub(in crate::database) fn request_with_plan<T>(
        &self,
        wait: Wait,
        work: impl Fn(&Session, &mut Engine, &mut Planner<'_>) -> Result<T>,
    ) -> Result<T> {
        let plan_here = |template: &Template, session: &Session, catalog: &Catalog| {
            self.config.plan(template, session, catalog).map(Arc::new)
        };
        let mut wanted = None;
        let outcome = self.request_within(wait, |session, engine| {
            work(session, engine, &mut |template, catalog| {
                if !self.can_plan_apart(catalog) {
                    return plan_here(template, session, catalog);
                }
                wanted = Some((template.clone(), catalog.clone()));
                Err(Error::new(ErrorCode::Internal, "the query has no plan yet"))
            })
        });
        let Some((planned, schema)) = wanted else { return outcome };
        let plan = self.plan_apart(&planned, &schema)?;
        self.request_within(wait, |session, engine| {
            work(session, engine, &mut |template, catalog| match &plan {
                Some(plan) if Arc::ptr_eq(catalog, &schema) && template.key == planned.key => {
                    Ok(plan.clone())
                }
                _ => plan_here(template, session, catalog),
            })
        })
    }

    /// A reader has none of the writer's TEMP tables and views.
    fn can_plan_apart(&self, catalog: &Catalog) -> bool {
        self.reading.readers.are_usable() && !catalog.has_temporary()
    }

    /// A plan that holds if the schema is still `catalog` afterwards. None where the writer has to try, and to name any error.
    pub(in crate::database) fn plan_apart(
        &self,
        template: &Template,
        catalog: &Catalog,
    ) -> Result<Option<Arc<Plan>>> {
        if !self.can_plan_apart(catalog) {
            return Ok(None);
        }
        let started = web_time::Instant::now();
        match self.read(|session| self.config.plan(template, session, catalog)) {
            // The writer would be held for as long.
            Err(error)
                if matches!(error.code(), ErrorCode::Timeout | ErrorCode::TooLarge)
                    || !error.is_passing() && started.elapsed() > self.config.slow_time =>
            {
                Err(self.refused(error))
            }
            plan => Ok(plan.ok().map(Arc::new)),
        }
    }
}
