//! Runs `tests/fixtures/*.sql`. Comment lines cut a file into parts:
//!
//! - `-- schema`: the starting database.
//! - `-- live {…}`: a query, with its `params`, the `key` that it must report, and whether it must be `patched`.
//! - `-- step [fails] [outside]`: a transaction. `--> N: …` under it is the update that query N, from 0, must get.
//!
//! Every subscriber is also compared with a fresh run after each step. `LIVELITE_BLESS=1` rewrites the `-->` lines.

use std::path::Path;

use livelite::{Params, Strategy, Value};
use serde_json::Value as Json;

use crate::support::{File, Recorder, text};

fn value(json: &Json) -> Value {
    match json {
        Json::Number(number) => number.as_i64().map_or(number.as_f64().into(), Into::into),
        Json::String(text) => text.into(),
        Json::Object(tagged) if tagged.contains_key("$int") => {
            json["$int"].as_str().unwrap().parse::<i64>().unwrap().into()
        }
        Json::Object(_) => serde_json::from_value::<Vec<u8>>(json["bytes"].clone()).unwrap().into(),
        _ => Value::Null,
    }
}

/// Returns the file as it should be.
fn run(source: &str) -> String {
    let mut parts: Vec<(&str, String)> = Vec::new();
    for line in source.lines().filter(|line| !line.starts_with("-->")) {
        match parts.last_mut() {
            Some((_, body))
                if !["-- schema", "-- live", "-- step"].iter().any(|mark| line.starts_with(mark)) =>
            {
                *body += &format!("{line}\n")
            }
            _ => parts.push((line, String::new())),
        }
    }
    let file = File::with(&parts[1].1);
    let (db, mut lives, mut written) = (file.open(), Vec::new(), String::new());
    for (head, body) in &parts {
        written += &format!("{head}\n{body}");
        if let Some(options) = head.strip_prefix("-- live") {
            let options: Json = serde_json::from_str(options).unwrap_or_default();
            let params = match &options["params"] {
                Json::Object(named) => Params::named(named.iter().map(|(name, json)| (name, value(json)))),
                list => Params::Positional(list.as_array().into_iter().flatten().map(value).collect()),
            };
            let plan = db.explain(body, params.clone()).unwrap();
            assert!(
                options["patched"] != true || plan.strategy != Strategy::Rerun,
                "{}: {body}",
                plan.reason
            );
            assert!(
                options.get("key").is_none_or(|key| *key == serde_json::json!(plan.key)),
                "the key is {:?}: {body}",
                plan.key
            );
            lives.push((Recorder::new(&db, body, params.clone()), body, params));
        } else if head.starts_with("-- step") {
            if head.contains("outside") {
                file.outside(body)
            } else {
                assert_eq!(db.execute(body, ()).is_err(), head.contains("fails"), "{body}")
            }
            db.sync().unwrap();
            for (number, (recorder, sql, params)) in lives.iter_mut().enumerate() {
                written.extend(recorder.updates().iter().map(|update| format!("--> {number}: {update}\n")));
                let sorted = |rows: &livelite::Rows| {
                    let mut rows: Vec<_> = rows.iter().map(|row| format!("{:?}", row.values())).collect();
                    rows.sort();
                    rows
                };
                match db.query(sql, params.clone()) {
                    Ok(fresh) if sql.contains("ORDER BY") || sql.contains("newest") => {
                        assert_eq!(recorder.rows(), text(&fresh), "{sql}after {body}")
                    }
                    Ok(fresh) => {
                        assert_eq!(sorted(recorder.replica.rows()), sorted(&fresh), "{sql}after {body}")
                    }
                    Err(error) => {
                        assert_eq!(recorder.replica.error().map(livelite::Error::code), Some(error.code()))
                    }
                }
            }
        }
    }
    written
}

#[test]
fn every_fixture_gets_its_expected_updates() {
    let files: Vec<_> = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/fixtures")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert!(files.len() >= 10);
    for path in files {
        let source = std::fs::read_to_string(&path).unwrap().replace("\r\n", "\n");
        let written = run(&source);
        if std::env::var_os("LIVELITE_BLESS").is_some() {
            std::fs::write(&path, written).unwrap();
        } else if let Some((number, (got, expected))) =
            (1..).zip(written.lines().chain([""]).zip(source.lines().chain([""]))).find(|(_, (a, b))| a != b)
        {
            panic!("{}, line {number}:\nexpected {expected}\n     got {got}", path.display());
        }
    }
}
