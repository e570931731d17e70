//! Takes one instance of a probe through every phase, and gives that service's facts.

use futures::join;

use super::config::mounts::{self, Mounts};
use super::config::{hidden_mounts, load, missing, vars};
use super::find::instances::Instance;
use super::find::prefetch;
use super::loads::{events, failure};
use super::phase::Phase;
use super::recheck::{self, FilesToRecheck};
use super::unit;
use super::validate::{dump, effective};
use crate::container::{self, definition};
use crate::discover::{Surveys, Watched};
use crate::host::config::Config;
use crate::host::container::Container;
use crate::host::context::Host;
use crate::host::process::Process;
use crate::host::service::Service;
use crate::host::units::Unit;
use crate::host::{command, openrc, workers};
use crate::live;
use crate::model::{Gap, ProcessFacts, ServiceFacts};
use crate::probe::Probe;
use crate::probe::template::Vars;
use crate::redact::private_key;
use crate::remote::fs::Fs;
use crate::remote::trace;

/// A service's facts, with the file times that must be unchanged when the scan ends.
pub struct Collected<'a> {
    pub facts: ServiceFacts,
    pub files_to_recheck: FilesToRecheck<'a>,
}

/// What is read once for all of a host's services.
pub struct Shared<'a> {
    pub host: &'a Host<'a>,
    pub surveys: Surveys,
    pub definitions: definition::Files<'a>,
}

/// `by_probes` holds the services that probes have found in the same container.
pub fn collect<'a>(
    shared: &Shared<'a>,
    instance: Instance<'a>,
    container: Option<&'a Container>,
    by_probes: &[&ServiceFacts],
) -> impl Future<Output = Collected<'a>> {
    let probe = instance.probe;
    trace::of_probe(&probe.name, phases(shared, instance, container, by_probes))
}

async fn phases<'a>(
    shared: &Shared<'a>,
    instance: Instance<'a>,
    container: Option<&'a Container>,
    by_probes: &[&ServiceFacts],
) -> Collected<'a> {
    let located = locate(shared.host, instance, container);
    let service = match Phase::Locate.run(located).await {
        Ok(service) => service,
        Err(facts) => {
            return Collected {
                facts: *facts,
                files_to_recheck: Vec::new(),
            };
        }
    };
    let mut it = Progress {
        service,
        mounts: Mounts::default(),
        dump: None,
        files_to_recheck: Vec::new(),
    };
    let mut watched = Phase::Files.run(it.files(shared, by_probes)).await;
    let other_mounts = std::mem::take(&mut watched.other_mounts);
    let loads = trace::evidence(it.loads(watched, by_probes));
    Phase::Loads.run(loads).await;
    if let Some(container) = container {
        let check = container::check(
            &mut it.service,
            container,
            &shared.definitions,
            &other_mounts,
        );
        Phase::Container.run(check).await;
    }
    Phase::Validate.run(it.validate()).await;
    Phase::Live.run(it.live()).await;
    Collected {
        facts: it.service.facts,
        files_to_recheck: it.files_to_recheck,
    }
}

/// Gives the service with its variables, which say where its files are. `Err` holds the whole facts
/// of a service that has no process.
async fn locate<'a>(
    host: &'a Host<'a>,
    instance: Instance<'a>,
    container: Option<&'a Container>,
) -> Result<Service<'a>, Box<ServiceFacts>> {
    let Instance {
        probe,
        process,
        unit,
        gap,
    } = instance;
    let discovery = (host.options.no_discovery, &host.options.exclude);
    // A file that counts as a private key is only hashed, which gives it another digest.
    let (text, keys) = (host.probes.version(&probe.name), private_key::START);
    let version = format!("{discovery:?} {text} {keys}");
    let mut facts = ServiceFacts {
        probe_version: Some(host.key.digest(version.as_bytes())),
        probe: probe.name.clone(),
        instance: match container {
            Some(container) => container.instance(),
            None => unit.as_ref().map_or(&*probe.name, Unit::name).to_owned(),
        },
        container: container.map(|container| container.facts(host)),
        gaps: gap.into_iter().collect(),
        ..ServiceFacts::default()
    };
    let unit_facts = async { Some(unit.as_ref()?.facts(host, probe, process.as_ref()).await) };
    let (unit_facts, unsafe_exe_reason) = join!(
        unit_facts,
        command::unsafe_exe_reason(host, probe, process.as_ref())
    );
    facts.unit = unit_facts;
    let Some(mut process) = process else {
        if let Some(unit) = &facts.unit {
            (facts.notes).extend(failure::logged_error(host, probe, unit).await);
        }
        return Err(Box::new(facts));
    };
    if let Some(container) = container {
        process.started = container::process::started(container, process.started);
    } else if probe.is_kernel() {
        facts.openrc = openrc::started(host, &probe.name).await;
    } else {
        facts.openrc = openrc::of_process(host, &process).await;
    }
    let mut service = Service {
        host,
        probe,
        fs: files_of(host, probe, &process, container),
        process,
        unit,
        container,
        unsafe_exe_reason,
        vars: Vars::new(),
        config: Config::default(),
        dump: None,
        has_pipe: false,
        refused: Default::default(),
        facts,
    };
    let own_view = service.fs.view != host.fs.view && !service.process.contained;
    let usual: Vec<String> = prefetch::paths(probe).filter(|_| own_view).collect();
    // The prefetch is first, so that it fills the cache before the variables ask for their next path.
    service.vars = join!(
        service.fs.prefetch(&usual),
        trace::derived(vars::resolve(&service)),
        prefetch::main_file(&service)
    )
    .1;
    Ok(service)
}

/// A running service on its way through the phases. Each method is one phase.
struct Progress<'a> {
    service: Service<'a>,
    mounts: Mounts,
    /// The validator's result, if it has run beside the search for loads.
    dump: Option<dump::Outcome>,
    files_to_recheck: FilesToRecheck<'a>,
}

impl<'a> Progress<'a> {
    /// Gives the files that a playbook or discovery chose, which the next phase adds.
    async fn files(&mut self, shared: &Shared<'a>, by_probes: &[&ServiceFacts]) -> Watched {
        let service = &mut self.service;
        let watched = async {
            match service.container {
                Some(container) => Watched::in_container(service, container, by_probes).await,
                None => Watched::find(service, shared.surveys.get(&service.facts.instance)).await,
            }
        };
        let ((config, own), of_unit, watched, (), _) = join!(
            trace::derived(load::load(service)),
            trace::evidence(unit::files::load(service)),
            trace::guessing(watched),
            prefetch::pid_file(service),
            hidden_mounts::table(service)
        );
        service.config = config;
        let probe = service.probe;
        if service.unit.is_none() && !probe.is_kernel() {
            let name = name_outside_systemd(service);
            match &mut service.facts.container {
                Some(container) => container.instance_by_id = Some(name),
                None => service.facts.instance = name,
            }
        }
        self.files_to_recheck.extend([
            (service.fs.clone(), service.keep(own)),
            (service.host.fs.clone(), service.keep(of_unit)),
        ]);
        if service.facts.files.is_empty()
            && !probe.is_general()
            && !probe.is_kernel()
            && service.facts.gaps.is_empty()
        {
            let hint = "check the probe's `files`";
            (service.facts.gaps).push(Gap::new("none of its config files was found", hint));
        }
        let warnings = missing::warnings(service);
        service.facts.warnings.extend(warnings);
        mounts::check_chroot(service).await;
        watched
    }

    async fn loads(&mut self, mut watched: Watched, by_probes: &[&ServiceFacts]) {
        let service = &mut self.service;
        let own_fs = service.fs.clone();
        self.mounts.add(service, &own_fs).await;
        let mut watched_files = watched.add_files(service);
        if let Some(container) = service.container {
            service.process.started =
                container::process::started_after_entrypoint(service, container).await;
        }
        let pid = service.process.pid;
        service.facts.process = Some(ProcessFacts {
            pid,
            started_at: service.process.started,
        });
        let watched_fs = watched.fs(service).clone();
        self.mounts.add(service, &watched_fs).await;
        hidden_mounts::check(service).await;
        let files = self.files_to_recheck.iter().map(|(fs, seen)| (fs, seen));
        recheck::announce(service, files.chain([(&watched_fs, &watched_files)]));
        let ((events, event_files), activity, dump) = join!(
            events::events(service),
            watched.activity(service),
            Phase::Validate.run(trace::derived(dump::ahead(service))),
        );
        self.dump = dump;
        // A signal to a program that a probe knows loads that program's files, and no others.
        let mut known = by_probes.iter().filter_map(|it| it.process.as_ref());
        if !known.any(|it| it.pid == pid) {
            service.facts.events = events;
        }
        watched.add_evidence(service, &activity, &mut watched_files);
        let picked_up = service.probe.apply.picked_up.as_ref();
        service.facts.oldest_helper =
            picked_up.and_then(|rule| workers::oldest_child(service, &rule.by));
        (self.files_to_recheck).extend([(watched_fs, watched_files), (own_fs, event_files)]);
    }

    async fn validate(&mut self) {
        let service = &mut self.service;
        let missed = trace::derived(dump::run(service, self.dump.take())).await;
        let newest = service.facts.last_change();
        (self.files_to_recheck).push((service.fs.clone(), service.keep(missed)));
        // Logs are read only after a change, and the dump may have named a newer file.
        if service.facts.last_change() > newest {
            service.facts.events = trace::evidence(events::events(service)).await.0;
        }
    }

    async fn live(&mut self) {
        let service = &mut self.service;
        let earlier_gaps = service.facts.gaps.len();
        live::check(service).await;
        let own_fs = service.fs.clone();
        trace::derived(self.mounts.add(service, &own_fs)).await;
        effective::add(service).await;
        super::read_only::mark_refused_checks(service, earlier_gaps);
        service.facts.log_setup = super::activity::setup::of(service);
    }
}

/// The files as the process sees them.
fn files_of<'a>(
    host: &'a Host<'a>,
    probe: &Probe,
    process: &Process,
    container: Option<&Container>,
) -> Fs<'a> {
    let Some(container) = container else {
        return match process.view(&host.system) {
            view if view == host.fs.view => host.fs.clone(),
            view => Fs::new(host.remote, view),
        };
    };
    // A read through a read-only mount leaves the access time as it is.
    let mounts = container
        .mounts
        .iter()
        .filter(|it| it.writable && probe.is_general());
    let mounts = mounts.map(|mount| mount.destination.clone());
    Fs::new(host.remote, container.view(host, process))
        .keeping_access_times(mounts.collect(), process.started)
}

fn name_outside_systemd(service: &Service<'_>) -> String {
    let process = &service.process;
    let root = service.config.roots.first().unwrap_or(&service.probe.name);
    match (&process.container, process.contained || process.own_mounts) {
        (Some(id), true) => format!("{root} in container {id}"),
        (None, true) => format!("{root} in the namespace of pid {}", process.pid),
        (_, false) if process.user.uid != 0 => format!("{root} as uid {}", process.user.uid),
        (_, false) => root.clone(),
    }
}
