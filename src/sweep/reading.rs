//! Takes a host and its probes, and gives the host's facts or the reason why there are none.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;

use super::limits::ResourceLimits;
use super::size;
use super::turns::Turn;
use super::workers::WorkerPool;
use crate::budget::{Budget, MemoryPermit, Stop};
use crate::collect::activity::read_logs;
use crate::collect::cache::FactCache;
use crate::collect::{Caching, collect};
use crate::host::context::Options;
use crate::model::{DigestKey, Facts, Failure, Host, LogFacts, LogRequest, Time};
use crate::probe::Catalog;
use crate::probe::host_probes::HostProbes;
use crate::transport::{Connector, Session};

/// The longest time for reading a host's logs.
const LOGS_DEADLINE: Duration = Duration::from_secs(60);

/// The connector, the threads and the limits with which hosts are read.
#[derive(Clone)]
pub struct ScanRuntime {
    pub connector: Arc<Connector>,
    pub forks: usize,
    /// The time for reading one host after the login. The transport limits the login itself.
    pub deadline: Duration,
    pub options: Options,
    pub limits: Arc<ResourceLimits>,
    pub workers: Arc<WorkerPool>,
}

/// What to read on one host.
#[derive(Clone)]
pub struct ReadRequest {
    pub probes: Arc<HostProbes>,
    pub key: DigestKey,
    pub options: Options,
    pub caching: Caching,
}

/// What was read from a host.
pub struct HostRead {
    pub facts: Facts,
    pub cache: Option<FactCache>,
    pub session: OpenSession,
    /// Keep it for as long as the facts.
    pub turn: Turn,
}

/// The session of a host that has been read. Its logs may still be needed.
pub struct OpenSession {
    session: Box<dyn Session>,
    runtime: ScanRuntime,
}

impl OpenSession {
    pub async fn close(self) {
        self.session.close().await;
        self.runtime.close_idle_jumps();
    }

    /// Ends the session. The answer is empty if the logs could not be read.
    pub async fn read_logs(self, probes: Catalog, request: LogRequest, now: Time) -> LogFacts {
        let Self {
            mut session,
            runtime,
        } = self;
        let reading = async move || {
            let logs = read_logs(&mut *session, &probes, &request, now).await?;
            Ok::<_, Failure>((logs, session))
        };
        let (permit, deadline) = (MemoryPermit::default(), runtime.deadline.min(LOGS_DEADLINE));
        let read = Budget::of_process()
            .confine(permit, deadline, reading)
            .await;
        match read.unwrap_or_else(|stop| Err(stop.into())) {
            Ok((logs, session)) => {
                Self { session, runtime }.close().await;
                logs
            }
            Err(failure) => {
                tracing::info!("a host's logs could not be read: {}", failure.message);
                runtime.close_idle_jumps();
                LogFacts::default()
            }
        }
    }
}

type Read = Result<HostRead, Failure>;

impl ScanRuntime {
    fn close_idle_jumps(&self) {
        self.connector.close_idle_jumps(self.limits.idle_jumps);
    }

    /// If one host's answer causes a panic, only that host fails.
    pub async fn read(&self, host: &Host, request: &ReadRequest) -> Read {
        let attempt = || {
            let read = AssertUnwindSafe(self.read_once(host, request)).catch_unwind();
            read.map(|read| read.unwrap_or_else(|_| Err(Stop::Panicked.into())))
        };
        let read = self.limits.retry(attempt).await;
        read.inspect_err(|_| self.close_idle_jumps())
    }

    async fn read_once(&self, host: &Host, request: &ReadRequest) -> Read {
        let budget = Budget::of_process();
        let attempt = |permit: MemoryPermit| async move {
            let mut session = match self.connector.connect(host).await {
                Ok(session) => session,
                Err(failure) => return Ok(Err(failure)),
            };
            session.kill_on_disconnect();
            let ReadRequest {
                probes,
                key,
                options,
                caching,
            } = request.clone();
            let reading = async move || {
                let (facts, cache) =
                    collect(&mut *session, &probes, &key, &options, caching).await?;
                Ok((size::fit_facts(facts)?, cache, session))
            };
            // A host that has waited for memory goes first, since the others may need that memory.
            let has_waited = !permit.is_empty();
            let read = budget.confine(permit, self.deadline, reading);
            let (read, turn) = match has_waited {
                true => (read.await, None),
                false => self.limits.reads.run(read).await,
            };
            Ok(read?.map(|read| (read, turn)))
        };
        let ((facts, cache, session), turn) = budget.retry(attempt).await??;
        let runtime = self.clone();
        let session = OpenSession { session, runtime };
        Ok(HostRead {
            facts,
            cache,
            session,
            turn,
        })
    }
}
