//! Takes a host and some of its probes, runs the phases, and gives those probes' facts.

use std::collections::BTreeSet;
use std::pin::pin;

use futures::future::{FutureExt, join, join_all, maybe_done};
use futures::join;

use super::find::instances::{self, Instance};
use super::phase::Phase;
use super::service::{self, Collected, Shared};
use super::unit::triggers::Active;
use super::{config, containers, libraries, read_only, recheck, state, unit};
use crate::container::{self, definition};
use crate::discover::{self, Surveys};
use crate::host::container::Container;
use crate::host::context::Host;
use crate::model::{Facts, Gap, ServiceFacts};
use crate::probe::Probe;
use crate::remote::trace;

/// Gives the facts, and whether the host stayed unchanged while they were read.
pub async fn read<'a>(host: &'a Host<'a>, probes: &[&'a Probe]) -> (Facts, bool) {
    let mut facts = describe(host);
    let mut located = pin!(maybe_done(Phase::State.run(state::locate(host))));
    let found = Phase::Find.run(find(host, probes, &mut facts));
    let found = beside(located.as_mut(), found).await;
    let known = Phase::State.run(state::read_stopped(host, &found.instances));
    let shared = Shared {
        host,
        surveys: found.surveys,
        definitions: definition::Files::new(host),
    };
    let (collected, idle, known, ()) = join!(
        services(&shared, found.instances, &found.containers),
        Phase::IdleUnits.run(of_probe_that(probes, Probe::takes_every_unit, || {
            join(
                trace::evidence(unit::triggers::collect(host, found.triggers.as_ref())),
                trace::derived(unit::stopped::list(host, probes)),
            )
        })),
        known,
        located.as_mut(),
    );
    let (idle, stopped) = idle.unwrap_or_default();
    facts.stopped_units = stopped;
    let mut files_to_recheck = Vec::new();
    for service in collected {
        add_service(&mut facts, service.facts);
        files_to_recheck.push(service.files_to_recheck);
    }
    unit::triggers::merge(host, &mut facts.services, idle);
    let rechecks = (facts.services.iter().zip(&files_to_recheck)).map(|(service, files)| {
        trace::of_probe(&service.probe, recheck::is_stable(host, service, files))
    });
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

/// Runs `work` on behalf of the probe that `is_it` picks, if there is one.
async fn of_probe_that<T, F: Future<Output = T>>(
    probes: &[&Probe],
    is_it: fn(&Probe) -> bool,
    work: impl FnOnce() -> F,
) -> Option<T> {
    let probe = probes.iter().find(|probe| is_it(probe))?;
    Some(trace::of_probe(&probe.name, async { work().await }).await)
}

/// The facts that the first round gives.
pub fn describe(host: &Host<'_>) -> Facts {
    let probes = host.probes.own.probes();
    let (system, disabled) = (&host.system, host.probes.disabled.probes());
    Facts {
        key_id: host.key.id(),
        now: system.now,
        clock_offset_ms: system.clock_offset.num_milliseconds(),
        system: system.identity.clone(),
        boot: system.boot.clone(),
        probes: probes.map(|probe| probe.name.clone()).collect(),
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
    // A general probe takes what the others leave, so all of them must search.
    let searching = match probes.iter().any(|probe| probe.is_general()) {
        true => Vec::from_iter(host.probes.own.probes()),
        false => probes.to_vec(),
    };
    let code = |probe: &&'a Probe| trace::of_probe(&probe.name, libraries::collect(host, probe));
    let (_, listing, of_units, mut instances, code) = join!(
        config::mounts::table(host),
        of_probe_that(probes, Probe::takes_every_container, || container::list(
            host
        )),
        of_probe_that(probes, Probe::takes_every_unit, || {
            let survey = trace::derived(discover::survey(host));
            join(survey, unit::triggers::list(host, probes))
        }),
        instances::find(host, &searching, facts),
        join_all(probes.iter().map(code)),
    );
    let (surveys, triggers) = of_units.unwrap_or_default();
    facts.code = code.into_iter().flatten().collect();
    let containers = containers::running(host, listing, &instances, facts).await;
    (facts.notes).extend(unhandled_services(host, &instances, &containers));
    instances.retain(|it| probes.iter().any(|probe| probe.name == it.probe.name));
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
