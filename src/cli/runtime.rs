//! The async runtime, and the signals that stop it.

use super::outcome::Outcome;

/// Runs async work. SQLite compiles deep expressions by recursion, so threads get large stacks.
pub(super) fn block_on<T>(work: impl Future<Output = Outcome<T>>) -> Outcome<T> {
    tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .thread_stack_size(8 << 20)
        // A few for each of the files that a pool may have open. They start only while requests wait for locks.
        .max_blocking_threads(10_000)
        .build()?
        .block_on(work)
}

/// Has each SIGHUP call `reload`, on a thread that may block.
pub(super) fn on_hangup(reload: impl Fn() + Clone + Send + 'static) -> Outcome {
    #[cfg(unix)]
    {
        let mut hangup = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup())?;
        tokio::spawn(async move {
            while hangup.recv().await.is_some() {
                _ = tokio::task::spawn_blocking(reload.clone()).await;
            }
        });
    }
    #[cfg(not(unix))]
    drop(reload);
    Ok(())
}

/// For a command without a runtime: at SIGINT or SIGTERM, closes the database and ends the process.
pub(super) fn close_when_interrupted(db: crate::Database) -> Outcome {
    #[cfg(unix)]
    {
        use signal_hook::consts::{SIGINT, SIGTERM};
        let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
        let shared = std::sync::Arc::downgrade(db.shared());
        std::thread::Builder::new().spawn(move || {
            let Some(signal) = signals.forever().next() else { return };
            shared.upgrade().inspect(|shared| shared.shut_down());
            _ = signal_hook::low_level::emulate_default_handler(signal);
        })?;
    }
    drop(db);
    Ok(())
}

/// Has a write past the limit on a file's size fail, as on a full disk. By default, its signal would end the process.
pub(super) fn survive_file_size_limit() {
    #[cfg(unix)]
    {
        _ = signal_hook::flag::register(
            signal_hook::consts::SIGXFSZ,
            std::sync::Arc::new(std::sync::atomic::AtomicBool::new(false)),
        );
    }
}

/// Starts to listen for SIGINT and SIGTERM, and returns what resolves at the first.
pub(super) fn interrupted() -> Outcome<impl Future<Output = ()>> {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        let (mut interrupt, mut terminate) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        Ok(async move {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
        })
    }
    #[cfg(not(unix))]
    Ok(async { _ = tokio::signal::ctrl_c().await })
}
