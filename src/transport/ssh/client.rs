//! Takes a route and credentials, and gives an SSH connection that has logged in.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use tokio::time::{Instant, sleep};

use super::bastion::Bastion;
use super::channel::BufferLimits;
use super::connection::{Connection, ForwardError};
use super::handshake::{self, Handshake};
use super::host_key::{HostKeyCheck, KnownHostsFiles};
use super::identities::Keyring;
use super::login::Login;
use super::{algorithms, dial};
use crate::model::{Cause, Failure, Stage};
use crate::transport::cache::Cache;
use crate::transport::config::{Endpoint, Route, Via, duration, user_shell};
use crate::transport::errors::{self, bad_setting};
use crate::transport::process::{self, Stderr, summary, with_owner, without_name};
use crate::transport::session::Stream;
use crate::transport::ssh_command::Credentials;
use crate::transport::throttle::{self, Backoff, JumpThrottles, was_dropped};

#[derive(Default)]
pub struct Client {
    known_hosts: KnownHostsFiles,
    keyring: Keyring,
    bastions: Cache<String, Arc<Bastion>>,
    pub throttles: JumpThrottles,
    /// Whether `--wait` is on, in which case a jump host may also still be booting.
    pub waits: bool,
}

impl Client {
    pub fn close_idle_jumps(&self, mut keep: usize) {
        for bastion in self.bastions.values() {
            bastion.close_idle(&mut keep);
        }
    }

    /// With `interactive`, the server's questions go to the person at the keyboard.
    pub fn log_in<'a>(
        &'a self,
        route: &'a Route,
        credentials: &'a Credentials,
        interactive: bool,
    ) -> BoxFuture<'a, Result<Connection, Failure>> {
        Box::pin(async move {
            let endpoint = &route.endpoint;
            let keys = self.keyring.identities(endpoint, credentials).await;
            let keys = keys.map_err(bad_setting)?;
            let mut handshake = self.handshake(route).await?;
            let login = Login::new(&mut handshake, endpoint, credentials, keys, interactive);
            login.run().await?;
            Ok(Connection {
                handshake,
                timeout: endpoint.timeout,
            })
        })
    }

    /// A large hashed known_hosts file is searched whole only once the server's key has failed.
    async fn handshake(&self, route: &Route) -> Result<Handshake, Failure> {
        let check = HostKeyCheck::new(&route.endpoint, &self.known_hosts).map_err(bad_setting)?;
        match self.handshake_with(route, &check).await {
            Err(failure) if failure.stage == Stage::HostKey => match check.with_skipped_keys() {
                Some(check) => self.handshake_with(route, &check).await,
                None => Err(failure),
            },
            outcome => outcome,
        }
    }

    /// Tries again only after a drop by `MaxStartups`, when no credential has been sent yet.
    async fn handshake_with(
        &self,
        route: &Route,
        check: &HostKeyCheck,
    ) -> Result<Handshake, Failure> {
        let endpoint = &route.endpoint;
        let config = Arc::new(config(endpoint, check).map_err(bad_setting)?);
        let mut backoff = Backoff::new(endpoint.timeout);
        let throttle = match &route.via {
            Via::Command(_) => self.throttles.for_route(route),
            _ => None,
        };
        loop {
            let permit = throttle::acquire(throttle.as_deref()).await;
            let (stream, stderr, deadline) = self.dial(route).await?;
            let started = Handshake::start(stream, config.clone(), Some(check.clone()), deadline);
            match started.await {
                Ok(handshake) => {
                    if let Some(permit) = permit {
                        permit.succeed();
                    }
                    return Ok(handshake);
                }
                Err(failure) if failure.cause == Cause::Dropped => {}
                Err(failure) => return Err(failure),
            }
            let printed = match stderr {
                Some(mut stderr) => stderr.final_text().await,
                None => String::new(),
            };
            if !printed.trim().is_empty() && !was_dropped(&printed) {
                let printed = without_name(&summary(&printed), &endpoint.address.value);
                let message = format!("the ProxyCommand failed: {printed}");
                return Err(errors::from_output(Stage::Connect, message));
            }
            drop(permit);
            let alias = &endpoint.alias;
            tracing::info!("{alias:?} dropped the connection before the handshake");
            sleep(backoff.next()?).await;
            // A quiet `ssh` ends the same way when its own login is refused.
            if printed.trim().is_empty()
                && let Some(throttle) = &throttle
                && !throttle.has_worked(endpoint.timeout).await
            {
                let failure = Failure::new(Stage::Connect, "the ProxyCommand ended silently");
                let hint = "run it by hand without -q to see why";
                return Err(failure.cause(Cause::MaybeRefused).hint(hint));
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
                    errors::from_io("the ProxyCommand failed", &error, Cause::Other)
                })?;
                Ok((with_owner(pipes, child), Some(stderr), deadline))
            }
            Via::Jump(jump) => {
                let stream = self.through(jump, endpoint).await?;
                Ok((stream, None, Instant::now() + endpoint.timeout))
            }
        }
    }

    async fn through(&self, jump: &Route, target: &Endpoint) -> Result<Box<dyn Stream>, Failure> {
        let name_jump_host = |mut failure: Failure| {
            failure.message = format!("jump host {}: {}", jump.endpoint.alias, failure.message);
            jump.endpoint.describe("jump host ", &mut failure.settings);
            failure
        };
        let bastion = self.bastions.get(jump.identity(), |_| Arc::default());
        // A host's password must not be sent to its jump host.
        let none = Credentials::default();
        let mut may_be_stale = true;
        loop {
            let log_in = self.log_in(jump, &none, true);
            let connection = bastion.connection(log_in, self.waits).await;
            let connection = connection.map_err(|mut failure| {
                if failure.stage == Stage::Login || failure.cause == Cause::UnknownHostKey {
                    failure.hint = Some(JUMP_HINT.into());
                }
                name_jump_host(failure)
            })?;
            let (address, port) = (&target.address.value, target.port);
            let opened = connection.tunnel(address, port, target.timeout, BufferLimits::SHARED);
            match opened.await {
                Ok(stream) => return Ok(with_owner(stream, connection)),
                Err(ForwardError::Closed) if may_be_stale => may_be_stale = false,
                Err(error) => return Err(name_jump_host(forward_failure(&error))),
            }
        }
    }
}

fn forward_failure(error: &ForwardError) -> Failure {
    let message = format!("cannot reach the host from there: {error}");
    let failure = Failure::new(Stage::Connect, message).hint(match error {
        ForwardError::Prohibited => "check AllowTcpForwarding and PermitOpen on the jump host",
        _ => "check the host's address and port as seen from the jump host",
    });
    match error {
        ForwardError::TimedOut => failure.cause(Cause::TimedOut),
        _ => failure,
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
