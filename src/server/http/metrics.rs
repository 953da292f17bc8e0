//! Metrics as Prometheus text. No label ever holds a user's text, so their number is fixed.

use std::fmt::Write;
use std::time::SystemTime;

use axum::extract::Extension;
use axum::http::header;
use axum::response::{IntoResponse, Response};

use super::caller::Caller;
use super::response::Failure;
use crate::Database;

/// Outside any tenant's path, a server of many files gives their sums.
pub(super) async fn show(Extension(caller): Extension<Caller>) -> Result<Response, Failure> {
    let service = caller.admit_admin("metrics").await?;
    let db = service.db.clone();
    let text = service.blocking(move || Ok(render(&caller, &db))).await?;
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response())
}

fn render(Caller { server, tenant, .. }: &Caller, db: &Database) -> String {
    let (pool, mut out) = (server.tenants.pool.as_ref().filter(|_| tenant.is_none()), String::new());
    let all = pool.map_or_else(|| db.manager().metrics(), crate::Pool::metrics);
    let connections = match tenant {
        Some(tenant) => server.streams.count(|dispatcher| dispatcher.service.tenant() == Some(tenant)),
        None => server.streams.len(),
    };
    let is_writable = !pool.map_or_else(|| db.write_fault().is_some(), crate::Pool::has_write_fault);
    let mut family = |name: &str, help: &str, samples: &[(String, f64)]| {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        _ = writeln!(out, "# HELP livelite_{name} {help}.\n# TYPE livelite_{name} {kind}");
        samples.iter().for_each(|(labels, value)| _ = writeln!(out, "livelite_{name}{labels} {value}"));
    };
    let mut plain = vec![
        ("version", "The version of the last commit seen", all.version as f64),
        (
            "readable",
            "Whether the database could be read at the last look",
            f64::from(u8::from(db.fault().is_none())),
        ),
        ("writable", "Whether the disk took the last write", f64::from(u8::from(is_writable))),
        ("connections", "Open streams and PostgreSQL connections", connections as f64),
        ("subscriptions", "Subscriptions", all.subscriptions as f64),
        ("keyed_subscriptions", "Subscriptions whose result has a key", all.keyed_subscriptions as f64),
        (
            "stalled_subscriptions",
            "Subscriptions whose query fails for now",
            all.stalled_subscriptions as f64,
        ),
        ("queries", "Distinct queries", all.queries as f64),
        ("templates", "Distinct plans", all.templates as f64),
        ("slow_queries", "Queries that wait for a reader or run on one", all.slow_queries as f64),
        ("feed_listeners", "Listeners to the change feed", all.listeners as f64),
        ("mailbox_fill", "Unread updates", all.mailbox_fill as f64),
        ("memory_bytes", "Results, their state and unsent updates", all.memory_bytes as f64),
        ("wal_looks_total", "Looks at the WAL that found another process's commit", all.wal_looks as f64),
        ("first_runs_total", "First runs of distinct queries", all.first_runs as f64),
        ("reruns_total", "Refreshes by a full run", all.reruns as f64),
        ("commits_total", "Transactions committed", all.commits as f64),
        ("writes_total", "The writes in those transactions", all.writes as f64),
        ("patches_total", "Refreshes by a patch", all.patches as f64),
        ("refresh_seconds_total", "The time of all runs and patches", all.refresh_time.as_secs_f64()),
        ("updates_sent_total", "Updates put into mailboxes", all.updates_sent as f64),
        ("updates_collapsed_total", "Updates that gave way to a catch-up", all.updates_collapsed as f64),
        ("slow_consumers_total", "Times that a connection began to lag", all.slow_consumers as f64),
        (
            "selective_bytes_saved_total",
            "Bytes of values that selective updates left out",
            all.bytes_saved as f64,
        ),
        (
            "query_errors_total",
            "Refreshes that failed because of the query or the data",
            all.query_errors as f64,
        ),
        ("system_errors_total", "Refreshes that failed because of locks or I/O", all.system_errors as f64),
    ];
    if let Some(pool) = pool {
        plain.retain(|(name, ..)| !["version", "readable"].contains(name));
        plain.push(("open_tenants", "Files that are open", pool.open_tenants().len() as f64));
    }
    if let Some(position) = db.replica_position() {
        let moved = position.moved.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        plain.push((
            "replica_position",
            "Litestream's id of the last transaction applied",
            position.txid as f64,
        ));
        plain.push(("replica_moved_timestamp_seconds", "When the position last moved", moved.as_secs_f64()));
    }
    plain.into_iter().for_each(|(name, help, value)| family(name, help, &[(String::new(), value)]));
    let refusals: Vec<_> =
        all.refusals.iter().map(|(code, count)| (format!("{{code=\"{code}\"}}"), *count as f64)).collect();
    family("refusals_total", "What each limit refused", &refusals);
    let unknown: Vec<_> =
        all.wal_unknown.iter().map(|(why, count)| (format!("{{reason=\"{why}\"}}"), *count as f64)).collect();
    family("wal_unknown_total", "Looks at the WAL that could not tell the changed rows", &unknown);
    out
}
