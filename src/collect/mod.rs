//! Reads a host with shell scripts and builds its [`Facts`]. Nothing here decides a verdict, and
//! nothing here writes to the host.

pub mod activity;
pub mod cache;
mod config;
mod containers;
mod find;
mod libraries;
mod loads;
mod phase;
mod read;
mod read_only;
mod recheck;
mod service;
mod state;
mod unit;
mod validate;

use std::collections::BTreeSet;

use futures::future::{OptionFuture, join};

use crate::host::cgroups;
use crate::host::context::{Host, Options};
use crate::model::{DigestKey, Facts, Failure, Time};
use crate::probe::host_probes::HostProbes;
use crate::redact::Redactor;
use crate::remote::fs::Fs;
use crate::remote::rounds::{self, Remote};
use crate::remote::trace::Trace;
use crate::remote::{system, view};
use crate::transport::Session;
use cache::{FactCache, UnitStates, VerifiedCache};
use phase::Phase;

/// The parsers that the fuzzer and the tests call.
pub mod parsers {
    pub use super::config::mounts::points as mount_points;
    pub use super::validate::nginx_servers::values as nginx_values;
}

/// How often a host is read. A service that changes during every attempt is reported as unknown.
const ATTEMPTS: usize = 3;

/// Whether a scan makes a fact cache, and the cache of the last scan if it may use that.
#[derive(Clone)]
pub enum Caching {
    Off,
    On(Option<VerifiedCache>),
}

/// Gives the facts, and the cache for the next scan.
pub async fn collect(
    session: &mut dyn Session,
    probes: &HostProbes,
    key: &DigestKey,
    options: &Options,
    caching: Caching,
) -> Result<(Facts, Option<FactCache>), Failure> {
    let offer = session.offer().cloned();
    let (mut remote, questions) = Remote::new();
    remote.read_only_login = session.read_only_login();
    let (makes_cache, mut earlier) = match caching {
        Caching::Off => (false, None),
        Caching::On(stored) => (true, stored.and_then(|it| it.decode()).map(Box::new)),
    };

    let redactor = Redactor::new(key.clone());
    let work = async {
        let mut attempt = 1;
        loop {
            let earlier = earlier.take();
            let units = OptionFuture::from(makes_cache.then(|| cache::unit_states(&remote)));
            let paths = earlier.as_ref().map(|it| it.with_same_paths(&remote, key));
            let cgroups = (earlier.is_none()).then(|| cgroups::prefetch(&remote, probes));
            let ((system, _), (units, same_paths)) = join(
                Phase::System.run(join(system::discover(&remote), OptionFuture::from(cgroups))),
                Phase::Cache.run(join(units, OptionFuture::from(paths))),
            )
            .await;
            let began = Time::now();
            let host = Host {
                remote: &remote,
                system: system?,
                fs: Fs::new(&remote, view::View::default()),
                // A retry may follow a reload, which makes our own SSH handshake out of date.
                offer: offer.as_ref().filter(|_| attempt == 1),
                key,
                redactor: &redactor,
                sums: Default::default(),
                mount_points: Default::default(),
                probes,
                options,
            };
            let units = units.flatten();
            let earlier = earlier.zip(same_paths).zip(units);
            let reused = earlier.map(|((it, paths), units)| read_changed(&host, units, *it, paths));
            let (mut facts, cache, steady) = match OptionFuture::from(reused).await.flatten() {
                Some(read) => read,
                None => read_all(&host, units).await,
            };
            if steady || attempt == ATTEMPTS {
                let notes = facts.code.iter_mut().flat_map(|code| code.notes.drain(..));
                facts.notes.splice(..0, notes);
                facts.until = facts.now + (Time::now() - began);
                return Ok((facts, cache));
            }
            attempt += 1;
            remote.forget_outputs();
            crate::budget::refund(crate::budget::spent());
        }
    };
    tokio::select! {
        biased;
        read = work => read,
        failure = rounds::serve(session, questions) => Err(failure),
    }
}

/// The facts, the cache, and whether the host stayed unchanged while it was read.
type Read = (Facts, Option<FactCache>, bool);

/// Without `units`, it makes no cache.
async fn read_all<'a>(host: &'a Host<'a>, units: Option<UnitStates>) -> Read {
    let probes = Vec::from_iter(host.probes.own.probes());
    (host.remote).replace_trace(units.map(|_| Trace::new(host.system.now)));
    let (facts, steady) = read::read(host, &probes).await;
    let traced = units.zip(host.remote.replace_trace(None));
    let cache = traced.and_then(|(units, trace)| FactCache::new((host, units), &facts, trace));
    (facts, cache, steady)
}

/// Reads only the probes whose cached facts no longer hold. `None` if the whole host must be read.
async fn read_changed<'a>(
    host: &'a Host<'a>,
    units: UnitStates,
    mut cache: FactCache,
    same_paths: BTreeSet<String>,
) -> Option<Read> {
    let valid = cache.still_valid((host, units), same_paths);
    let valid = Phase::Cache.run(valid).await;
    if valid.is_empty() {
        return None;
    }
    let probes = host.probes.own.probes();
    let changed = Vec::from_iter(probes.filter(|probe| !valid.contains(&probe.name)));
    host.remote.replace_trace(Some(Trace::new(host.system.now)));
    let (mut facts, steady) = match changed.is_empty() {
        true => (read::describe(host), true),
        false => read::read(host, &changed).await,
    };
    let trace = host.remote.replace_trace(None)?;
    cache.add_to(host, &mut facts, &valid).then_some(())?;
    cache.update((host, units), &facts, trace, &valid);
    Some((facts, Some(cache), steady))
}
