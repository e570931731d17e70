//! `confgap fix`: takes its flags, prints the plan and the result, and gives the exit code.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;

use async_trait::async_trait;
use chrono::TimeDelta;
use clap::Args;
use tokio::sync::watch;

use super::exit::print;
use super::given_flags::GivenFlags;
use super::history_args::changed_since;
use super::policy_args::{ConfigArgs, GateArgs};
use super::scan_args::{ScanArgs, block_on, interruption};
use crate::app::baseline::Purpose;
use crate::app::fix::{Applied, Job};
use crate::error::{Error, Result};
use crate::inventory::Fleet;
use crate::model::{Check, Host, Outcome};
use crate::probe::Catalog;
use crate::remedy::auto;
use crate::remedy::host_executor::Operator;
use crate::remedy::journal::{self, Entry};
use crate::remedy::plan::{Plan, Rules};
use crate::remedy::rollout::HostResult;
use crate::report::fix as report;
use crate::settings::fix::{Serial, percentage};
use crate::settings::{Settings, parse_span, reconcile};
use crate::text::{printable, shell_word};

const HEADING: &str = "Rollout";
const UNATTENDED: &str = "Unattended";

#[derive(Args)]
#[command(mut_arg("local", |arg| arg.hide(true)), mut_arg("no_history", |arg| arg.hide(true)))]
pub struct FixCommand {
    /// Carry out the plan without asking
    #[arg(short, long, help_heading = HEADING)]
    yes: bool,

    /// Print the plan and stop, without asking
    #[arg(long, conflicts_with = "yes", help_heading = HEADING)]
    dry_run: bool,

    /// Fix only the services whose config changed since this time, such as 2h or '2026-08-11 09:31'
    #[arg(long, value_name = "TIME", help_heading = HEADING)]
    changed_since: Option<String>,

    /// Batch sizes as in Ansible, such as 2 or 1,10%,50% [default: 1, then 25% but at most 20]
    #[arg(long, value_name = "SIZES", help_heading = HEADING)]
    serial: Option<Serial>,

    /// Stop when more than this share of a batch fails [default: 0]
    #[arg(long, value_name = "PERCENT", value_parser = percentage, help_heading = HEADING)]
    max_fail_percentage: Option<u8>,

    /// Restart the services for which a reload is not enough
    #[arg(long, help_heading = HEADING)]
    allow_restart: bool,

    /// Load files that have drifted from the host's baseline
    #[arg(long, help_heading = HEADING)]
    allow_drift: bool,

    /// Act without asking on the hosts that set confgap_auto_fix: reconcile what has drifted from
    /// the baseline, and reload what matches it
    #[arg(long, help_heading = UNATTENDED)]
    #[arg(conflicts_with_all = ["allow_restart", "allow_drift", "changed_since", "log"])]
    auto: bool,

    /// Skip anything that changed less than this long ago, such as 30m
    #[arg(long, value_name = "DURATION", value_parser = parse_span)]
    #[arg(requires = "auto", help_heading = UNATTENDED)]
    grace: Option<TimeDelta>,

    /// The shell command that undoes drift on the hosts in the file $CONFGAP_LIMIT_FILE
    #[arg(long, value_name = "COMMAND", requires = "auto", help_heading = UNATTENDED)]
    reconcile: Option<String>,

    /// Append each action to this file as JSON Lines [default: beside the history]
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    audit_log: Option<PathBuf>,

    /// Print the actions of earlier runs from the history, as JSON Lines, and connect to no host
    #[arg(long, conflicts_with_all = ["yes", "dry_run", "limit"], help_heading = HEADING)]
    log: bool,

    /// A YAML file of accepted findings, which are left alone
    #[arg(long, value_name = "FILE", help_heading = "Settings and policy")]
    waivers: Option<PathBuf>,

    #[command(flatten)]
    config: ConfigArgs,

    #[command(flatten)]
    scan: ScanArgs,

    #[arg(skip)]
    given: GivenFlags,
}

impl FixCommand {
    pub fn run(mut self, cli: clap::Command) -> Result<Outcome> {
        self.given = GivenFlags::new(cli, std::env::args_os());
        if self.scan.local {
            let error = Error::new("fix works on the hosts of an inventory, not with --local");
            let hint = "`confgap scan --local` prints the command for each stale service";
            return Err(error.hint(hint));
        }
        if self.scan.history.no_history {
            let cause = "fix needs a history, in which it notes the hosts that it drains";
            return Err(Error::new(cause).hint("leave out --no-history"));
        }
        let mut settings = self.config.load()?;
        self.scan.choose_playbooks(&settings);
        let fix = &mut settings.fix;
        fix.serial = self.serial.take().or(fix.serial.take());
        fix.audit_log = self.audit_log.take().or(fix.audit_log.take());
        fix.max_fail_percentage = self.max_fail_percentage.unwrap_or(fix.max_fail_percentage);
        if let Some(command) = &self.reconcile {
            let command = reconcile::command(command);
            fix.reconcile.run =
                Some(command.map_err(|why| Error::new(format!("--reconcile: {why}")))?);
        }
        self.scan.baseline = Some(match self.auto {
            true => Purpose::Compare,
            false => Purpose::CompareIfSaved,
        });
        let named = self.scan.probe.clone();
        if self.auto {
            // The comparison with a baseline needs every probe, so --probe only limits the reloads.
            self.scan.catalog(&settings)?;
            self.scan.probe.clear();
        }
        match self.log {
            true => block_on(self.show_log(&settings)),
            false => block_on(self.fix(&settings, &named)),
        }
    }

    async fn show_log(&self, settings: &Settings) -> Result<Outcome> {
        let sources = self.scan.fleet()?.sources;
        let fleet = self.scan.history.fleet(settings, &sources);
        if let Some(history) = self.scan.history.open(settings)? {
            let lines = journal::past(&history, &fleet).await?;
            let lines = lines.into_iter().map(|line| line + "\n");
            print(&String::from_iter(lines))?;
        }
        Ok(Outcome::LISTED)
    }

    async fn fix(&self, settings: &Settings, named: &[String]) -> Result<Outcome> {
        let changed_since = changed_since(self.changed_since.as_deref())?;
        let mut fleet = self.scan.fleet()?;
        let everyone = self.everyone(&fleet, settings)?;
        let selected = fleet.hosts.len();
        if self.auto {
            fleet.hosts = auto::opted_in(fleet.hosts)?;
        }
        let gate = GateArgs {
            grace: self.grace,
            waivers: self.waivers.clone(),
            ..GateArgs::default()
        };
        let scanner = (self.scan).scanner(settings, gate.policy(settings)?, Some(&fleet))?;
        let scanner = scanner.drop_unused_baselines().await?;
        let mut runtime = self.scan.runtime(&fleet, settings)?;
        let read_only = |host| Some((host, runtime.connector.read_only_origin(host)?));
        if let Some((host, origin)) = fleet.hosts.iter().find_map(read_only) {
            let name = printable(&host.name);
            let cause =
                format!("fix cannot change {name} through the read-only sudo rule ({origin})");
            let hint = "log in as an account that may become root, with -b -e confgap_become_read_only=false";
            return Err(Error::new(cause).hint(hint));
        }
        runtime.options.validate_in_containers = true;
        let terminal = Terminal::new()?;
        let job = Job {
            scanner: &scanner,
            runtime: &runtime,
            fleet: &fleet,
            everyone: &everyone,
            settings: &settings.fix,
            rules: Rules {
                catalog: &Catalog::load(&self.scan.probe_dirs.all(settings))?,
                named,
                allow_restart: self.allow_restart,
                allow_drift: self.allow_drift,
                changed_since,
                auto: self.auto.then_some(scanner.policy.gate.grace),
            },
            operator: &terminal,
            dry_run: self.dry_run,
            not_opted_in: selected - fleet.hosts.len(),
        };
        let approve = async |plan: &Plan| self.approve(plan, &terminal).await;
        let (plan, applied) = job.run(approve).await?;
        if let Some(Applied { summary, audit_log }) = &applied {
            let flags = (!self.auto).then(|| report::FollowUpFlags {
                playbook: self.given.of("scan", |id| id == "inventory"),
                scan: self
                    .given
                    .of("scan", |id| !["limit", "changed_since"].contains(&id)),
            });
            print(&report::result(&plan, summary, audit_log, flags.as_ref()))?;
        }
        Ok(outcome(&plan, applied.as_ref()))
    }

    /// A pool's members and a hook's delegate need not be within `--limit`.
    fn everyone(&self, fleet: &Fleet, settings: &Settings) -> Result<Vec<Host>> {
        if fleet.hosts.len() == fleet.all_names.len() || settings.fix.pools.is_empty() {
            return Ok(fleet.hosts.clone());
        }
        let mut inventory = self.scan.inventory.clone();
        inventory.limit = None;
        Ok(inventory.load()?.hosts)
    }

    async fn approve(&self, plan: &Plan, terminal: &Terminal) -> Result<bool> {
        print(&report::plan(plan, &self.history_flags()))?;
        if plan.targets.is_empty() || !plan.refusals.is_empty() {
            return Ok(false);
        }
        print("\n")?;
        if self.yes || (self.auto && !self.dry_run) {
            return Ok(true);
        }
        let answer = match self.dry_run {
            true => None,
            false => terminal.ask("Type yes to carry out this plan: ").await,
        };
        let approved = answer.is_some_and(|answer| answer.trim() == "yes");
        if !approved {
            let flags = printable(&self.given.of("fix", |id| id != "dry_run"));
            let yes = if self.auto { "" } else { " --yes" };
            print("No host was changed. To carry out the plan:\n")?;
            print(&format!("  confgap fix{flags}{yes}\n"))?;
        }
        Ok(approved)
    }

    fn history_flags(&self) -> String {
        let place = &self.scan.history.place;
        let path = |path: &PathBuf| path.to_string_lossy().into_owned();
        let history = place.history.as_deref().map(crate::history::shown);
        let sources = self.scan.inventory.inventory.iter();
        let flags = (sources.map(|source| ("-i", Some(source.clone())))).chain([
            ("--config", self.config.config.as_ref().map(path)),
            ("--history", history.as_ref().map(path)),
            ("--fleet", place.fleet.clone()),
        ]);
        let given =
            flags.filter_map(|(flag, value)| Some(format!(" {flag} {}", shell_word(&value?))));
        given.collect()
    }
}

fn outcome(plan: &Plan, applied: Option<&Applied>) -> Outcome {
    let is_fixed =
        |(_, outcome): &(_, HostResult)| matches!(outcome, HostResult::Fixed | HostResult::InSync);
    let done = match applied {
        Some(Applied { summary, .. }) => {
            summary.hosts.iter().all(is_fixed) && summary.drained.is_empty()
        }
        None => plan.targets.is_empty() && plan.drained.is_empty(),
    };
    let reconciled = (plan.reconciliation.iter()).all(|run| run.outcome == Some(Ok(())));
    let left = [&plan.escalated, &plan.refusals, &plan.given_up];
    let found = !done || !reconciled || left.iter().any(|remarks| !remarks.is_empty());
    let coverage = Check::passed_if(plan.unchecked.is_empty());
    (found.then_some(Check::Found).into_iter().chain([coverage])).collect()
}

struct Terminal {
    interrupted: watch::Receiver<bool>,
}

/// Writes to standard error and ignores errors. A closed pipe must not end a rollout that has a
/// host drained.
fn say(text: &str) {
    let _ = anstream::stderr().write_all(text.as_bytes());
}

impl Terminal {
    fn new() -> Result<Self> {
        let (signal, (tell, interrupted)) = (interruption()?, watch::channel(false));
        tokio::spawn(async move {
            signal.await;
            tell.send_replace(true);
            say(
                "\nInterrupted: the hosts in progress will be finished, and no other host is started.\n",
            );
        });
        Ok(Self { interrupted })
    }
}

#[async_trait(?Send)]
impl Operator for Terminal {
    fn tell(&self, entry: &Entry<'_>) {
        if let Some(line) = report::action(entry) {
            say(&(line + "\n"));
        }
    }

    async fn ask(&self, text: &str) -> Option<String> {
        if !std::io::stdin().is_terminal() || self.interrupted() {
            return None;
        }
        say(&Vec::from_iter(text.split('\n').map(printable)).join("\n"));
        let line = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()?.ok());
        tokio::select! {
            line = line => line.ok().flatten(),
            () = self.interruption() => None,
        }
    }

    fn show(&self, line: &str) {
        say(&format!("  | {}\n", printable(line)));
    }

    async fn interruption(&self) {
        let _ = self.interrupted.clone().wait_for(|&is| is).await;
    }

    fn interrupted(&self) -> bool {
        *self.interrupted.borrow()
    }
}
