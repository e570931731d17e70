//! Takes the work for one host, runs it on a worker thread, and gives its result.
//!
//! Each worker has its own runtime. A host stays on one thread from login to verdict, so its many
//! small steps never have to wake another thread.

use std::cell::Cell;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::task::{LocalSet, spawn_local};
use tokio::time::{Instant, sleep_until};

use crate::error::{Error, Result};

/// All workers write to one history, so more of them would only wait for it.
const MAX_WORKERS: usize = 8;
const TICK: Duration = Duration::from_millis(100);

type Job = Box<dyn FnOnce() -> LocalBoxFuture<'static, ()> + Send>;

/// Dropping the pool ends its threads, and the connections that were made on them.
pub struct WorkerPool {
    jobs: Option<mpsc::UnboundedSender<Job>>,
    threads: Vec<JoinHandle<()>>,
}

impl WorkerPool {
    /// The most workers that are useful on this machine.
    pub fn most() -> usize {
        thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_WORKERS))
    }

    /// Starts enough workers for `hosts` at once, or as many as the machine allows.
    pub fn start(hosts: usize) -> Result<Self> {
        let (jobs, queue) = mpsc::unbounded_channel();
        let queue = Arc::new(Mutex::new(queue));
        let mut threads = Vec::new();
        for _ in 0..hosts.clamp(1, Self::most()) {
            match spawn(queue.clone()) {
                Ok(thread) => threads.push(thread),
                Err(_) if !threads.is_empty() => break,
                Err(error) => return Err(Error::new(format!("cannot start threads: {error}"))),
            }
        }
        Ok(Self {
            jobs: Some(jobs),
            threads,
        })
    }

    /// Runs `work` on the first worker that has time. Returns `None` if it panics. Dropping the
    /// future cancels the work.
    pub async fn run<T: Send + 'static, F: Future<Output = T> + 'static>(
        &self,
        work: impl FnOnce() -> F + Send + 'static,
    ) -> Option<T> {
        let (mut reply, result) = oneshot::channel();
        let job = move || {
            let work = Box::pin(work());
            let job = async move {
                tokio::select! {
                    biased;
                    () = reply.closed() => {}
                    value = work => drop(reply.send(value)),
                }
            };
            job.boxed_local()
        };
        self.jobs.as_ref()?.send(Box::new(job)).ok()?;
        result.await.ok()
    }
}

impl Drop for WorkerPool {
    fn drop(&mut self) {
        self.jobs = None;
        // A job may have held the last reference to the pool, and a thread cannot join itself.
        (self.threads).retain(|worker| worker.thread().id() != thread::current().id());
        for worker in self.threads.drain(..) {
            let _ = worker.join();
        }
    }
}

type Queue = Arc<Mutex<mpsc::UnboundedReceiver<Job>>>;

fn spawn(queue: Queue) -> std::io::Result<JoinHandle<()>> {
    let (ready, started) = std::sync::mpsc::channel();
    let serve = move || {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        // Each host takes a thread, and name lookups must not queue behind them.
        builder.max_blocking_threads(1 << 16);
        // Idle threads take jobs in turn, so with a longer wait none would ever end.
        builder.thread_keep_alive(Duration::from_millis(50));
        match builder.enable_all().build() {
            Ok(runtime) => {
                let _ = ready.send(Ok(()));
                LocalSet::new().block_on(&runtime, take_jobs(queue));
                // A name lookup that still hangs must not hold the process.
                runtime.shutdown_background();
            }
            Err(error) => drop(ready.send(Err(error))),
        }
    };
    // The stack is as large as a main thread's, because the parsers' depth limits assume that.
    let worker = thread::Builder::new().name("worker".into());
    let worker = worker.stack_size(8 << 20).spawn(serve)?;
    started.recv().map_err(std::io::Error::other)??;
    Ok(worker)
}

async fn take_jobs(queue: Queue) {
    spawn_local(watch_for_stalls());
    loop {
        let Some(job) = queue.lock().await.recv().await else {
            return;
        };
        spawn_local(job());
        // A new task joins the end of a run queue. So the next host starts only after all ready
        // tasks have run, and a busy worker takes no more hosts than it can serve in time.
        let _ = spawn_local(tokio::spawn(async {})).await;
        tokio::task::yield_now().await;
    }
}

thread_local! {
    /// The stalls so far, and when the next tick is due.
    static STALLS: Cell<(Duration, Option<Instant>)> = const { Cell::new((Duration::ZERO, None)) };
}

async fn watch_for_stalls() {
    loop {
        let due = Instant::now() + TICK;
        STALLS.set((stalled(), Some(due)));
        sleep_until(due).await;
    }
}

/// The total time for which this worker could not serve its hosts, because it was busy or the
/// machine did not run it. It is zero on any other thread.
pub fn stalled() -> Duration {
    let (before, due) = STALLS.get();
    let late = due.map(|due| due.elapsed()).filter(|&late| late > TICK);
    before + late.unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_costs_one_job_and_a_blocked_worker_knows_it() {
        let workers = WorkerPool::start(1).unwrap();
        assert_eq!(workers.run(async || panic!("a bug")).await, None::<()>);
        let blocked = workers.run(async || {
            let before = stalled();
            thread::sleep(5 * TICK);
            stalled() - before
        });
        assert!(blocked.await.unwrap() >= 3 * TICK);
    }
}
