//! Random schemas, queries and writes, drawn from a string of bytes, with every subscriber
//! compared with a plain rerun after each transaction. The property test and a fuzzer share it.

mod disguise;
mod generate;
mod judge;

use std::time::Duration;

use disguise::Disguise;
use generate::{Dice, Query};
use judge::Judged;
use livelite::rusqlite::Connection;
use livelite::{Database, Strategy, Track};

#[derive(Debug, Default)]
pub struct Tally {
    pub steps: u64,
    pub disguised: u64,
    pub patches: u64,
    pub reruns: u64,
    pub strategies: Vec<Strategy>,
}

pub fn run(bytes: &[u8]) -> Tally {
    let (mut dice, mut tally) = (Dice::new(bytes), Tally::default());
    let (on_file, tracked, on_readers) = (dice.chance(3), dice.chance(2), dice.chance(4));
    let folder = tempfile::tempdir().unwrap();
    let path = if on_file { folder.path().join("model.db") } else { ":memory:".into() };
    let builder = Database::builder().poll_interval(Duration::from_secs(3600)).pragma("synchronous", "OFF");
    let builder = builder.always_rerun(dice.chance(6));
    let db = builder.slow_after(if on_readers { 150 } else { u64::MAX }, Duration::MAX).open(&path).unwrap();
    let outsider = Connection::open(&path).unwrap();
    let disguise = Disguise::new(&mut dice);
    let mut story = dice.schema() + &disguise.schema();
    outsider.execute_batch("PRAGMA synchronous = OFF").unwrap();
    db.execute_batch(&story).unwrap();
    if tracked {
        db.track(&Track::all()).unwrap();
    }
    let mut mirror = dice.chance(2).then(|| judge::Mirror::new(&db, on_file && tracked));

    let mut queries = Vec::new();
    for _ in 0..6 {
        let (mut query, style) = (dice.query(), dice.below(9));
        let [sql, without_limit] = [&query.sql, &query.without_limit].map(|sql| disguise.apply(sql, style));
        // Without a table before it, such a name is the clock.
        let names_clock =
            [" CURRENT_", "(CURRENT_", "\nCURRENT_", "/CURRENT_"].iter().any(|name| sql.contains(name));
        if dice.chance(2) && !names_clock && db.explain(&sql, ()).is_ok() {
            let [plain, disguised] = [&query.sql, &sql].map(|sql| db.explain(sql, ()).unwrap());
            assert!(
                !disguised.reason.contains("does not analyse") || plain.reason == disguised.reason,
                "{sql}"
            );
            query = Query { sql, without_limit, ..query };
            tally.disguised += 1;
        }
        for _ in 0..if query.params == 0 { 1 } else { [3, 3, 7][dice.below(3)] } {
            queries.push(Judged::new(&db, query.clone(), dice.params(query.params)));
        }
        tally.strategies.push(db.explain(&query.sql, ()).unwrap().strategy);
    }
    loop {
        db.sync().unwrap();
        Judged::check_all(&mut queries, &db, &story);
        mirror.iter_mut().for_each(|mirror| mirror.check(&db, &story));
        if dice.is_spent() {
            break;
        } else if dice.chance(20) {
            let at = dice.below(queries.len());
            queries[at].rebind(&mut dice);
            continue;
        }
        let statements = dice.transaction();
        story += &format!("\n-- step\n{}", statements.join("\n"));
        // A statement that fails leaves the transaction open, and the rest of it commits.
        let run_all =
            |connection: &Connection| statements.iter().for_each(|sql| _ = connection.execute_batch(sql));
        if on_file && dice.chance(2) && mirror.as_ref().is_none_or(|mirror| mirror.hears_outsiders) {
            outsider.execute_batch("BEGIN IMMEDIATE").unwrap();
            run_all(&outsider);
            outsider.execute_batch("COMMIT").unwrap();
        } else {
            let is_abandoned = dice.chance(15);
            _ = db.write(|tx| {
                run_all(tx);
                if is_abandoned {
                    Err(livelite::Error::new(livelite::ErrorCode::Sql, "abandoned"))
                } else {
                    Ok(())
                }
            });
        }
        tally.steps += 1;
    }
    let metrics = db.manager().metrics();
    Tally { patches: metrics.patches, reruns: metrics.reruns, ..tally }
}
