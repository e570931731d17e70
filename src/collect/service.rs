//! Collects one instance of one probe, from its process to its live checks.

use futures::join;

use super::config::Config;
use super::files::{self, Gathered};
use super::find::Instance;
use super::fs::Fs;
use super::process::Process;
use super::units::Unit;
use super::{Host, ahead, command, config, dump, effective, live, unit_files, vars, witness};
use crate::model::{Gap, ProcessFacts, ServiceFacts};
use crate::probe::Probe;
use crate::probe::template::{self, Vars};

/// A running service, and what is known of it so far.
pub struct Service<'a> {
    pub host: &'a Host<'a>,
    pub probe: &'a Probe,
    pub process: Process,
    pub unit: Option<Unit>,
    /// Its files as it sees them.
    pub fs: Fs<'a>,
    /// Why its executable may not be run, if it may not.
    pub distrust: Option<&'static str>,
    pub vars: Vars,
    pub config: Config,
    /// The output of the dump command. It is not redacted, and stays in memory.
    pub dump: Option<String>,
    /// What the live checks compare with where the dump could be spared.
    pub forecast: Option<String>,
    /// One of its files is a named pipe.
    pub has_pipe: bool,
    pub facts: ServiceFacts,
}

/// A service's facts, with what must still hold when the scan ends.
pub struct Collected<'a> {
    pub facts: ServiceFacts,
    pub rests_on: Vec<(Fs<'a>, files::Seen)>,
}

impl Service<'_> {
    pub fn fill(&self, template: &str) -> Option<String> {
        template::fill(template, &self.vars)
    }

    /// The dump, or the forecast that stands in for it.
    pub fn dump_or_forecast(&self) -> Option<&String> {
        self.dump.as_ref().or(self.forecast.as_ref())
    }

    /// A path from the probe or the config as the process would open it.
    pub fn absolute(&self, path: &str) -> String {
        let cwd = self.process.cwd.as_deref().unwrap_or("/");
        let base = self.probe.relative_to.as_ref().and_then(|t| self.fill(t));
        let path = super::fs::join(&super::fs::join(cwd, &base.unwrap_or_default()), path);
        path.replace("/./", "/")
    }
}

pub async fn collect<'a>(host: &'a Host<'a>, instance: Instance<'a>) -> Collected<'a> {
    let Instance {
        probe,
        process,
        unit,
        doubt,
    } = instance;
    let mut facts = ServiceFacts {
        probe: probe.name.clone(),
        instance: unit.as_ref().map_or(&*probe.name, Unit::name).to_owned(),
        gaps: doubt.into_iter().collect(),
        ..ServiceFacts::default()
    };
    let unit_facts = async { Some(unit.as_ref()?.facts(host, probe, process.as_ref()).await) };
    let (unit_facts, distrust) =
        join!(unit_facts, command::distrust(host, probe, process.as_ref()));
    facts.unit = unit_facts;
    let Some(process) = process else {
        let rests_on = Vec::new();
        return Collected { facts, rests_on };
    };
    facts.process = Some(ProcessFacts {
        pid: process.pid,
        started_at: process.started,
    });
    let view = process.view(host.system.uid);
    let mut service = Service {
        host,
        probe,
        fs: match view == host.fs.view {
            true => host.fs.clone(),
            false => Fs::new(host.remote, view),
        },
        process,
        unit,
        distrust,
        vars: Vars::new(),
        config: Config::default(),
        dump: None,
        forecast: None,
        has_pipe: false,
        facts,
    };
    let own_view = service.fs.view != host.fs.view && !service.process.contained;
    let usual: Vec<String> = ahead::paths(probe).filter(|_| own_view).collect();
    service.vars = join!(vars::resolve(&service), service.fs.prefetch(&usual)).0;

    let ((config, own), of_unit) = join!(config::load(&service), unit_files::load(&service));
    service.config = config;
    if service.unit.is_none() && !probe.kernel {
        service.facts.instance = name_outside_systemd(&service);
    }
    let mut rests_on = vec![
        (service.fs.clone(), service.keep(own)),
        (host.fs.clone(), service.keep(of_unit)),
    ];
    if service.facts.files.is_empty()
        && !probe.every_unit
        && !probe.kernel
        && service.facts.gaps.is_empty()
    {
        let hint = "check the probe's `files`";
        (service.facts.gaps).push(Gap::new("none of its config files was found", hint));
    }

    let (events, witnessed) = witness::events(&service).await;
    service.facts.events = events;
    let picked_up = probe.apply.picked_up.as_ref();
    service.facts.oldest_helper =
        picked_up.and_then(|rule| super::references::oldest_child(&service, &rule.by));
    rests_on.push((service.fs.clone(), witnessed));
    let missed = dump::run(&mut service).await;
    let newest = witness::last_touch(&service.facts);
    rests_on.push((service.fs.clone(), service.keep(missed)));
    // Logs are read only when a change calls for them, and the dump may have named a newer file.
    if witness::last_touch(&service.facts) > newest {
        service.facts.events = witness::events(&service).await.0;
    }
    live::check(&mut service).await;
    effective::add(&mut service).await;
    Collected {
        facts: service.facts,
        rests_on,
    }
}

impl Service<'_> {
    fn keep(&mut self, gathered: Gathered) -> files::Seen {
        self.facts.files.extend(gathered.files);
        self.facts.folders.extend(gathered.folders);
        self.facts.unread.extend(gathered.gaps.iter().cloned());
        self.facts.gaps.extend(gathered.gaps);
        self.facts.readings.extend(gathered.readings);
        self.has_pipe |= gathered.has_pipe;
        gathered.seen
    }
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
