//! Drives the engine one step at a time, on one thread and a clock of its own, through seeded interleavings of
//! writes, outside commits, slow readers, subscribers, changes of the schema and ticks.
//!
//! `scenario` draws the queries and the writes, `world` runs them, `client` takes the updates, and `oracle` knows the
//! right rows. `LIVELITE_STEPS` and `LIVELITE_SEED` make a longer run, or another. `LIVELITE_FAULTS` says after how many
//! faults to stop.

mod client;
mod oracle;
mod scenario;
mod world;

use fastrand::Rng;

use world::World;

const STEPS_PER_SEED: u64 = 1500;

fn setting(name: &str, otherwise: u64) -> u64 {
    std::env::var(name).map_or(otherwise, |text| text.parse().unwrap())
}

/// Returns how many batches and how many patches there were.
fn run(seed: u64) -> [u64; 2] {
    let (folder, rng) = (tempfile::tempdir().unwrap(), &mut Rng::with_seed(seed));
    let mut world = World::new(&folder.path().join("db"), rng);
    // A world that often comes to rest shows a row that stays wrong. One that never does shows who starves.
    let steps_between_rests = [25, 100, STEPS_PER_SEED][rng.usize(..3)];
    for step in 1..=STEPS_PER_SEED {
        world.step(rng);
        if step % steps_between_rests == 0 {
            world.come_to_rest();
        }
    }
    world.totals()
}

#[test]
fn a_sync_is_answered_when_a_failed_first_run_ends_the_wait() {
    run(76);
}

#[test]
fn a_new_subscriber_waits_for_a_paused_query_that_is_on_a_reader() {
    run(768);
}

#[test]
fn every_subscriber_is_right_and_none_starves() {
    let (first, seeds) =
        (setting("LIVELITE_SEED", 0), setting("LIVELITE_STEPS", 12_000).div_ceil(STEPS_PER_SEED));
    let (mut batches, mut patches, mut faulty) = (0, 0, Vec::new());
    for seed in first..first + seeds {
        match std::panic::catch_unwind(|| run(seed)) {
            Ok(totals) => (batches, patches) = (batches + totals[0], patches + totals[1]),
            Err(_) => faulty.push(seed),
        }
        if faulty.len() as u64 >= setting("LIVELITE_FAULTS", 1) {
            break;
        }
    }
    println!("{seeds} seeds, {batches} batches, {patches} patches");
    assert!(faulty.is_empty(), "these seeds have a fault: {faulty:?}");
    assert!(batches > 20 * seeds && patches > 50 * seeds, "readers or patches were hardly used");
}
