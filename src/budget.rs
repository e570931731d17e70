//! Takes work on one host's data, and gives its result or the limit that stopped it. This keeps one
//! host from exhausting the controller's memory or delaying other hosts.
//!
//! [`Budget::confine`] runs the work on a thread of its own. Code that can turn little input into
//! much data first calls [`spend`] with an estimate. That call unwinds the thread if the work is
//! over its memory or time limit. Outside of `confine`, `spend` does nothing.
//!
//! Each piece of work has a small share of its own, and takes the rest from one pool. If the pool
//! is empty, the work ends and starts again later. So nothing waits while it holds memory, and no
//! deadline runs while it waits.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, mpsc};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use crate::model::{Cause, Failure, Stage};

/// The unit in which the pool is counted.
const MIB: usize = 1 << 20;
const OWN_SHARE: usize = 4 * MIB;
/// Work that starts again reserves this many times what it had reached.
const HEADROOM: usize = 8;
/// How long cancelled work gets to end its connection and remove its temporary files.
const CLEANUP_TIME: Duration = Duration::from_millis(200);

pub struct Budget {
    pool: Arc<Semaphore>,
    /// The size of the pool, and the most that one piece of work can have.
    limit: usize,
}

/// A part of the pool. Dropping the permit returns it.
#[derive(Default)]
pub struct MemoryPermit(Option<OwnedSemaphorePermit>);

impl MemoryPermit {
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Stop {
    /// Other work holds the pool. This work had reached this many bytes.
    PoolEmpty(usize),
    /// The work needs more bytes than this limit.
    TooLarge(usize),
    TooSlow(Duration),
    Panicked,
}

impl From<Stop> for Failure {
    fn from(stop: Stop) -> Self {
        let failed = |message: String| Self::new(Stage::Collect, message);
        match stop {
            Stop::PoolEmpty(_) => failed("other hosts held the memory that it needs".into()),
            Stop::TooLarge(limit) => failed(format!(
                "the host's answers would take over {} MiB of memory",
                limit / MIB
            ))
            .hint("look for endless output or a config that multiplies, or raise --host-memory"),
            Stop::TooSlow(limit) => failed(format!(
                "the host was not read within {}",
                humantime::format_duration(limit)
            ))
            .cause(Cause::TimedOut)
            .hint("look for a hanging mount or command there, or raise --host-timeout"),
            Stop::Panicked => failed("confgap failed on this host's answer".into())
                .hint("this is a bug in confgap; please report it with the message above"),
        }
    }
}

static OF_PROCESS: OnceLock<Budget> = OnceLock::new();

impl Budget {
    pub const DEFAULT_MIB: u32 = 1024;

    /// Returns the budget that all hosts of this process share.
    pub fn of_process() -> &'static Self {
        Self::size_process(Self::DEFAULT_MIB)
    }

    /// Sets the size of the process's budget, unless it is already in use.
    pub fn size_process(mebibytes: u32) -> &'static Self {
        OF_PROCESS.get_or_init(|| Self::new(mebibytes))
    }

    fn new(mebibytes: u32) -> Self {
        Self {
            pool: Arc::new(Semaphore::new(mebibytes as usize)),
            limit: (mebibytes as usize).saturating_mul(MIB),
        }
    }

    /// Repeats `attempt` while it finds the pool empty, and reserves more memory each time.
    pub async fn retry<T, F>(&self, mut attempt: impl FnMut(MemoryPermit) -> F) -> Result<T, Stop>
    where
        F: Future<Output = Result<T, Stop>>,
    {
        let mut permit = MemoryPermit::default();
        loop {
            let reached = match attempt(permit).await {
                Err(Stop::PoolEmpty(reached)) => reached,
                outcome => return outcome,
            };
            let wanted = reached.saturating_mul(HEADROOM).min(self.limit) / MIB;
            tracing::info!("a host waits for {wanted} MiB of memory that others hold");
            let pool = Arc::clone(&self.pool);
            permit = MemoryPermit(pool.acquire_many_owned(wanted as u32).await.ok());
        }
    }

    /// Runs `work` on a thread of its own for at most `deadline`. Dropping the future cancels it.
    pub async fn confine<T: Send + 'static>(
        &self,
        permit: MemoryPermit,
        deadline: Duration,
        work: impl AsyncFnOnce() -> T + Send + 'static,
    ) -> Result<T, Stop> {
        let permit = Arc::new(Mutex::new(Some(permit)));
        let meter = Meter {
            pool: Arc::clone(&self.pool),
            limit: self.limit,
            permit: Arc::clone(&permit),
            spent: 0,
            reserved: 0,
        };
        let (cancel, cancelled) = oneshot::channel::<()>();
        let (begin, begun) = oneshot::channel();
        let (end, ended) = mpsc::channel::<()>();
        let _guard = CancelGuard {
            permit,
            cancel: Some(cancel),
            ended,
        };
        let thread = tokio::task::spawn_blocking(move || {
            let _end = end;
            let _ = begin.send(());
            METER.set(Some(meter));
            let outcome = catch_unwind(AssertUnwindSafe(|| {
                Handle::current().block_on(async {
                    tokio::select! {
                        biased;
                        _ = cancelled => Err(Stop::TooSlow(deadline)),
                        done = work() => Ok(done),
                    }
                })
            }));
            tracing::debug!("work on a host spent {} KiB of memory", spent() >> 10);
            METER.set(None);
            outcome.unwrap_or_else(|cause| Err(cause.downcast().map_or(Stop::Panicked, |s| *s)))
        });
        // The wait for a thread does not count against the host's deadline.
        let _ = begun.await;
        match tokio::time::timeout(deadline, thread).await {
            Ok(outcome) => outcome.unwrap_or(Err(Stop::Panicked)),
            Err(_) => Err(Stop::TooSlow(deadline)),
        }
    }
}

/// Dropping the guard stops the work at its next wait or [`spend`], and frees its memory at once.
struct CancelGuard {
    permit: Arc<Mutex<Option<MemoryPermit>>>,
    cancel: Option<oneshot::Sender<()>>,
    ended: mpsc::Receiver<()>,
}

impl Drop for CancelGuard {
    fn drop(&mut self) {
        let held = self.permit.lock();
        let permit = held.unwrap_or_else(PoisonError::into_inner).take();
        self.cancel = None;
        // The process may exit next, without waiting for any thread.
        let _ = self.ended.recv_timeout(CLEANUP_TIME);
        drop(permit);
    }
}

struct Meter {
    pool: Arc<Semaphore>,
    limit: usize,
    /// `None` once the work is cancelled.
    permit: Arc<Mutex<Option<MemoryPermit>>>,
    spent: usize,
    /// Spending up to this total needs no new permit.
    reserved: usize,
}

thread_local! {
    static METER: RefCell<Option<Meter>> = const { RefCell::new(None) };
}

impl Meter {
    fn reserve(&mut self, total: usize) -> Result<(), Stop> {
        if total < self.reserved {
            return Ok(());
        }
        if total > self.limit {
            return Err(Stop::TooLarge(self.limit));
        }
        let mut permit = self.permit.lock().unwrap_or_else(PoisonError::into_inner);
        let MemoryPermit(held) = permit.as_mut().ok_or(Stop::TooSlow(Duration::ZERO))?;
        let wanted = total.saturating_sub(OWN_SHARE).div_ceil(MIB);
        let lacking = wanted.saturating_sub(held.as_ref().map_or(0, |held| held.num_permits()));
        if lacking > 0 {
            let more = Arc::clone(&self.pool).try_acquire_many_owned(lacking as u32);
            let more = more.map_err(|_| Stop::PoolEmpty(total))?;
            match held {
                Some(held) => held.merge(more),
                None => *held = Some(more),
            }
        }
        self.reserved = total.next_multiple_of(MIB);
        Ok(())
    }
}

fn with_meter(change: impl FnOnce(&mut Meter) -> Result<(), Stop>) {
    if let Some(Err(stop)) = METER.with_borrow_mut(|meter| meter.as_mut().map(change)) {
        // Unlike a panic, this prints nothing.
        resume_unwind(Box::new(stop));
    }
}

/// Accounts for memory that is kept.
pub fn spend(bytes: usize) {
    with_meter(|meter| {
        meter.spent = meter.spent.saturating_add(bytes);
        meter.reserve(meter.spent)
    });
}

/// Reserves memory that is freed again before the next [`spend`].
pub fn borrow(bytes: usize) {
    with_meter(|meter| meter.reserve(meter.spent.saturating_add(bytes)));
}

/// What this thread's work has spent.
pub fn spent() -> usize {
    METER.with_borrow(|meter| meter.as_ref().map_or(0, |meter| meter.spent))
}

/// Records that this much of the spent memory has been freed.
pub fn refund(bytes: usize) {
    with_meter(|meter| {
        (meter.spent, meter.reserved) = (meter.spent.saturating_sub(bytes), 0);
        Ok(())
    });
}

/// Estimates the bytes of memory that `strings` take.
pub fn weight<'a>(strings: impl IntoIterator<Item = &'a String>) -> usize {
    strings.into_iter().map(|text| 48 + text.len()).sum()
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    const AMPLE: Duration = Duration::from_secs(120);

    async fn take(budget: &Budget, permit: MemoryPermit, mebibytes: usize) -> Result<(), Stop> {
        let work = async move || (0..mebibytes * 4).for_each(|_| spend(MIB / 4));
        budget.confine(permit, AMPLE, work).await
    }

    #[tokio::test]
    async fn the_limit_holds_and_memory_returns() {
        let budget = Budget::new(64);
        for _ in 0..2 {
            assert_eq!(take(&budget, MemoryPermit::default(), 64).await, Ok(()));
            let over = take(&budget, MemoryPermit::default(), 65).await;
            assert_eq!(over, Err(Stop::TooLarge(64 * MIB)));
        }
        let again = async || {
            for _ in 0..10 {
                borrow(60 * MIB);
                spend(60 * MIB);
                refund(60 * MIB);
            }
        };
        let outcome = budget.confine(MemoryPermit::default(), AMPLE, again).await;
        assert_eq!(outcome, Ok(()));
    }

    #[tokio::test]
    async fn work_that_holds_the_pool_delays_large_work_and_fails_none() {
        let budget = Budget::new(64);
        let (full, is_full) = oneshot::channel();
        let (release, released) = oneshot::channel();
        let large_holder = budget.confine(MemoryPermit::default(), AMPLE, async move || {
            spend(64 * MIB);
            full.send(()).unwrap();
            released.await.unwrap()
        });
        let others = async {
            is_full.await.unwrap();
            assert_eq!(take(&budget, MemoryPermit::default(), 4).await, Ok(()));
            let (release, tries) = (Cell::new(Some(release)), Cell::new(0));
            let large = budget.retry(async |permit| {
                tries.set(tries.get() + 1);
                let outcome = take(&budget, permit, 60).await;
                release.take().map(|release| release.send(()));
                outcome
            });
            assert_eq!((large.await, tries.get()), (Ok(()), 2));
        };
        assert_eq!(tokio::join!(large_holder, others).0, Ok(()));
    }

    #[tokio::test]
    async fn work_that_never_yields_ends_on_time_and_holds_up_nothing() {
        let budget = Budget::new(64);
        let (release, released) = mpsc::channel::<()>();
        let deadline = Duration::from_millis(50);
        let stuck = budget.confine(MemoryPermit::default(), deadline, async move || {
            spend(64 * MIB);
            let _ = released.recv();
        });
        assert_eq!(stuck.await, Err(Stop::TooSlow(deadline)));
        let large = budget.retry(|permit| take(&budget, permit, 60));
        assert_eq!(large.await, Ok(()));
        drop(release);
    }

    #[tokio::test]
    async fn a_panic_costs_only_its_own_work() {
        let budget = Budget::new(64);
        let bug = budget.confine::<()>(MemoryPermit::default(), AMPLE, async || panic!("a bug"));
        assert_eq!(bug.await, Err(Stop::Panicked));
        assert_eq!(take(&budget, MemoryPermit::default(), 1).await, Ok(()));
    }
}
