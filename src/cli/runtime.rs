//! The async runtime, and the signals that stop it.

use super::outcome::Outcome;

/// Runs async work. SQLite compiles deep expressions by recursion, so threads get large stacks.
pub(super) fn block_on<T>(work: impl Future<Output = Outcome<T>>) -> Outcome<T> {
    tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .thread_stack_size(8 << 20)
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
