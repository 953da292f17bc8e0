//! Queries from SQLite's grammar against the user's own SQL, run plainly.
//!
//! `LIVELITE_STEPS` and `LIVELITE_SEED` make a longer run, or another. `LIVELITE_FAULTS` says after how many faults to stop.

mod case;
mod exprs;
mod judge;
mod selects;
mod sql;
mod tables;

use case::Case;
use judge::Tally;

/// What a case may switch off.
const SWITCHES: [&str; 17] = [
    "right_joins",
    "left_joins",
    "unwrap",
    "drop_order",
    "compounds",
    "having",
    "split_groups",
    "inherit_order",
    "first_rows",
    "json_arrays",
    "totals",
    "membership",
    "split_right_joins",
    "split_alternatives",
    "split_left_joins",
    "split_subqueries",
    "keep",
];

fn setting(name: &str, otherwise: u64) -> u64 {
    std::env::var(name).map_or(otherwise, |text| text.parse().unwrap())
}

fn fault(case: &Case, tally: &mut Tally) -> Option<String> {
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| judge::run(case, tally)));
    outcome.unwrap_or_else(|_| Err("it panicked".into())).err()
}

#[test]
fn every_subscriber_holds_what_a_plain_run_returns() {
    let (mut tally, mut faults) = (Tally::default(), 0);
    for seed in setting("LIVELITE_SEED", 0).. {
        if tally.steps >= setting("LIVELITE_STEPS", 5000) || faults >= setting("LIVELITE_FAULTS", 1) {
            break;
        }
        let case = Case::new(seed, &SWITCHES);
        if let Some(first) = fault(&case, &mut tally) {
            let small = case.shrunk(|case| fault(case, &mut Tally::default()).is_some());
            println!("== seed {seed}: {}\n{small}", fault(&small, &mut Tally::default()).unwrap_or_default());
            // Shrinking can arrive at a query whose answer is open.
            println!("-- before shrinking: {first}");
            faults += 1;
        }
    }
    println!("{tally:?}");
    assert_eq!(faults, 0);
    assert!(2 * tally.patches > tally.reruns, "too few refreshes were patches");
    assert!(tally.respelled <= 1 + tally.steps / 20_000, "too many numbers have another type than SQLite's");
    assert!(tally.open < tally.subscriptions / 10, "too many answers were open");
}
