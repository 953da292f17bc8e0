//! The chat's messages, and timing.

use std::time::{Duration, Instant};

pub const MESSAGES: i64 = 100_000;
pub const WIDE_ROWS: i64 = 50_000;

/// Its room, time, id and body.
pub type Message = (i64, i64, i64, String);

pub fn messages() -> Vec<Message> {
    (1..=MESSAGES).map(|id| (id % 1000, id, id, format!("message number {id}"))).collect()
}

pub fn arriving(step: i64, rooms: i64) -> Message {
    (step * 7919 % rooms, 10_000_000 + step, MESSAGES + step, "a new message".into())
}

/// Changes one of the first rows, which every other time moves. Returns it as it was and as it is.
pub fn edit(messages: &mut [Message], step: i64) -> [Message; 2] {
    let message = &mut messages[(step * 7919 % WIDE_ROWS) as usize];
    let old = message.clone();
    if step % 2 == 0 {
        message.1 = 10_000_000 + step
    } else {
        message.3 = format!("edit {step}")
    }
    [old, message.clone()]
}

/// The count and the sum of the times, for each of ten groups.
pub fn groups(messages: &[Message]) -> Vec<(i64, i64, i64)> {
    let of = |group| messages.iter().filter(move |message| message.0 % 10 == group);
    (0..10).map(|group| (group, of(group).count() as i64, of(group).map(|message| message.1).sum())).collect()
}

/// Up to 30,000 samples in three seconds. The first half only warms up.
pub fn median(mut work: impl FnMut(i64)) -> f64 {
    let (end, mut samples) = (Instant::now() + Duration::from_secs(3), Vec::new());
    while samples.len() < 5 || samples.len() < 30_000 && Instant::now() < end {
        let started = Instant::now();
        work(samples.len() as i64 + 1);
        samples.push(started.elapsed().as_secs_f64() * 1000.0);
    }
    let mut kept = samples.split_off(samples.len() / 2);
    kept.sort_by(f64::total_cmp);
    kept[kept.len() / 2]
}
