//! The messages that the server sends.

use std::fmt::Write;

use serde_json::{Value as Json, json};

use super::json::{write_list, write_object, write_string, write_value};
use super::splices;
use crate::{Change, Error, Executed, Explanation, Operation, Row, Rows, SubscriptionInfo, Update, Value};

/// A message from its type, its id and the rest of its fields, each of which starts with a comma.
pub(crate) fn message(kind: &str, id: Option<&str>, fields: &str, more: bool) -> String {
    let mut out = head(kind, id, fields.len());
    out.extend([fields, tail(more)]);
    out
}

fn head(kind: &str, id: Option<&str>, room: usize) -> String {
    let mut out = String::with_capacity(room + 64);
    out.extend([r#"{"type":""#, kind, r#"","id":"#]);
    match id {
        Some(id) => write_string(&mut out, id),
        None => out.push_str("null"),
    }
    out
}

pub(super) fn tail(more: bool) -> &'static str {
    if more { r#","more":true}"# } else { "}" }
}

/// What comes before [`update`] in its message. Subscribers to one result differ only in this.
pub(super) fn update_head(update: &Update, id: Option<&str>, rebinds: u32) -> String {
    let mut out = head(kind_of(update), id, 0);
    _ = write!(out, r#","version":{}"#, update.version());
    if rebinds > 0 {
        _ = write!(out, r#","rebinds":{rebinds}"#);
    }
    out
}

pub(crate) fn fields(object: &Json) -> String {
    object.as_object().into_iter().flatten().map(|(name, value)| format!(r#","{name}":{value}"#)).collect()
}

pub(crate) fn kind_of(update: &Update) -> &'static str {
    match update {
        Update::Snapshot { .. } => "snapshot",
        Update::Delta { .. } => "delta",
        Update::Current { .. } => "current",
        Update::Stalled { .. } => "error",
    }
}

/// An update as a message of its own.
pub(crate) fn whole_update(of: &Update, id: Option<&str>, rebinds: u32, more: bool) -> String {
    update_head(of, id, rebinds) + &update(of, &[]) + tail(more)
}

/// The answer to a `rebind` whose parameters do not fit.
pub(super) fn refused_rebind(id: &str, error: &Error, version: u64, rebinds: u32) -> String {
    let fields =
        format!(r#","version":{version},"rebinds":{rebinds},"refused":true{}"#, error_fields(error, false));
    message("error", Some(id), &fields, false)
}

/// The rows among `formers` are those that may be sent as splices, as they were, by position.
pub(super) fn update(update: &Update, formers: &[(usize, Row)]) -> String {
    let mut out = String::new();
    if let Some(hash) = update.hash() {
        _ = write!(out, r#","hash":"{hash}""#);
    }
    match update {
        Update::Snapshot { rows, key, .. } => {
            _ = write!(out, r#","key":{}"#, json!(key.as_deref()));
            write_rows(&mut out, rows);
        }
        Update::Delta { operations, .. } => {
            out.push_str(r#","ops":"#);
            write_list(&mut out, "[]", operations.iter(), |out, operation| {
                if write_spliced(out, operation, formers).is_none() {
                    write_operation(out, operation);
                }
            });
        }
        Update::Current { .. } => {}
        Update::Stalled { error, .. } => out.push_str(&error_fields(error, false)),
    }
    out
}

fn write_rows(out: &mut String, rows: &Rows) {
    out.push_str(r#","columns":"#);
    write_list(out, "[]", rows.columns(), |out, name| write_string(out, name));
    out.push_str(r#","rows":"#);
    write_list(out, "[]", rows, |out, row| write_list(out, "[]", row.values(), write_value));
}

fn write_operation(out: &mut String, operation: &Operation) {
    let (_, key, row) = match operation {
        Operation::Insert { at, row } => (write!(out, r#"{{"op":"insert","at":{at}"#), &None, Some(row)),
        Operation::Delete { at, key } => (write!(out, r#"{{"op":"delete","at":{at}"#), key, None),
        Operation::Update { at, key, row } => (write!(out, r#"{{"op":"update","at":{at}"#), key, Some(row)),
        Operation::Set { at, key, .. } => (write!(out, r#"{{"op":"update","at":{at}"#), key, None),
        Operation::Move { from, to, key } => {
            (write!(out, r#"{{"op":"move","from":{from},"to":{to}"#), key, None)
        }
    };
    for (name, values) in [(r#","key":"#, key.as_deref()), (r#","row":"#, row.map(Row::values))] {
        if let Some(values) = values {
            out.push_str(name);
            write_list(out, "[]", values, write_value);
        }
    }
    if let Operation::Set { columns, .. } = operation {
        write_set(out, columns.iter().map(|(column, value)| (*column, value)));
    }
    out.push('}');
}

fn write_set<'a>(out: &mut String, columns: impl IntoIterator<Item = (usize, &'a Value)>) {
    out.push_str(r#","set":"#);
    write_list(out, "[]", columns, |out, (column, value)| {
        _ = write!(out, "[{column},");
        write_value(out, value);
        out.push(']');
    });
}

/// Writes nothing unless the operation changes a long text by little.
fn write_spliced(out: &mut String, operation: &Operation, formers: &[(usize, Row)]) -> Option<()> {
    let (Operation::Update { at, key, .. } | Operation::Set { at, key, .. }) = operation else { return None };
    let was = formers[formers.binary_search_by_key(at, |(at, _)| *at).ok()?].1.values();
    let now: Vec<(usize, &Value)> = match operation {
        Operation::Update { row, .. } => row.values().iter().enumerate().collect(),
        Operation::Set { columns, .. } => columns.iter().map(|(column, value)| (*column, value)).collect(),
        _ => return None,
    };
    let (mut set, mut spliced) = (Vec::new(), Vec::new());
    for (column, value) in now.into_iter().filter(|(column, value)| was[*column] != **value) {
        let edits = if let (Value::Text(old), Value::Text(new)) = (&was[column], value) {
            splices::between(old, new)
        } else {
            None
        };
        match edits {
            Some(edits) => spliced.push((column, edits)),
            None => set.push((column, value)),
        }
    }
    (!spliced.is_empty()).then_some(())?;
    _ = write!(out, r#"{{"op":"update","at":{at}"#);
    if let Some(key) = key {
        out.push_str(r#","key":"#);
        write_list(out, "[]", key, write_value);
    }
    write_set(out, set);
    out.push_str(r#","splice":"#);
    write_list(out, "[]", spliced, |out, (column, edits)| {
        let edits: Vec<_> = edits.iter().map(|edit| (edit.at, edit.removed, edit.text)).collect();
        _ = write!(out, "{}", json!([column, edits]));
    });
    out.push('}');
    Some(())
}

fn error_fields(error: &Error, is_final: bool) -> String {
    let mut out = format!(r#","code":"{}","message":"#, error.code());
    write_string(&mut out, error.message());
    if let Some(constraint) = error.constraint() {
        _ = write!(out, r#","constraint":"{}""#, constraint.as_str());
    }
    if let Some(index) = error.index() {
        _ = write!(out, r#","index":{index}"#);
    }
    out + if is_final { r#","final":true"# } else { r#","final":false"# }
}

pub(crate) fn error(id: Option<&str>, error: &Error) -> String {
    message("error", id, &error_fields(error, true), false)
}

pub(crate) fn change(id: Option<&str>, change: &Change) -> String {
    let mut out = format!(
        r#","seq":{},"time":"{}","table":"#,
        change.seq,
        humantime::format_rfc3339_millis(
            std::time::UNIX_EPOCH + change.time.duration_since(web_time::UNIX_EPOCH).unwrap_or_default()
        )
    );
    write_string(&mut out, &change.table);
    _ = write!(out, r#","op":"{}""#, change.kind.as_str());
    for (name, row) in [(r#","before":"#, &change.before), (r#","after":"#, &change.after)] {
        out.push_str(name);
        match row {
            Some(row) => write_object(&mut out, row.columns().iter().zip(row.values())),
            None => out.push_str("null"),
        }
    }
    message("change", id, &out, false)
}

pub(super) fn rows(version: u64, rows: &Rows) -> String {
    let mut out = format!(r#","version":{version}"#);
    write_rows(&mut out, rows);
    out
}

/// The fields of `done` for one write, without the version.
pub(super) fn done(done: &Executed) -> String {
    let mut out = format!(r#","changes":{},"last_insert_rowid":"#, done.changes);
    write_value(&mut out, &done.last_insert_rowid.into());
    if !done.rows.columns().is_empty() {
        write_rows(&mut out, &done.rows);
    }
    out
}

/// The same for a list of writes.
pub(super) fn results(all: &[Executed]) -> String {
    let mut out = String::from(r#","results":"#);
    write_list(&mut out, "[]", all, |out, one| out.extend(["{", &done(one)[1..], "}"]));
    out
}

pub(crate) fn plan(plan: &Explanation) -> String {
    let untracked: Vec<Json> =
        plan.untracked.iter().map(|table| json!({ "table": table.table, "reason": table.reason })).collect();
    let cost = |cost: &crate::WriteCost| json!({ "table": cost.table, "wakes": cost.wakes.as_str(), "effect": cost.effect.as_str() });
    fields(&json!({
        "writes": plan.writes.iter().map(cost).collect::<Vec<_>>(),
        "strategy": plan.strategy.as_str(), "reason": plan.reason, "tables": plan.tables, "key": plan.key,
        "columns": plan.columns, "indexes": plan.indexes, "untracked": untracked, "tree": plan_node(&plan.tree),
    }))
}

fn plan_node(node: &crate::PlanNode) -> Json {
    json!({
        "operator": node.operator.as_str(), "cost": node.cost.as_str(), "tables": node.tables, "detail": node.detail,
        "children": node.children.iter().map(plan_node).collect::<Vec<_>>(),
    })
}

/// As SQL writes it, and cut off after 200 characters.
fn brief_literal(value: &Value) -> String {
    let literal = value.to_literal();
    literal.char_indices().nth(200).map(|(at, _)| format!("{}…", &literal[..at])).unwrap_or(literal)
}

pub(crate) fn subscription(info: &SubscriptionInfo, in_full: bool) -> Json {
    let millis = |time: std::time::Duration| time.as_secs_f64() * 1000.0;
    let mut summary = json!({
        "id": info.id.to_string(), "label": info.label, "connection": info.connection.to_string(), "sql": info.sql,
        "tables": info.tables, "strategy": info.strategy.as_str(), "status": info.status.as_str(), "rows": info.rows,
        "changes_received": info.changes_received, "updates_sent": info.updates_sent,
        "query_errors": info.query_errors, "system_errors": info.system_errors,
        "average_latency_ms": millis(info.average_latency),
    });
    if let Some(parameters) = &info.parameters {
        let brief = |(name, value): &(_, Value)| json!({ "name": name, "value": brief_literal(value) });
        summary["parameters"] = parameters.iter().map(brief).collect();
    }
    let thresholds = json!({ "min_changed_columns": info.selective.min_changed_columns, "max_changed_ratio": info.selective.max_changed_ratio });
    let detail = json!({
        "client_id": info.client_id, "reason": info.reason, "key": info.key, "window_ms": millis(info.window),
        "selective": if info.selective == crate::Selective::OFF { json!(false) } else { thresholds },
        "error": info.error.as_ref().map(|error| json!({ "code": error.code().as_str(), "message": error.message() })),
        "updates_collapsed": info.updates_collapsed, "mailbox_fill": info.mailbox_fill, "bytes_saved": info.bytes_saved,
        "shared_by": info.shared_by, "reruns": info.reruns, "patches": info.patches, "refresh_ms": millis(info.refresh_time),
    });
    if let (Some(summary), Json::Object(detail), true) = (summary.as_object_mut(), detail, in_full) {
        summary.extend(detail);
    }
    summary
}
