//! One native peer on one workload of `docs/benchmarks.md`. It checks the peer's rows, and prints the median in ms,
//! or NaN where the peer cannot do the job.

mod dataflow;
mod views;
mod workload;

fn main() {
    let [peer, workload] = [1, 2].map(|at| std::env::args().nth(at).expect("a peer and a workload"));
    println!("{}", if peer == "turso" { views::measure(&workload) } else { dataflow::measure(workload) });
}
