//! Several devices and a server under one seed, with a network that cuts, delays and repeats.
//!
//! After every step, each device has to equal its shapes' rows at some commit of the server, with its pending writes run on top.
//! `scenario` has the application, `world` takes the steps, and `oracle` judges with plain SQLite.

mod oracle;
mod scenario;
mod world;

/// A longer life would only make the tables larger.
const STEPS_PER_WORLD: u64 = 500;

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok()?.parse().ok()
}

#[test]
fn every_device_shows_a_commit_of_the_server_under_its_pending_writes() {
    let (first, steps) = (setting("LIVELITE_SEED").unwrap_or(1), setting("LIVELITE_STEPS").unwrap_or(15_000));
    let mut totals = world::Totals::default();
    for seed in first..first + steps.div_ceil(STEPS_PER_WORLD) {
        // After a panic, closing its databases would wait for jobs that nobody runs.
        let mut world = std::mem::ManuallyDrop::new(world::World::new(seed));
        (0..STEPS_PER_WORLD).for_each(|_| world.step());
        world.settle(&mut totals);
        drop(std::mem::ManuallyDrop::into_inner(world));
    }
    println!("{totals:?}");
    assert!(totals.accepted > steps / 50 && totals.refused > steps / 500, "{totals:?}");
}
