use diesel::connection::SimpleConnection;
use diesel::prelude::*;
use livelite::diesel::{publish_commits, select};
use livelite::{Database, LiveState};

use crate::support::*;

diesel::table!(users (id) { id -> Integer, name -> Text });
diesel::table!(messages (id) { id -> Integer, room -> Integer, author -> Nullable<Integer>, body -> Text });
diesel::joinable!(messages -> users (author));
diesel::allow_tables_to_appear_in_same_query!(messages, users);

#[derive(Debug, PartialEq, Queryable, Selectable)]
struct User {
    id: i32,
    name: String,
}

#[derive(Debug, PartialEq, Queryable, Selectable)]
struct Message {
    id: i32,
    body: String,
}

/// livelite never looks by itself, so only `publish_commits` can bring an update.
fn open(file: &File) -> (Database, SqliteConnection) {
    let db = Database::builder().only_writer(true).open(&file.path).unwrap();
    let mut connection = SqliteConnection::establish(file.path.to_str().unwrap()).unwrap();
    connection.set_instrumentation(publish_commits(&db));
    (db, connection)
}

#[test]
fn each_kind_of_commit_is_patched_typed_and_there_when_the_write_returns() {
    let file = File::with(CHAT);
    let (db, mut connection) = open(&file);
    let room = messages::table
        .left_join(users::table)
        .filter(messages::room.eq(1))
        .order(messages::id)
        .select((Message::as_select(), Option::<User>::as_select()));
    let count = select::<SqliteConnection, i64, _>(messages::table.count()).one();
    let mut live = db.live((select::<SqliteConnection, (Message, Option<User>), _>(room), count));

    let add =
        || diesel::insert_into(messages::table).values((messages::room.eq(1), messages::body.eq("new")));
    type Write<'a> = &'a dyn Fn(&mut SqliteConnection) -> QueryResult<()>;
    let writes: [Write<'_>; 6] = [
        &|connection| add().execute(connection).map(drop),
        &|connection| add().returning(messages::id).get_result::<i32>(connection).map(drop),
        &|connection| add().returning(messages::id).get_results::<i32>(connection).map(drop),
        &|connection| connection.batch_execute("BEGIN; DELETE FROM messages WHERE id = 1; COMMIT"),
        &|connection| diesel::update(users::table).set(users::name.eq("x")).execute(connection).map(drop),
        &|connection| connection.immediate_transaction(|connection| add().execute(connection).map(drop)),
    ];
    for (number, write) in writes.iter().enumerate() {
        let before = db.manager().metrics();
        write(&mut connection).unwrap();
        live.latest();
        let rerun = (room.load(&mut connection), messages::table.count().get_result(&mut connection));
        assert_eq!(live.value(), Some(&(rerun.0.unwrap(), rerun.1.unwrap())), "write {number}");
        let after = db.manager().metrics();
        assert!(after.patches > before.patches && after.reruns == before.reruns, "write {number}");
    }
}

#[test]
fn parameters_and_values_of_each_class_arrive_unchanged() {
    use diesel::sql_types::{BigInt, Binary, Bool, Double, Nullable, Text};
    let file = File::with(CHAT);
    let (db, mut connection) = open(&file);
    type Row = (i64, f64, String, Vec<u8>, bool, Option<String>);
    let query = || {
        diesel::select((
            i64::MIN.into_sql::<BigInt>(),
            (0.1 + 0.2).into_sql::<Double>(),
            "it's\0 ü ?".into_sql::<Text>(),
            vec![0_u8, 255].into_sql::<Binary>(),
            true.into_sql::<Bool>(),
            None::<String>.into_sql::<Nullable<Text>>(),
        ))
    };
    let live = db.live(select::<SqliteConnection, Row, _>(query()).one());
    assert_eq!(live.state(), LiveState::Ready(&query().get_result::<Row>(&mut connection).unwrap()));
}

#[test]
fn many_rows_load_and_a_row_that_does_not_fit_fails_the_result() {
    let file = File::with(CHAT);
    let (db, mut connection) = open(&file);
    let fill = "WITH RECURSIVE n(i) AS (SELECT 3 UNION ALL SELECT i + 1 FROM n WHERE i < 5000) INSERT INTO users SELECT i, i FROM n";
    connection.batch_execute(fill).unwrap();
    let mut live = db.live(select::<SqliteConnection, User, _>(users::table.order(users::id).into_boxed()));
    db.sync().unwrap();
    assert_eq!(live.latest(), LiveState::Ready(&users::table.load(&mut connection).unwrap()));

    connection.batch_execute("UPDATE users SET name = NULL WHERE id = 1").unwrap();
    db.sync().unwrap();
    let state = live.latest();
    assert!(matches!(state, LiveState::Failed(error) if error.message().contains("null")), "{state:?}");
}
