//! What a device may show, worked out with plain SQLite and none of the product's code.

use std::collections::BTreeSet;

use rusqlite::{Connection, Statement};
use serde_json::Value as Json;

use super::scenario::{DEVICE_TABLES, FOLLOWS, LOGGED, SHAPES, WRITES};
use crate::Value;

pub(super) type Table = Vec<Vec<Value>>;

fn bind(statement: &mut Statement<'_>, user: &str, params: &Json) {
    for at in 1..=statement.parameter_count() {
        let name = &statement.parameter_name(at).unwrap()[1..];
        let value = if name == "jwt_sub" { Value::from(user) } else { params[name].as_i64().unwrap().into() };
        statement.raw_bind_parameter(at, value.as_param()).unwrap();
    }
}

fn run(
    connection: &Connection,
    sql: &str,
    user: &str,
    params: &Json,
) -> rusqlite::Result<(Vec<String>, Table)> {
    let mut statement = connection.prepare_cached(sql)?;
    bind(&mut statement, user, params);
    let values = |row: &rusqlite::Row<'_>| (0..row.as_ref().column_count()).map(|at| row.get(at)).collect();
    let rows = statement.raw_query().mapped(values).collect::<Result<_, _>>()?;
    Ok(((0..statement.column_count()).map(|at| statement.column_name(at).unwrap().into()).collect(), rows))
}

/// A device's tables, or None while it has none. `people` has four columns or three.
pub(super) fn contents(connection: &Connection) -> Option<[(Vec<String>, Table); 3]> {
    let read = |table| run(connection, &format!("SELECT * FROM {table} ORDER BY 1, 2"), "", &Json::Null).ok();
    Some([read("items")?, read("people")?, read("log")?])
}

/// One user's part of one commit of the server: the columns and the rows of each of `FOLLOWS`.
#[derive(PartialEq)]
pub(super) struct View(Vec<(Vec<String>, Table)>);

impl View {
    pub(super) fn of(server: &Connection, user: &str) -> Self {
        let rows = |(shape, odd): (usize, Option<i64>)| {
            run(server, SHAPES[shape].2, user, &serde_json::json!({ "odd": odd })).unwrap()
        };
        Self(FOLLOWS.map(rows).into())
    }

    /// The serials of the user's writes that have run.
    pub(super) fn serials(&self) -> BTreeSet<i64> {
        let serial = |row: &Vec<Value>| match row[1..] {
            [Value::Integer(serial), Value::Integer(1)] => serial,
            _ => panic!("a write has run more than once: {row:?}"),
        };
        self.0[0].1.iter().map(serial).collect()
    }
}

pub(super) struct Oracle(Connection);

impl Oracle {
    pub(super) fn new() -> Self {
        let connection = Connection::open_in_memory().unwrap();
        connection.set_prepared_statement_cache_capacity(64);
        connection.execute_batch(DEVICE_TABLES).unwrap();
        Self(connection)
    }

    /// What a device shows that holds these of `FOLLOWS`, with these writes pending.
    pub(super) fn expected(
        &self,
        view: &View,
        held: &[usize],
        user: &str,
        pending: &[Json],
    ) -> [(Vec<String>, Table); 3] {
        let db = &self.0;
        db.execute_batch("BEGIN").unwrap();
        for &follow in held {
            let (table, (columns, rows)) = (SHAPES[FOLLOWS[follow].0].1, &view.0[follow]);
            let unshown: Vec<&str> = ["phone", "extra"]
                .into_iter()
                .filter(|name| table == "people" && !columns.iter().any(|own| own == name))
                .collect();
            let (names, nulls) = (
                unshown.iter().map(|name| format!(", {name}")).collect::<String>(),
                ", NULL".repeat(unshown.len()),
            );
            let (list, marks) = (columns.join(", "), vec!["?"; columns.len()].join(", "));
            let set =
                columns.iter().map(|name| format!("{name} = excluded.{name}")).collect::<Vec<_>>().join(", ");
            let mut put = db.prepare_cached(&format!("INSERT INTO {table} ({list}{names}) VALUES ({marks}{nulls}) ON CONFLICT DO UPDATE SET {set}")).unwrap();
            rows.iter().for_each(|row| {
                _ = put.execute(rusqlite::params_from_iter(row.iter().map(Value::as_param))).unwrap()
            });
        }
        for write in pending.iter().filter(|write| write["name"] != "reveal") {
            let sql = WRITES.iter().find(|(name, _)| write["name"] == *name).unwrap().1;
            db.execute_batch("SAVEPOINT write").unwrap();
            let outcome = [LOGGED]
                .into_iter()
                .chain(sql.split("; "))
                .try_for_each(|sql| run(db, sql, user, &write["params"]).map(drop));
            db.execute_batch(if outcome.is_ok() {
                "RELEASE write"
            } else {
                "ROLLBACK TO write; RELEASE write"
            })
            .unwrap();
        }
        let mut expected = contents(db).unwrap();
        db.execute_batch("ROLLBACK").unwrap();
        if !view.0[5].0.iter().any(|name| name == "extra") {
            expected[1].0.pop();
            expected[1].1.iter_mut().for_each(|row| _ = row.pop());
        }
        expected
    }
}
