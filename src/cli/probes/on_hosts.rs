//! `confgap probes suggest` and `confgap probes test`. Both read hosts, and neither uses a history.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use crate::app::playbooks;
use crate::app::probes::{self, Suggestions};
use crate::budget::Budget;
use crate::cli::connection_args::ConnectionArgs;
use crate::cli::exit::{print, warn};
use crate::cli::inventory_args::InventoryArgs;
use crate::cli::policy_args::{ConfigArgs, GateArgs};
use crate::cli::scan_args::{ProbeDirs, ScanArgs, block_on, scan_with_progress};
use crate::error::{Error, Result};
use crate::model::{Check, HostReport, Outcome, Status};
use crate::report::probes as report;
use crate::settings::Settings;
use crate::text::printable;

/// As `--host-timeout` of a scan has it by default.
const HOST_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Args)]
struct HostArgs {
    #[command(flatten)]
    inventory: InventoryArgs,

    /// Read this machine instead of an inventory
    #[arg(long, conflicts_with_all = ["inventory", "limit"], help_heading = "Inventory")]
    local: bool,

    #[command(flatten)]
    connection: ConnectionArgs,
}

impl HostArgs {
    fn into_scan(self) -> ScanArgs {
        let mut scan = ScanArgs {
            inventory: self.inventory,
            local: self.local,
            connection: self.connection,
            host_timeout: HOST_TIMEOUT,
            host_memory: Budget::DEFAULT_MIB,
            ..ScanArgs::default()
        };
        scan.history.no_history = true;
        scan
    }
}

#[derive(Args)]
pub struct SuggestCommand {
    /// Take the files from this playbook. Without -i, --limit or --local, no host is contacted. May
    /// be repeated [default: `playbooks` in confgap.yml]
    #[arg(long, value_name = "FILE")]
    playbook: Vec<PathBuf>,

    /// Suggest a probe only for this unit. May be repeated
    #[arg(long, value_name = "NAME")]
    unit: Vec<String>,

    /// Save each probe as NAME.yml in this folder. A file that exists is not replaced
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,

    #[command(flatten)]
    probe_dirs: ProbeDirs,

    #[command(flatten)]
    config: ConfigArgs,

    #[command(flatten)]
    hosts: HostArgs,
}

impl SuggestCommand {
    pub fn run(self) -> Result<Outcome> {
        let settings = self.config.load()?;
        let mut scan = ScanArgs {
            playbook: self.playbook,
            probe_dirs: self.probe_dirs,
            ..self.hosts.into_scan()
        };
        scan.choose_playbooks(&settings);
        let inventory = &scan.inventory;
        let (mut suggestions, outcome) = if scan.names_hosts() {
            from_hosts(&scan, &settings)?
        } else if scan.playbook.is_empty() {
            let error = Error::new("there is nothing to suggest probes from");
            return Err(error.hint("name hosts with -i, --limit or --local, or give --playbook"));
        } else {
            let files = playbooks::without_inventory(&scan.playbook, &inventory.request())?;
            anstream::eprint!("{}", report::playbook_coverage(&files.coverage));
            (Suggestions::of_playbooks(&files.all()), Outcome::LISTED)
        };
        suggestions.retain(&self.unit);
        let (suggested, covered) = suggestions.into_probes(&scan.catalog(&settings)?);
        if !covered.is_empty() {
            let units = printable(&covered.join(", "));
            anstream::eprintln!("These units have a probe already: {units}");
        }
        if suggested.is_empty() {
            anstream::eprintln!("No service without a probe has a known config file.");
        }
        for (at, probe) in suggested.iter().enumerate() {
            let (name, text) = (format!("{}.yml", probe.name), report::probe_file(probe));
            let Some(path) = self.out.as_ref().map(|folder| folder.join(&name)) else {
                let separator = if at == 0 { "" } else { "\n---\n" };
                print(&format!("{separator}# {name}\n{text}"))?;
                continue;
            };
            let shown = path.display().to_string();
            match probes::save_new(&path, &text)? {
                true => print(&(printable(&shown) + "\n"))?,
                false => warn(&format!("{shown} exists, and was not replaced")),
            }
        }
        if suggested.len() > 1 && self.out.is_none() {
            anstream::eprintln!("Each probe needs a file of its own. --out DIR saves them so.");
        }
        Ok(outcome)
    }
}

fn from_hosts(args: &ScanArgs, settings: &Settings) -> Result<(Suggestions, Outcome)> {
    let (fleet, policy) = (args.fleet()?, GateArgs::default().policy(settings)?);
    let scanner = args.scanner(settings, policy, Some(&fleet))?;
    let scan = block_on(async {
        scan_with_progress(&scanner, &fleet, &args.runtime(&fleet, settings)?).await
    })?;
    if let Some(coverage) = &scan.sweep.playbooks {
        anstream::eprint!("{}", report::playbook_coverage(coverage));
    }
    for host in scan.hosts.iter().filter(|host| host.is_incomplete()) {
        let name = &host.host;
        warn(&match &host.error {
            Some(error) => format!("{name} could not be read: {}", error.message),
            None => format!("{name} was read only in part; `confgap scan` says why"),
        });
    }
    let suggestions = Suggestions::of_scan(&scan, scanner.playbooks.as_deref());
    Ok((
        suggestions,
        scan.hosts.iter().map(HostReport::check).collect(),
    ))
}

#[derive(Args)]
pub struct TestCommand {
    /// The probe file
    file: PathBuf,

    /// Run validators such as `nginx -T` even where the files that they may create cannot be thrown away, as in a container
    #[arg(long)]
    run_validators: bool,

    #[command(flatten)]
    hosts: HostArgs,
}

impl TestCommand {
    pub fn run(self) -> Result<Outcome> {
        let catalog = probes::only(&self.file)?;
        let name = catalog.files()[0].probe.name.clone();
        let args = ScanArgs {
            run_validators: self.run_validators,
            ..self.hosts.into_scan()
        };
        let fleet = args.fleet()?;
        if fleet.hosts.len() > 1 && args.inventory.limit.is_none() {
            let error = Error::new(format!("the inventory has {} hosts", fleet.hosts.len()));
            return Err(error.hint("choose one with --limit HOST"));
        }
        // No waiver or grace period may hide what the probe finds.
        let settings = Settings::default();
        let policy = GateArgs::default().policy(&settings)?;
        let mut scanner = args.scanner(&settings, policy, Some(&fleet))?;
        scanner.catalog = catalog;
        block_on(async {
            let reader = args.runtime(&fleet, &settings)?;
            let mut checks = Vec::new();
            for host in &fleet.hosts {
                match scanner.rescan_host(host, &reader).await {
                    Ok((host, facts)) => {
                        print(&report::seen(&name, &host, &facts))?;
                        let found = matches!(host.status, Status::Stale | Status::Failed);
                        checks.extend(found.then_some(Check::Found));
                        checks.extend([host.check(), Check::passed_if(!host.services.is_empty())]);
                    }
                    Err(error) => {
                        warn(&format!("{}: {error}", host.name));
                        checks.push(Check::Unchecked);
                    }
                }
            }
            Ok(checks.into_iter().collect())
        })
    }
}
