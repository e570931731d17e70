//! Limits how many hosts are read at once. A host that takes very long stops counting.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

/// Dropping it lets the next host be read.
pub type Turn = Option<OwnedSemaphorePermit>;

pub struct Turns {
    free: Arc<Semaphore>,
    longest: Duration,
}

impl Turns {
    pub fn new(at_once: usize, longest: Duration) -> Self {
        let free = Arc::new(Semaphore::new(at_once.min(Semaphore::MAX_PERMITS)));
        Self { free, longest }
    }

    /// Waits for a turn, and runs `read`. Keep the turn for as long as what was read.
    pub async fn run<T>(&self, read: impl Future<Output = T>) -> (T, Turn) {
        let turn = self.free.clone().acquire_owned().await.ok();
        let mut read = pin!(read);
        if let Ok(done) = timeout(self.longest, &mut read).await {
            return (done, turn);
        }
        drop(turn);
        (read.await, None)
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test]
    async fn a_host_waits_until_the_one_before_it_is_dropped() {
        let turns = Turns::new(1, Duration::from_secs(600));
        let first = turns.run(async {}).await;
        assert!(turns.run(async {}).now_or_never().is_none());
        drop(first);
        assert!(turns.run(async {}).now_or_never().is_some());
    }

    #[tokio::test]
    async fn a_host_that_hangs_lets_the_next_one_pass_and_is_still_read() {
        let turns = Turns::new(1, Duration::from_millis(1));
        let (release, released) = oneshot::channel();
        let next = turns.run(async { release.send("read") });
        let ((read, turn), _) = futures::join!(turns.run(released), next);
        assert_eq!((read, turn.is_none()), (Ok("read"), true));
    }
}
