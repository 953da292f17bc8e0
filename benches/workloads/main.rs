//! The workloads of `docs/benchmarks.md`, each as a ratio to a baseline from the same run.
//!
//!     cargo bench                  all that have a target, apart from `replica`
//!     cargo bench -- rooms wide    just these

mod crowd;
mod curve;
mod embedded;
mod everyday;
mod fixture;
mod import;
mod inputs;
mod limits;
mod nesting;
mod outside;
mod peers;
mod pipelined;
mod processes;
mod replica;
mod report;
mod server;
mod stalls;
mod sync;
mod tenants;
mod tpch;
mod writers;

use std::process::{Command, ExitCode};

const USUAL: [(&str, fn()); 28] = [
    ("rooms", embedded::rooms),
    ("wide", embedded::wide),
    ("unwatched", embedded::unwatched),
    ("subscribe", embedded::subscribe),
    ("fan-out", embedded::fan_out),
    ("idle", embedded::idle),
    ("group", embedded::group),
    ("join", embedded::join),
    ("bulk", embedded::bulk),
    ("templates", embedded::templates),
    ("writers", writers::run),
    ("stalls", stalls::run),
    ("tracked", processes::tracked),
    ("outside", outside::run),
    ("elsewhere", outside::elsewhere),
    ("import", import::run),
    ("pipelined", pipelined::run),
    ("server", server::run),
    ("crowd", crowd::run),
    ("tenants", tenants::run),
    ("sync", sync::run),
    ("slow", limits::slow),
    ("inputs", inputs::run),
    ("everyday", everyday::run),
    ("composed", everyday::composed),
    ("screens", everyday::screens),
    ("nesting", nesting::run),
    ("tpch", tpch::run),
];
const ON_REQUEST: [(&str, fn()); 7] = [
    ("composed-tenfold", everyday::composed_tenfold),
    ("scale", limits::scale),
    ("replica", replica::run),
    ("curve", curve::run),
    ("peers", peers::run),
    ("bare-server", server::bare),
    ("server-clients", server::clients),
];

fn main() -> ExitCode {
    let names: Vec<String> =
        std::env::args().skip(1).filter(|argument| !argument.starts_with("--")).collect();
    if let [name] = names.as_slice() {
        let Some((_, workload)) = USUAL.iter().chain(&ON_REQUEST).find(|(known, _)| known == name) else {
            eprintln!("there is no workload {name}");
            return ExitCode::from(2);
        };
        workload();
        return ExitCode::SUCCESS;
    }
    // A process each, so that none inherits another's heap.
    let names = if names.is_empty() { USUAL.map(|(name, _)| name.to_owned()).into() } else { names };
    let run = |name: &&String| {
        !Command::new(std::env::current_exe().unwrap()).arg(name).status().unwrap().success()
    };
    if names.iter().filter(run).count() == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
