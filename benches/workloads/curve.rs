//! Prints the manual's chart of latency against the number of subscriptions, as SVG.

use crate::embedded::insert_latency;
use crate::fixture::{Fixture, ROOM, rerun};
use crate::report::interleave;

const COUNTS: [(i64, &str); 6] =
    [(1, "1"), (10, "10"), (100, "100"), (1000, "1,000"), (10_000, "10,000"), (100_000, "100,000")];

pub fn run() {
    let times = COUNTS.map(|(count, _)| {
        let ([live, bare], fixture) = (insert_latency(ROOM, count), Fixture::new());
        let connection = fixture.bare("bare.db");
        let [reruns] =
            interleave(3, [(1, &mut || (0..count).map(|room| rerun(&connection, ROOM, [room])).sum())]);
        [bare + reruns, live, bare]
    });
    let (x, y) = (|at: usize| 70 + 90 * at, |micros: f64| 300.0 - 48.0 * micros.log10());
    println!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 680 350" font-family="sans-serif" font-size="13">"#
    );
    println!(
        r#"<title>Latency of one insert against the number of subscriptions</title><rect width="680" height="350" fill="white"/>"#
    );
    for (power, label) in (0..).zip(["1 µs", "10 µs", "100 µs", "1 ms", "10 ms", "100 ms", "1 s"]) {
        let y = y(10f64.powi(power));
        println!(
            r#"<path d="M70 {y}H520" stroke="gainsboro"/><text x="62" y="{y}" dy="4" text-anchor="end">{label}</text>"#
        );
    }
    for (at, (_, label)) in COUNTS.iter().enumerate() {
        println!(r#"<text x="{}" y="320" text-anchor="middle">{label}</text>"#, x(at));
    }
    for (side, (name, colour, shift)) in
        [("rerunning them all", "firebrick", 4), ("livelite", "teal", 0), ("a bare insert", "dimgray", 8)]
            .into_iter()
            .enumerate()
    {
        let points: Vec<String> =
            times.iter().enumerate().map(|(at, times)| format!("{},{:.1}", x(at), y(times[side]))).collect();
        println!(
            r#"<polyline points="{}" fill="none" stroke="{colour}" stroke-width="2"/>"#,
            points.join(" ")
        );
        println!(r#"<text x="528" y="{:.1}" dy="{shift}" fill="{colour}">{name}</text>"#, y(times[5][side]));
    }
    println!(r#"<text x="295" y="342" text-anchor="middle">subscriptions</text></svg>"#);
}
