//! Getting past `MaxStartups`: by default sshd starts to drop new connections when ten have not
//! yet logged in.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use tokio::sync::{Semaphore, oneshot};
use tokio::time::{Instant, timeout};

use super::cache::Cache;
use super::config::{Route, Via};
use crate::model::{Failure, Stage};

const RETRY_LIMIT: u32 = 8;
const GATE_WIDTH: usize = 8;
/// A host that is down holds up the others for no longer than this.
const GATE_HOLD: Duration = Duration::from_secs(2);

/// The pauses between tries, which grow and are spread so that the hosts do not return together.
pub struct Backoff {
    retries: u32,
    patience: Duration,
    first_drop: Option<Instant>,
}

impl Backoff {
    pub fn new(patience: Duration) -> Self {
        Self {
            retries: 0,
            patience,
            first_drop: None,
        }
    }

    pub fn next(&mut self) -> Result<Duration, Failure> {
        let step = Duration::from_millis(100 << self.retries.min(4));
        let pause = step.mul_f64(rand::random_range(0.5..1.5));
        let waited = self.first_drop.get_or_insert_with(Instant::now).elapsed();
        self.retries += 1;
        if self.retries > RETRY_LIMIT || waited + pause > self.patience {
            let message = "the connection was closed before the SSH handshake, on every try";
            return Err(Failure::new(Stage::Connect, message).hint(
                "see MaxStartups, PerSourcePenalties and hosts.deny there, or lower --forks",
            ));
        }
        Ok(pause)
    }
}

/// Whether OpenSSH's standard error tells of a drop before the handshake, and of no other cause.
pub fn was_dropped(stderr: &str) -> bool {
    let other_causes = [
        "Permission denied",
        "verification failed",
        "open failed",
        "ssh: ",
        "not found",
        "Too many",
    ];
    stderr.contains("exchange_identification") && !other_causes.iter().any(|it| stderr.contains(it))
}

/// One gate for each jump host that `ssh` processes log in to.
#[derive(Default)]
pub struct Gates(Cache<String, Arc<Gate>>);

impl Gates {
    pub fn on(&self, route: &Route) -> Option<Arc<Gate>> {
        let name = match &route.via {
            Via::Jump(jump) => jump.identity(),
            Via::Command(command) if command.contains("ssh ") => {
                route.endpoint.options.get("proxycommand")?.text.clone()
            }
            _ => return None,
        };
        let gate = |_: &_| Gate {
            places: Arc::new(Semaphore::new(GATE_WIDTH)),
            has_worked: AtomicBool::new(false),
        };
        Some(self.0.get(name, |name| Arc::new(gate(name))))
    }
}

/// Limits how many processes start through one jump host at a time.
pub struct Gate {
    places: Arc<Semaphore>,
    /// Whether a host has been reached this way, so that the jump host's login is known to be good.
    pub has_worked: AtomicBool,
}

/// Dropping it lets the next one in.
pub struct Pass {
    _held: oneshot::Sender<()>,
}

/// Waits for a turn at the gate, if there is one.
pub async fn enter(gate: Option<&Gate>) -> Option<Pass> {
    let permit = Arc::clone(&gate?.places).acquire_owned().await.ok()?;
    let (_held, released) = oneshot::channel();
    tokio::spawn(async move {
        let _ = timeout(GATE_HOLD, released).await;
        drop(permit);
    });
    Some(Pass { _held })
}
