//! Reads a host with shell scripts and builds its [`Facts`]. Nothing here decides a verdict, and
//! nothing here writes to the host.

pub mod activity;
mod config;
mod containers;
mod find;
mod libraries;
mod loads;
mod phase;
mod read_only;
mod recheck;
mod service;
mod state;
mod unit;
mod validate;

use std::collections::BTreeSet;
use std::pin::pin;

use futures::future::{FutureExt, OptionFuture, join, join_all, maybe_done};
use futures::join;

use crate::container::{self, definition};
use crate::discover::{self, Surveys};
use crate::host::cgroups;
use crate::host::container::Container;
use crate::host::context::{Host, Options};
use crate::model::{DigestKey, Facts, Failure, Gap, ServiceFacts, Time};
use crate::probe::Probe;
use crate::probe::host_probes::HostProbes;
use crate::redact::Redactor;
use crate::remote::fs::Fs;
use crate::remote::rounds::{self, Remote};
use crate::remote::{system, view};
use crate::transport::Session;
use find::instances::Instance;
use phase::Phase;
use service::{Collected, Shared};
use unit::triggers::Active;

/// The parsers that the fuzzer and the tests call.
pub mod parsers {
    pub use super::config::mounts::points as mount_points;
    pub use super::validate::nginx_servers::values as nginx_values;
}

/// How often a host is read. A service that changes during every attempt is reported as unknown.
const ATTEMPTS: usize = 3;

pub async fn collect(
    session: &mut dyn Session,
    probes: &HostProbes,
    key: &DigestKey,
    options: &Options,
) -> Result<Facts, Failure> {
    let offer = session.offer().cloned();
    let (mut remote, questions) = Remote::new();
    remote.read_only_login = session.read_only_login();

    let redactor = Redactor::new(key.clone());
    let work = async {
        let mut attempt = 1;
        loop {
            let fs = Fs::new(&remote, view::View::default());
            let first = join(
                system::discover(&remote),
                cgroups::prefetch(&remote, probes),
            );
            let host = Host {
                remote: &remote,
                system: Phase::System.run(first).await.0?,
                fs,
                // A retry may follow a reload, which makes our own SSH handshake out of date.
                offer: offer.as_ref().filter(|_| attempt == 1),
                key,
                redactor: &redactor,
                sums: Default::default(),
                probes,
                options,
            };
            let (facts, steady) = read(&host).await;
            if steady || attempt == ATTEMPTS {
                return Ok(facts);
            }
            attempt += 1;
            remote.forget_outputs();
            crate::budget::refund(crate::budget::spent());
        }
    };
    tokio::select! {
        biased;
        facts = work => facts,
        failure = rounds::serve(session, questions) => Err(failure),
    }
}

/// Gives the facts, and whether the host stayed unchanged while they were read.
async fn read<'a>(host: &'a Host<'a>) -> (Facts, bool) {
    let began = Time::now();
    let probes = &Vec::from_iter(host.probes.own.probes())[..];
    let mut facts = describe(host, probes);
    let mut located = pin!(maybe_done(Phase::State.run(state::locate(host))));
    let found = Phase::Find.run(find(host, probes, &mut facts));
    let found = beside(located.as_mut(), found).await;
    let known = Phase::State.run(state::read_stopped(host, &found.instances));
    let shared = Shared {
        host,
        surveys: found.surveys,
        definitions: definition::Files::new(host),
    };
    let (collected, (idle, stopped), known, ()) = join!(
        services(&shared, found.instances, &found.containers),
        Phase::IdleUnits.run(join(
            unit::triggers::collect(host, found.triggers.as_ref()),
            unit::stopped::list(host, probes),
        )),
        known,
        located.as_mut(),
    );
    facts.stopped_units = stopped;
    let mut files_to_recheck = Vec::new();
    for service in collected {
        add_service(&mut facts, service.facts);
        files_to_recheck.push(service.files_to_recheck);
    }
    unit::triggers::merge(&mut facts.services, idle);
    let rechecks = (facts.services.iter().zip(&files_to_recheck))
        .map(|(service, files)| recheck::is_stable(host, service, files));
    let located = located.take_output().expect("it was awaited above");
    let (stable, state) = join!(
        Phase::Recheck.run(join_all(rechecks)),
        Phase::State.run(state::read(host, located, &known, &facts.services)),
    );
    facts.state = state;
    for (service, _) in (facts.services.iter_mut().zip(&stable)).filter(|(_, is)| !**is) {
        let reason = "it kept changing while it was being read";
        (service.gaps).push(Gap::new(reason, "scan again when the rollout has ended"));
    }
    if host.system.read_only {
        read_only::replace_hints(&mut facts);
    }
    facts.until = host.system.now + (Time::now() - began);
    (facts, !stable.contains(&false))
}

/// Runs `work`. `other` shares its rounds, and need not have ended when `work` has.
async fn beside<T>(other: impl Future, work: impl Future<Output = T>) -> T {
    tokio::select! {
        biased;
        never = other.then(|_| std::future::pending()) => never,
        output = work => output,
    }
}

/// The facts that the first round gives.
fn describe(host: &Host<'_>, probes: &[&Probe]) -> Facts {
    let (system, disabled) = (&host.system, host.probes.disabled.probes());
    Facts {
        key_id: host.key.id(),
        now: system.now,
        clock_offset_ms: system.clock_offset.num_milliseconds(),
        system: system.identity.clone(),
        boot: system.boot.clone(),
        probes: probes.iter().map(|probe| probe.name.clone()).collect(),
        disabled: disabled.map(|probe| probe.name.clone()).collect(),
        exclude: [&host.options.exclude[..], &host.probes.exclude].concat(),
        ..Facts::default()
    }
}

/// What runs on a host.
struct Found<'a> {
    instances: Vec<Instance<'a>>,
    containers: Vec<Container>,
    surveys: Surveys,
    triggers: Option<Active<'a>>,
}

/// Also adds the replaced libraries to `facts`, and what kept it from seeing everything.
async fn find<'a>(host: &'a Host<'a>, probes: &[&'a Probe], facts: &mut Facts) -> Found<'a> {
    let takes_containers = probes.iter().any(|probe| probe.takes_every_container());
    let (_, listing, surveys, instances, triggers, code) = join!(
        config::mounts::table(host),
        OptionFuture::from(takes_containers.then(|| container::list(host))),
        discover::survey(host),
        find::instances::find(host, probes, facts),
        unit::triggers::list(host, probes),
        join_all(probes.iter().map(|probe| libraries::collect(host, probe))),
    );
    facts.code = code.into_iter().flatten().collect();
    let notes = facts.code.iter_mut().flat_map(|code| code.notes.drain(..));
    facts.notes.extend(notes);
    let containers = containers::running(host, listing, &instances, facts).await;
    (facts.notes).extend(unhandled_services(host, &instances, &containers));
    Found {
        instances,
        containers,
        surveys,
        triggers,
    }
}

/// Takes all instances through their phases side by side: those on the host, then each container's.
async fn services<'a>(
    shared: &Shared<'a>,
    mut instances: Vec<Instance<'a>>,
    containers: &'a [Container],
) -> Vec<Collected<'a>> {
    let in_containers = Vec::from_iter(containers.iter().map(|container| {
        let own = containers::take_instances(shared.host, container, &mut instances);
        Phase::Container.run(containers::collect(shared, container, own))
    }));
    let on_host = (instances.into_iter()).map(|it| service::collect(shared, it, None, &[]));
    let (mut collected, in_containers) = join!(join_all(on_host), join_all(in_containers));
    containers::name_in_units(shared.host, containers, &mut collected);
    collected.extend(in_containers.into_iter().flatten());
    collected
}

fn add_service(facts: &mut Facts, mut service: ServiceFacts) {
    let same_name =
        |it: &ServiceFacts| it.probe == service.probe && it.instance == service.instance;
    if let Some(process) = &service.process
        && facts.services.iter().any(same_name)
    {
        service.instance += &format!(" (pid {})", process.pid);
    }
    facts.services.push(service);
}

/// A note for each service that a playbook's handler names and that was not found running.
fn unhandled_services(
    host: &Host<'_>,
    instances: &[Instance<'_>],
    containers: &[Container],
) -> BTreeSet<String> {
    let units = Vec::from_iter(instances.iter().filter_map(|it| it.unit.as_ref()));
    let files = host.probes.playbook_files.iter();
    let (handled, mut unhandled): (Vec<_>, Vec<_>) = files.partition(|file| {
        units.iter().any(|unit| discover::is_handled(file, unit))
            || containers.iter().any(|it| it.is_handled(file))
    });
    // One handler may name a unit for each distribution, such as apache2 and httpd.
    unhandled.retain(|file| !handled.iter().any(|it| it.handler == file.handler));
    let note = |unit| {
        format!(
            "the playbook's files for {unit} were not checked: no selected probe found it running"
        )
    };
    unhandled.iter().map(|file| note(&file.service)).collect()
}
