//! From a route to a connection that has logged in.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::future::BoxFuture;
use tokio::time::{Instant, sleep};

use super::bastion::Bastion;
use super::connection::{Connection, ForwardError};
use super::handshake::{self, Handshake, Refusal};
use super::host_key::{HostKeyCheck, KnownHostsFiles};
use super::identities::Keyring;
use super::login::Login;
use super::{algorithms, dial};
use crate::model::{Failure, Stage};
use crate::transport::Stream;
use crate::transport::cache::Cache;
use crate::transport::config::{Endpoint, Route, Via, duration, user_shell};
use crate::transport::pace::{self, Backoff, Gate, Gates, was_dropped};
use crate::transport::process::{self, Owning, Stderr, summary, without_name};
use crate::transport::settings::Credentials;

#[derive(Default)]
pub struct Client {
    known_hosts: KnownHostsFiles,
    keyring: Keyring,
    bastions: Cache<String, Arc<Bastion>>,
    pub gates: Gates,
    /// Under `--wait`, a jump host too may still be booting.
    pub waits: bool,
}

impl Client {
    pub async fn log_in(
        &self,
        route: &Route,
        credentials: &Credentials,
    ) -> Result<Connection, Failure> {
        self.establish(route, credentials, false).await
    }

    pub fn close_idle_jumps(&self, mut keep: usize) {
        for bastion in self.bastions.values() {
            bastion.close_idle(&mut keep);
        }
    }

    fn establish<'a>(
        &'a self,
        route: &'a Route,
        credentials: &'a Credentials,
        interactive: bool,
    ) -> BoxFuture<'a, Result<Connection, Failure>> {
        Box::pin(async move {
            let endpoint = &route.endpoint;
            let identities = self.keyring.identities(endpoint, credentials).await;
            let identities = identities.map_err(unresolved)?;
            let mut handshake = self.shake_hands(route).await?;
            let login = Login::new(
                &mut handshake,
                endpoint,
                credentials,
                identities,
                interactive,
            );
            login.run().await?;
            Ok(Connection {
                handshake,
                timeout: endpoint.timeout,
            })
        })
    }

    /// Tries again only after the drop that `MaxStartups` causes, when nothing has been sent.
    async fn shake_hands(&self, route: &Route) -> Result<Handshake, Failure> {
        let endpoint = &route.endpoint;
        let check = HostKeyCheck::new(endpoint, &self.known_hosts).map_err(unresolved)?;
        let config = Arc::new(config(endpoint, &check).map_err(unresolved)?);
        let mut backoff = Backoff::new(endpoint.timeout);
        let gate = match &route.via {
            Via::Command(_) => self.gates.on(route),
            _ => None,
        };
        loop {
            let pass = pace::enter(gate.as_deref()).await;
            let (stream, stderr, deadline) = self.dial(route).await?;
            let started = Handshake::start(stream, config.clone(), Some(check.clone()), deadline);
            match started.await {
                Ok(handshake) => {
                    if let Some(gate) = &gate {
                        gate.has_worked.store(true, Ordering::Relaxed);
                    }
                    return Ok(handshake);
                }
                Err(Refusal::Failed(failure)) => return Err(failure),
                Err(Refusal::Dropped) => {}
            }
            let said = match stderr {
                Some(mut stderr) => stderr.last_words().await,
                None => String::new(),
            };
            if !said.trim().is_empty() && !was_dropped(&said) {
                let said = without_name(&summary(&said), &endpoint.address.value);
                let message = format!("the ProxyCommand failed: {said}");
                return Err(Failure::new(Stage::Connect, message));
            }
            drop(pass);
            tracing::info!(
                "{:?} dropped the connection before the handshake",
                endpoint.alias
            );
            sleep(backoff.next()?).await;
            // A quiet `ssh` ends the same way when its own login is refused.
            let untried = |gate: &Gate| !gate.has_worked.load(Ordering::Relaxed);
            if said.trim().is_empty() && gate.as_deref().is_some_and(untried) {
                return Err(
                    Failure::new(Stage::Connect, "the ProxyCommand ended silently")
                        .hint("run it by hand without -q to see why"),
                );
            }
        }
    }

    /// A stream to the server, and the deadline of the handshake on it. The wait for a jump host's
    /// own login does not count.
    async fn dial(
        &self,
        route: &Route,
    ) -> Result<(Box<dyn Stream>, Option<Stderr>, Instant), Failure> {
        let endpoint = &route.endpoint;
        let deadline = Instant::now() + endpoint.timeout;
        match &route.via {
            Via::Direct => Ok((dial::tcp(endpoint, deadline).await?, None, deadline)),
            Via::Command(command) => {
                let spawned = process::spawn(&mut user_shell(&format!("exec {command}")));
                let (child, pipes, stderr) = spawned.map_err(|error| {
                    Failure::new(Stage::Connect, format!("the ProxyCommand failed: {error}"))
                })?;
                Ok((Box::new(Owning::new(pipes, child)), Some(stderr), deadline))
            }
            Via::Jump(jump) => {
                let stream = self.through(jump, endpoint).await?;
                Ok((stream, None, Instant::now() + endpoint.timeout))
            }
        }
    }

    async fn through(&self, jump: &Route, target: &Endpoint) -> Result<Box<dyn Stream>, Failure> {
        let blame = |mut failure: Failure| {
            failure.message = format!("jump host {}: {}", jump.endpoint.alias, failure.message);
            jump.endpoint.describe("jump host ", &mut failure.settings);
            failure
        };
        let bastion = self.bastions.get(jump.identity(), |_| Arc::default());
        // A host's password is not for its jump host.
        let none = Credentials::default();
        let mut may_be_stale = true;
        loop {
            let log_in = self.establish(jump, &none, true);
            let connection = bastion.connection(log_in, self.waits).await;
            let connection = connection.map_err(|mut failure| {
                if failure.stage == Stage::Login || failure.message.contains("not known") {
                    failure.hint = Some(JUMP_HINT.into());
                }
                blame(failure)
            })?;
            let (address, port) = (&target.address.value, target.port);
            match connection.forward(address, port, target.timeout).await {
                Ok(stream) => return Ok(Box::new(Owning::new(stream, connection))),
                Err(ForwardError::Closed) if may_be_stale => may_be_stale = false,
                Err(error) => {
                    let failure = Failure::new(Stage::Connect, format!("onward, {error}"));
                    return Err(blame(failure.hint(match error {
                        ForwardError::Prohibited => "see AllowTcpForwarding and PermitOpen there",
                        _ => "check the host's address and port as seen from the jump host",
                    })));
                }
            }
        }
    }
}

const JUMP_HINT: &str = "a jump host takes its user, key and known_hosts from ssh_config, \
    not from the inventory; check that ssh alone can log in to it";

fn config(endpoint: &Endpoint, check: &HostKeyCheck) -> Result<russh::client::Config, String> {
    let options = &endpoint.options;
    let preferred = algorithms::preferred(options, &check.known_types(), check.has_authority());
    let mut config = handshake::config(preferred);
    config.keepalive_interval = Some(match options.get("serveraliveinterval") {
        Some(entry) => duration(&entry.sourced())?,
        None => Duration::from_secs(30),
    });
    if let Some(entry) = options.get("serveralivecountmax") {
        config.keepalive_max = (entry.value().parse()).map_err(|_| entry.invalid("a number"))?;
    }
    Ok(config)
}

fn unresolved(cause: String) -> Failure {
    Failure::new(Stage::Resolve, cause)
}
