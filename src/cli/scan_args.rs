//! The flags of every command that reads hosts, and the scanner that they describe.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use tokio::signal::unix::{SignalKind, signal};

use super::connection_args::ConnectionArgs;
use super::history_args::HistoryArgs;
use super::inventory_args::InventoryArgs;
use crate::app::baseline::{Baselining, Purpose};
use crate::app::playbooks;
use crate::app::scan::{Finished, Required, ScanRuntime, Scanner};
use crate::budget::Budget;
use crate::error::{Error, Result};
use crate::history::{self, Archive};
use crate::host::context::Options;
use crate::inventory::Fleet;
use crate::model::{Expectation, Requirement, Scan, ServiceName, Shards, Status};
use crate::playbook::watch::PlaybookFiles;
use crate::policy::Policy;
use crate::probe::Catalog;
use crate::settings::{Profile, Settings, parse_expectation};
use crate::spool::SpooledScan;
use crate::sweep::{limits::ResourceLimits, workers::WorkerPool};

#[derive(Args, Debug, Clone, Default)]
pub struct ProbeDirs {
    /// A folder of your own probe files. They run as root, so no folder is read unless named
    #[arg(long, value_name = "DIR", help_heading = "Probes")]
    pub probe_dir: Vec<PathBuf>,
}

impl ProbeDirs {
    pub fn all(&self, settings: &Settings) -> Vec<PathBuf> {
        [&settings.probe_dirs[..], &self.probe_dir[..]].concat()
    }
}

#[derive(Args, Default)]
pub struct ScanArgs {
    #[command(flatten)]
    pub inventory: InventoryArgs,

    /// Scan this machine instead of an inventory
    #[arg(long, conflicts_with_all = ["inventory", "limit"], help_heading = "Inventory")]
    pub local: bool,

    /// Run only this probe; may be given more than once [default: all]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    #[arg(help_heading = "Probes")]
    pub probe: Vec<String>,

    #[command(flatten)]
    pub probe_dirs: ProbeDirs,

    /// A playbook. Each file that a task writes is checked for the service that the task's handler
    /// restarts or reloads. May be repeated [default: `playbooks` in confgap.yml]
    #[arg(long, value_name = "FILE", help_heading = "Probes")]
    pub playbook: Vec<PathBuf>,

    /// A value that a setting must have, running and on disk, such as sshd.passwordauthentication=no
    /// or 'sshd.maxauthtries={max: 4}'
    #[arg(long, value_name = "PROBE.SETTING=VALUE", help_heading = "Probes")]
    #[arg(value_parser = parse_expectation)]
    pub expect: Vec<Expectation>,

    /// A built-in set of expectations: sshd-hardened, nginx-hardened, sysctl-hardened or
    /// postgresql-hardened. May be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    #[arg(help_heading = "Probes")]
    pub profile: Vec<Profile>,

    /// A service that must be running: the name of a probe, a unit or a container. May be repeated
    #[arg(
        long,
        value_name = "NAME",
        value_delimiter = ',',
        help_heading = "Probes"
    )]
    pub require: Vec<ServiceName>,

    /// Run validators such as `nginx -T` even where the files that they may create cannot be thrown away, as in a container
    #[arg(long, help_heading = "Probes")]
    pub run_validators: bool,
    /// Do not look for the config files of services that have no probe
    #[arg(long, help_heading = "Probes")]
    pub no_discovery: bool,
    /// A file, folder or unit that discovery and playbooks leave out; wildcards are allowed
    #[arg(long, value_name = "PATH|UNIT", help_heading = "Probes")]
    pub exclude: Vec<String>,

    #[command(flatten)]
    pub connection: ConnectionArgs,

    /// How long reading one host may take, after the login
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = seconds_or_span)]
    #[arg(help_heading = "Connection")]
    pub host_timeout: Duration,

    /// How much memory one host's answers may take, in MiB. Large hosts share that much
    #[arg(long, value_name = "MIB", default_value_t = Budget::DEFAULT_MIB)]
    #[arg(value_parser = clap::value_parser!(u32).range(16..=1 << 20), help_heading = "Connection")]
    pub host_memory: u32,

    #[command(flatten)]
    pub history: HistoryArgs,

    /// What the command does with baselines. Without a purpose, no state probe runs.
    #[arg(skip)]
    pub baseline: Option<Purpose>,
}

fn seconds_or_span(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().map(Duration::from_secs).ok();
    let span = seconds.or_else(|| humantime::parse_duration(text).ok());
    let span = span.filter(|span| !span.is_zero() && span.as_secs() <= 86_400);
    span.ok_or_else(|| "expected a span of up to a day, such as 30s or 2m".to_owned())
}

impl ScanArgs {
    /// Takes the playbooks from the settings, unless flags name some. As in Ansible, `group_vars/`
    /// and `host_vars/` are then read from the first playbook's folder.
    pub fn choose_playbooks(&mut self, settings: &Settings) {
        if self.playbook.is_empty() {
            self.playbook.clone_from(&settings.playbooks);
        }
        let first = self.playbook.first().filter(|path| path.is_file());
        let folder = first.and_then(|path| path.parent()?.to_str());
        if let Some(folder) = folder.filter(|folder| !folder.is_empty()) {
            self.inventory.playbook_dir.get_or_insert(folder.to_owned());
        }
    }

    fn playbook_files(&self, fleet: &Fleet) -> Result<PlaybookFiles> {
        if !self.local {
            return playbooks::for_fleet(&self.playbook, fleet);
        }
        let files = playbooks::without_inventory(&self.playbook, &self.inventory.request())?;
        Ok(files.all_on(&fleet.hosts[0].name))
    }

    /// Whether a flag chooses hosts.
    pub fn names_hosts(&self) -> bool {
        self.local || self.inventory.limit.is_some() || !self.inventory.inventory.is_empty()
    }

    pub fn fleet(&self) -> Result<Fleet> {
        match self.local {
            true => self.inventory.load_local(),
            false => self.inventory.load(),
        }
    }

    pub fn catalog(&self, settings: &Settings) -> Result<Catalog> {
        let catalog = Catalog::select(&self.probe_dirs.all(settings), &self.probe)?;
        if self.baseline.is_some() {
            return Ok(catalog);
        }
        let catalog = catalog.of_services();
        match self.probe.iter().find(|name| catalog.get(name).is_none()) {
            Some(name) => Err(
                Error::new(format!("the probe `{name}` runs only for a baseline"))
                    .hint("use it with `confgap scan --baseline`"),
            ),
            None => Ok(catalog),
        }
    }

    fn of_profiles(&self) -> impl Iterator<Item = &Expectation> {
        self.profile.iter().flat_map(|it| &it.expectations)
    }

    /// Those of the profiles, then the settings, then the flags. A later one wins.
    fn all_expectations(&self, settings: &Settings) -> Vec<Expectation> {
        let profiles = settings.profiles.iter().chain(self.of_profiles());
        (profiles.chain(&settings.expect).chain(&self.expect))
            .cloned()
            .collect()
    }

    /// An expectation that could never be checked is refused.
    fn expectations(&self, fleet: &Fleet, settings: &Settings) -> Result<Vec<Expectation>> {
        let mut all = self.all_expectations(settings);
        for alike in all.chunk_by_mut(|a, b| a.hosts == b.hosts) {
            if let Some(pattern) = &alike[0].hosts {
                let place = match alike[0].control.profile {
                    Some(_) => "under `profiles`",
                    None => "under `expect`",
                };
                let names = Arc::new(fleet.hosts_named(pattern, place)?);
                alike.iter_mut().for_each(|it| it.selected = names.clone());
            }
        }
        let names: Vec<String> = all.iter().map(|e| e.probe.clone()).collect();
        if !names.is_empty() {
            Catalog::select(&self.probe_dirs.all(settings), &names)?;
        }
        let left_out = |e: &&Expectation| !self.probe.is_empty() && !self.probe.contains(&e.probe);
        if let Some(Expectation { probe, .. }) = self.of_profiles().find(left_out) {
            return Err(Error::new(format!(
                "--profile checks {probe}, which --probe leaves out"
            )));
        }
        match self.expect.iter().find(left_out) {
            Some(Expectation { probe, .. }) => Err(Error::new(format!(
                "--expect names {probe}, which --probe leaves out"
            ))),
            None => Ok(all),
        }
    }

    /// Those of the settings, then the flags. A replay has no `fleet`, and finds the hosts itself.
    fn required(&self, fleet: Option<&Fleet>, settings: &Settings) -> Result<Vec<Required>> {
        let flags = self.require.iter().cloned();
        let flags = flags.map(|name| Requirement { name, hosts: None });
        let all: Vec<Requirement> = settings.require.iter().cloned().chain(flags).collect();
        if all.is_empty() {
            return Ok(Vec::new());
        }
        let probes = Catalog::load(&self.probe_dirs.all(settings))?;
        let resolve = |it| Required::new(it, &probes, !self.probe.is_empty());
        let mut all: Vec<Required> = all.into_iter().map(resolve).collect();
        for alike in all.chunk_by_mut(|a, b| a.pattern == b.pattern) {
            if let Some((pattern, fleet)) = alike[0].pattern.as_ref().zip(fleet) {
                let names = fleet.hosts_named(pattern, "under `require`")?;
                alike.iter_mut().for_each(|it| it.hosts.clone_from(&names));
            }
        }
        Ok(all)
    }

    pub fn runtime(&self, fleet: &Fleet, settings: &Settings) -> Result<ScanRuntime> {
        let expectations = self.expectations(fleet, settings)?;
        let connector = Arc::new(self.connection.connector_with(&fleet.config, settings)?);
        let forks = self.connection.forks(&fleet.config)?;
        let is_chosen = self.connection.chosen_forks(&fleet.config)?.is_some();
        Ok(ScanRuntime {
            connector,
            forks,
            limits: Arc::new(ResourceLimits::new(forks, is_chosen)),
            workers: Arc::new(WorkerPool::start(forks.min(fleet.hosts.len()))?),
            deadline: self.host_timeout,
            options: Options {
                run_validators: self.run_validators,
                validate_in_containers: self.run_validators,
                no_discovery: self.no_discovery || settings.no_discovery,
                exclude: [&settings.exclude[..], &self.exclude].concat(),
                expectations,
                ..Options::default()
            },
        })
    }

    /// A replay has no `fleet`.
    pub fn scanner(
        &self,
        settings: &Settings,
        policy: Policy,
        fleet: Option<&Fleet>,
    ) -> Result<Scanner> {
        let sources = fleet.map_or(&[][..], |fleet| &fleet.sources);
        let playbooks = fleet.filter(|_| !self.playbook.is_empty());
        let playbooks = playbooks.map(|fleet| self.playbook_files(fleet).map(Arc::new));
        let playbooks = playbooks.transpose()?;
        Budget::size_process(self.host_memory);
        let catalog = self.catalog(settings)?;
        let required = self.required(fleet, settings)?;
        // One waiver file serves a whole inventory, of which --local knows nothing.
        if let Some(fleet) = fleet.filter(|_| !self.local) {
            let waivers = policy.waivers().in_force;
            for hosts in BTreeSet::from_iter(waivers.iter().map(|it| &it.hosts)) {
                fleet.hosts_named(hosts, "in a waiver")?;
            }
        }
        let (history, history_error) = match self.history.open(settings) {
            Ok(history) => (history, None),
            Err(error) if self.can_scan_despite_history(settings) => (None, Some(error)),
            Err(error) => return Err(error),
        };
        let history = history.map(|history| (history, self.history.fleet(settings, sources)));
        let purpose = self.baseline.as_ref().filter(|_| history_error.is_none());
        let paths = &settings.baseline_paths;
        let baseline = purpose.map(|it| Baselining::new(it, history.as_ref(), &catalog, paths));
        let baseline = baseline.transpose()?.flatten();
        let catalog = match baseline {
            Some(_) => catalog,
            None => catalog.of_services(),
        };
        let expected = self.all_expectations(settings).into_iter();
        Ok(Scanner {
            named_probes: self.probe.clone(),
            expected_probes: expected.map(|it| it.probe).collect(),
            settings_name: settings.name(),
            required,
            history_error,
            baseline,
            catalog,
            playbooks,
            policy: policy.with_probes(&self.probe),
            history,
            reuses_facts: false,
            record: None,
            shards: None,
            has_alerts: false,
            spools: false,
        })
    }

    /// A history that merely cannot be written, as on a full disk, must not cost a scan its
    /// findings. A file that is no history is refused, and so is a server that turns us away.
    fn can_scan_despite_history(&self, settings: &Settings) -> bool {
        let revises = matches!(
            self.baseline,
            Some(Purpose::Save { .. } | Purpose::Accept { .. })
        );
        let is_ours = |path: PathBuf| !history::is_url(&path) && Archive::open(&path).is_ok();
        !revises && self.history.place.path(settings).ok().is_none_or(is_ours)
    }
}

/// Runs a job that connects to hosts.
pub fn block_on<T>(job: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Runtime::new()
        .map_err(|error| Error::new(format!("cannot start threads: {error}")))?;
    let done = runtime.block_on(job);
    // A DNS lookup or a question that still hangs must not hold the process.
    runtime.shutdown_background();
    done
}

/// Ready at the first Ctrl-C or SIGTERM. A second one ends the process at once.
pub fn interruption() -> Result<impl Future<Output = ()>> {
    let listen = |kind| signal(kind).map_err(|e| Error::new(format!("cannot catch signals: {e}")));
    let mut int = listen(SignalKind::interrupt())?;
    let mut term = listen(SignalKind::terminate())?;
    let (first, told) = tokio::sync::oneshot::channel();
    tokio::spawn(async move {
        let mut next = async || tokio::select! { _ = int.recv() => (), _ = term.recv() => () };
        next().await;
        if first.send(()).is_ok() {
            next().await;
        }
        std::process::exit(130);
    });
    Ok(async { drop(told.await) })
}

/// Scans with a progress bar, which is drawn only on a terminal. Ctrl-C keeps what has finished.
pub async fn scan_with_progress(
    scanner: &Scanner,
    fleet: &Fleet,
    runtime: &ScanRuntime,
) -> Result<Scan> {
    (scan_and_tell(scanner, fleet, runtime, true, |_| ()).await?).into_scan()
}

/// The same, and `tell` may print each host as it finishes.
pub async fn scan_and_tell(
    scanner: &Scanner,
    fleet: &Fleet,
    runtime: &ScanRuntime,
    with_bar: bool,
    mut tell: impl FnMut(Finished),
) -> Result<SpooledScan> {
    let shard = scanner.shards.as_ref().and_then(Shards::own);
    let own = (fleet.hosts.iter()).filter(|host| shard.is_none_or(|it| it.holds(&host.name)));
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} hosts, {elapsed} {msg}");
    let bar = ProgressBar::new(own.count() as u64)
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    if !with_bar {
        bar.set_draw_target(ProgressDrawTarget::hidden());
    }
    let mut stale = 0;
    let progress = |host: Finished| {
        if matches!(host.report.status, Status::Stale | Status::Failed) {
            stale += 1;
            bar.set_message(format!("({stale} with findings)"));
        }
        bar.inc(1);
        tell(host);
    };
    bar.tick();
    let stop = interruption()?;
    let scan = scanner.live(fleet, runtime, stop, progress).await;
    bar.finish_and_clear();
    scan
}
