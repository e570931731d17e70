//! Takes the controller's own limits, and gives the number of hosts to scan at once. It also
//! retries a host that failed only because the controller was short of a resource or too busy.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::time::{Instant, sleep};

use super::turns::Turns;
use super::workers::{WorkerPool, stalled};
use crate::model::{Cause, Failure, Stage};

/// A login and two rounds take about twelve round trips. At 50 ms each, this many forks visit 100,000
/// hosts in four minutes. A host that is logging in needs little memory.
const DEFAULT_FORKS: u64 = 300;
/// A host needs over a megabyte from its first round until it is stored. This many keep two cores busy.
const DEFAULT_READS: usize = 88;
/// After this time a host no longer counts among those, so that hosts that hang do not hold up the rest.
const LONGEST_TURN: Duration = Duration::from_secs(10);
/// A process has three pipes and a handle: a ProxyCommand, `ssh`, or a local shell.
const FILES_PER_PROCESS: u64 = 4;
/// A host needs one process, and as many files again for a live check, the agent or a name lookup.
const FILES_PER_HOST: u64 = 2 * FILES_PER_PROCESS;
/// A worker needs files for its runtime, and for the pipes of a process that it is starting.
const FILES_PER_WORKER: u64 = 10;
/// Files for the history's side files, reports and alerts.
const OTHER_FILES: u64 = 16;
/// Extra files, so that connections to jump hosts can stay open while no host uses them.
const JUMP_FILES: u64 = 1024;
/// A port stays taken for a minute after its connection has ended.
const SHORTAGE_TIMEOUT: Duration = Duration::from_secs(70);
/// How often a host is tried again after a time-out that the controller caused.
const STALL_RETRIES: u32 = 3;

/// How many hosts to work on at once. This raises the limit on open files to fit them.
pub fn forks(asked: Option<u64>) -> usize {
    let (wanted, reserved) = (asked.unwrap_or(DEFAULT_FORKS), reserved_files());
    let needed = (wanted.saturating_mul(FILES_PER_HOST)).saturating_add(reserved + JUMP_FILES);
    let allowed = (allow_open_files(needed).saturating_sub(reserved) / FILES_PER_HOST).max(1);
    if asked.is_some() && allowed < wanted {
        tracing::warn!("the limit on open files allows {allowed} forks, not {wanted}");
    }
    usize::try_from(wanted.min(allowed)).unwrap_or(usize::MAX)
}

/// Counts the files that hosts cannot use, including any that a parent process left open.
fn reserved_files() -> u64 {
    let open = std::fs::read_dir("/dev/fd").map_or(32, Iterator::count);
    open as u64 + WorkerPool::most() as u64 * FILES_PER_WORKER + OTHER_FILES
}

/// Raises the soft limit towards `needed`, and returns the limit that then holds.
fn allow_open_files(needed: u64) -> u64 {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let before = current.unwrap_or(u64::MAX);
    let raised = needed.min(maximum.unwrap_or(u64::MAX));
    let current = Some(raised);
    if raised > before && setrlimit(Resource::Nofile, Rlimit { current, maximum }).is_ok() {
        return raised;
    }
    before
}

/// The resources of this machine that all hosts of a sweep share.
pub struct ResourceLimits {
    /// How many connections to jump hosts may stay open unused.
    pub idle_jumps: usize,
    /// Limits the hosts that are read at once, unless the user chose the number of forks.
    pub reads: Turns,
    /// When the current shortage began. Any try that meets no shortage resets it.
    short_since: Mutex<Option<Instant>>,
}

impl ResourceLimits {
    pub fn new(forks: usize, is_chosen: bool) -> Self {
        let taken = (forks as u64).saturating_mul(FILES_PER_HOST);
        let spare = allow_open_files(0).saturating_sub(taken.saturating_add(reserved_files()));
        // A host behind a jump host leaves most of its own share unused.
        let idle = (spare / FILES_PER_PROCESS).saturating_add(forks.div_ceil(2) as u64);
        Self {
            idle_jumps: usize::try_from(idle).unwrap_or(usize::MAX),
            reads: Turns::new(
                if is_chosen { usize::MAX } else { DEFAULT_READS },
                LONGEST_TURN,
            ),
            short_since: Mutex::default(),
        }
    }

    /// Visits a host, and does so again if the visit failed for a cause on this machine.
    pub async fn retry<T, F>(&self, visit: impl Fn() -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let (mut waits, mut stalls) = (0, 0);
        loop {
            let (began, stalled_before) = (Instant::now(), stalled());
            let outcome = visit().await;
            let cause = outcome.as_ref().err().map(|failure| failure.cause);
            if let Some(Cause::Shortage(what)) = cause {
                tracing::debug!("a host waits, since this machine is out of {what}");
                if !self.wait(waits).await {
                    let message = format!("the scanning machine is out of {what}");
                    return Err(Failure::new(Stage::Collect, message)
                        .hint("raise its limit, or lower --forks"));
                }
                waits += 1;
                continue;
            }
            *self.short_since() = None;
            let kept_waiting = stalled().saturating_sub(stalled_before) * 4 > began.elapsed();
            if !kept_waiting || cause != Some(Cause::TimedOut) {
                return outcome;
            }
            stalls += 1;
            if stalls > STALL_RETRIES {
                let message = "the scanning machine was too busy to read it in time";
                return Err(Failure::new(Stage::Collect, message).hint("lower --forks"));
            }
            tracing::debug!("a host is tried again, since this machine kept it waiting");
        }
    }

    fn short_since(&self) -> MutexGuard<'_, Option<Instant>> {
        (self.short_since.lock()).unwrap_or_else(PoisonError::into_inner)
    }

    /// Pauses before another try. The host keeps its fork meanwhile, so fewer hosts run at once.
    /// Returns false once the shortage has lasted too long.
    async fn wait(&self, tries: u32) -> bool {
        let since = *self.short_since().get_or_insert_with(Instant::now);
        if since.elapsed() > SHORTAGE_TIMEOUT {
            return false;
        }
        let step = Duration::from_millis(50 << tries.min(5));
        sleep(step.mul_f64(rand::random_range(0.5..1.5))).await;
        true
    }
}
