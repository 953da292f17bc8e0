//! Every strategy against a rerun. `LIVELITE_STEPS` and `LIVELITE_SEED` make a longer run, or another.

mod model;

use std::cell::RefCell;

use livelite::Strategy;
use proptest::prelude::any;
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// A case of this many bytes has some 130 transactions.
const BYTES: usize = 3500;

fn setting(name: &str, otherwise: u64) -> u64 {
    std::env::var(name).map_or(otherwise, |text| text.parse().unwrap())
}

#[test]
fn every_strategy_equals_a_rerun() {
    let steps = setting("LIVELITE_STEPS", 4000);
    let config = Config {
        cases: (steps / 100) as u32,
        rng_seed: RngSeed::Fixed(setting("LIVELITE_SEED", 1)),
        max_shrink_iters: setting("LIVELITE_SHRINK", 300) as u32,
        failure_persistence: None,
        ..Config::default()
    };
    let all = RefCell::new(model::Tally::default());
    let outcome =
        TestRunner::new(config).run(&proptest::collection::vec(any::<u8>(), BYTES..=BYTES), |bytes| {
            let (tally, mut all) = (model::run(&bytes), all.borrow_mut());
            (all.steps, all.patches, all.reruns) =
                (all.steps + tally.steps, all.patches + tally.patches, all.reruns + tally.reruns);
            all.disguised += tally.disguised;
            all.strategies.extend(tally.strategies);
            Ok(())
        });
    if let Err(proptest::test_runner::TestError::Fail(reason, _)) = &outcome {
        panic!("{reason}");
    }
    let all = all.into_inner();
    let share = |strategy| {
        all.strategies.iter().filter(|&&used| used == strategy).count() as f64 / all.strategies.len() as f64
    };
    println!(
        "{} steps, {} patches, {} reruns; {:.1}% of queries are rerun",
        all.steps,
        all.patches,
        all.reruns,
        100.0 * share(Strategy::Rerun)
    );
    assert!(all.disguised as usize > all.strategies.len() / 8, "{} with keywords for names", all.disguised);
    assert!(outcome.is_ok() && all.steps >= steps && 5 * all.patches > all.reruns);
    assert!(
        [Strategy::Rows, Strategy::Window, Strategy::Groups, Strategy::Rerun]
            .into_iter()
            .all(|strategy| share(strategy) > 0.05)
    );
}
