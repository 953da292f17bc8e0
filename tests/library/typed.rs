//! Rows in the application's own types.

use std::collections::{BTreeMap, HashSet};

use livelite::{Database, List, ListChange};
use serde::Deserialize;

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct Task {
    id: i64,
    rank: u8,
    notes: Vec<Note>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct Note {
    id: i64,
    is_read: bool,
}

const TASKS: &str = "SELECT id, rank, 'wide' AS a, 'enough' AS b,
    (SELECT json_group_array(json_object('id', id, 'is_read', is_read)) FROM notes WHERE task = tasks.id) AS notes
    FROM tasks ORDER BY rank, id";

fn database() -> Database {
    let db = Database::open_in_memory().unwrap();
    db.execute_batch(
        "CREATE TABLE tasks (id INTEGER PRIMARY KEY, rank); CREATE TABLE notes (id INTEGER PRIMARY KEY, task, is_read)",
    )
    .unwrap();
    db
}

#[test]
fn a_list_and_a_view_of_its_changes_equal_a_rerun() {
    let (db, mut dice) = (database(), fastrand::Rng::with_seed(1));
    let mut live = db.subscribe(TASKS, ()).unwrap();
    let (mut list, mut view, mut kinds) = (List::<Task>::new(), Vec::new(), HashSet::new());
    for _ in 0..300 {
        let (id, other) = (dice.i64(0..9), dice.i64(0..9));
        let write = match dice.u8(0..5) {
            0 => format!("DELETE FROM tasks WHERE id = {id}"),
            1 | 2 => format!("REPLACE INTO tasks VALUES ({id}, {other})"),
            _ => format!("REPLACE INTO notes VALUES ({id}, {other}, {})", dice.bool()),
        };
        db.execute(&write, ()).unwrap();
        while let Some(update) = live.try_recv().unwrap() {
            let follow = |change, items: &[Task]| {
                kinds.insert(std::mem::discriminant(&change));
                match change {
                    ListChange::Inserted(at) => view.insert(at, items[at].clone()),
                    ListChange::Removed(at) => drop(view.remove(at)),
                    ListChange::Updated(at) => view[at] = items[at].clone(),
                    ListChange::Moved(from, to) => {
                        let item = view.remove(from);
                        view.insert(to, item);
                    }
                    _ => view = items.to_vec(),
                }
                assert_eq!(view, items);
            };
            list.apply_with(&update, follow).unwrap();
        }
        let rerun: Vec<Task> =
            db.query(TASKS, ()).unwrap().iter().map(|row| row.deserialize().unwrap()).collect();
        assert_eq!(*list, rerun);
    }
    assert_eq!(kinds.len(), 5);
}

#[test]
fn a_row_that_does_not_fit_is_an_error_until_it_is_gone() {
    let db = database();
    let (mut live, mut list) = (db.subscribe(TASKS, ()).unwrap(), List::<Task>::new());
    list.apply(&live.try_recv().unwrap().unwrap()).unwrap();
    let mut after = |write| {
        db.execute(write, ()).unwrap();
        list.apply(&live.try_recv().unwrap().unwrap()).map(<[_]>::len).ok()
    };
    assert_eq!(after("INSERT INTO tasks VALUES (1, 'high')"), None);
    assert_eq!(after("INSERT INTO tasks VALUES (2, 2)"), None);
    assert_eq!(after("UPDATE tasks SET rank = 1 WHERE id = 1"), Some(2));
}

#[test]
fn json_columns_are_read_into_nested_types() {
    #[derive(Debug, PartialEq, Deserialize)]
    enum Shape {
        Dot,
        Line { length: u8 },
    }
    type Columns = (Option<Note>, Vec<Vec<u8>>, BTreeMap<String, Shape>, Shape, String);
    let sql = r#"SELECT json_object('id', 1, 'is_read', 1), json_array('[1]', json_array(2)), '{"a":"Dot"}',
        '{"Line":{"length":2}}', '[]'"#;
    let rows = database().query(sql, ()).unwrap();
    let (note, shapes) = (Note { id: 1, is_read: true }, BTreeMap::from([("a".into(), Shape::Dot)]));
    assert_eq!(
        rows[0].deserialize::<Columns>().unwrap(),
        (Some(note), vec![vec![1], vec![2]], shapes, Shape::Line { length: 2 }, "[]".into())
    );
    let error = database().query("SELECT '[1'", ()).unwrap()[0].deserialize::<(Vec<u8>,)>().unwrap_err();
    assert!(error.to_string().contains("not JSON"), "{error}");
}

#[test]
fn flattened_fields_take_booleans_and_json() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Outer {
        #[serde(flatten)]
        note: Note,
        #[serde(flatten)]
        rest: Rest,
    }
    #[derive(Debug, PartialEq, Deserialize)]
    struct Rest {
        tags: Vec<u8>,
        text: String,
        is_new: Option<bool>,
    }
    let rows = database().query("SELECT 1 id, 1 is_read, '[1]' tags, '[1]' text, 0 is_new", ()).unwrap();
    let rest = Rest { tags: vec![1], text: "[1]".into(), is_new: Some(false) };
    assert_eq!(rows[0].deserialize(), Ok(Outer { note: Note { id: 1, is_read: true }, rest }));

    let rows = database().query("SELECT 1 id, 1 is_read, '[]' tags, 1 text, 0 is_new", ()).unwrap();
    let error = rows[0].deserialize::<Outer>().unwrap_err().to_string();
    assert!(error.starts_with("cannot read column text:"), "{error}");
}

#[test]
fn an_error_names_its_column() {
    let rows = database().query("SELECT 1 id, 300 rank, '[]' notes", ()).unwrap();
    for error in [rows[0].deserialize::<Task>().unwrap_err(), rows[0].deserialize::<(u8, u8)>().unwrap_err()]
    {
        assert!(error.to_string().starts_with("cannot read column rank:"), "{error}");
    }
}

#[test]
fn updates_states_and_errors_serialize() {
    use serde_json::{json, to_value};
    let db = database();
    let mut tasks = db.subscribe("SELECT id, rank FROM tasks", ()).unwrap();
    db.execute("INSERT INTO tasks VALUES (1, NULL)", ()).unwrap();
    let [snapshot, delta] = [(); 2].map(|()| to_value(tasks.try_recv().unwrap()).unwrap());
    assert_eq!((&snapshot["type"], &snapshot["rows"]), (&json!("snapshot"), &json!([])));
    assert_eq!(delta["operations"], json!([{ "op": "insert", "at": 0, "row": { "id": 1, "rank": null } }]));
    assert_eq!(to_value(ListChange::Moved(1, 2)).unwrap(), json!({ "type": "moved", "at": [1, 2] }));

    let state = |sql: &str| to_value(db.live(livelite::Select::<i64>::value(sql)).state()).unwrap();
    assert_eq!(state("SELECT 7"), json!({ "status": "ready", "value": 7 }));
    assert_eq!(state("SELECT * FROM nowhere")["value"]["code"], "unknown_table");
}
