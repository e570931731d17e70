//! `confgap scan`

use std::path::{Path, PathBuf};

use clap::Args;

use super::output_args::OutputArgs;
use super::policy_args::{ConfigArgs, PolicyArgs};
use super::scan_args::{ScanArgs, runtime, scan_with_progress};
use super::{Exit, print};
use crate::app::scan::Scanner;
use crate::error::Result;
use crate::model::{Host, Scan};
use crate::notify;
use crate::settings::Settings;
use crate::text::printable;

#[derive(Args)]
pub struct ScanCommand {
    #[command(flatten)]
    scan: ScanArgs,

    /// List the hosts that would be scanned, and connect to none
    #[arg(long, help_heading = "Inventory", conflicts_with = "replay")]
    list_hosts: bool,

    /// Also save each host's redacted facts in this folder
    #[arg(long, value_name = "DIR", help_heading = "Recording")]
    record: Option<PathBuf>,

    /// Judge a recording instead of hosts. It enters a history only if --history names one
    #[arg(long, value_name = "DIR", help_heading = "Recording")]
    #[arg(conflicts_with_all = ["inventory", "local", "record", "expect"])]
    replay: Option<PathBuf>,

    #[command(flatten)]
    output: OutputArgs,

    #[command(flatten)]
    config: ConfigArgs,

    #[command(flatten)]
    policy: PolicyArgs,
}

impl ScanCommand {
    pub fn run(mut self) -> Result<Exit> {
        let settings = self.config.load()?;
        self.output.check()?;
        let runtime = runtime()?;
        let exit = match self.replay.take() {
            Some(folder) => runtime.block_on(self.replay(&settings, &folder)),
            None => runtime.block_on(self.live(&settings)),
        };
        // A name lookup that still hangs must not hold the process.
        runtime.shutdown_background();
        exit
    }

    async fn live(&self, settings: &Settings) -> Result<Exit> {
        let fleet = self.scan.fleet()?;
        if self.list_hosts {
            let names = fleet.hosts.iter().map(|host| printable(&host.name) + "\n");
            return print(&names.collect::<String>()).map(|()| Exit::Clean);
        }
        let policy = self.policy.policy(settings)?;
        let mut scanner = self.scan.scanner(settings, policy, &fleet.sources)?;
        scanner.record.clone_from(&self.record);
        let scan =
            scan_with_progress(&scanner, &fleet, &self.scan.reach(&fleet, settings)?).await?;
        self.conclude(settings, &scanner, &scan, &fleet.hosts).await
    }

    async fn replay(&mut self, settings: &Settings, folder: &Path) -> Result<Exit> {
        self.scan.history.no_history |= self.scan.history.place.history.is_none();
        let fleet = &mut self.scan.history.place.fleet;
        *fleet = fleet
            .take()
            .or(settings.fleet.clone())
            .or(Some("replay".into()));
        let mut scanner = self
            .scan
            .scanner(settings, self.policy.policy(settings)?, &[])?;
        let (limit, named) = (
            self.scan.inventory.limit.as_deref(),
            !self.scan.probe.is_empty(),
        );
        let scan = scanner.replay(folder, limit, named).await?;
        self.conclude(settings, &scanner, &scan, &[]).await
    }

    async fn conclude(
        &self,
        settings: &Settings,
        scanner: &Scanner,
        scan: &Scan,
        hosts: &[Host],
    ) -> Result<Exit> {
        let written = self.output.write_scan(scan);
        match &scanner.history {
            _ if self.policy.no_alerts || settings.alerts.destinations.is_empty() => {}
            Some((history, fleet)) => {
                drop(notify::send(settings, scan, hosts, history, fleet).await)
            }
            None => tracing::warn!("no alerts are sent, since only a history can tell what is new"),
        }
        written.map(|()| scanner.policy.exit(scan))
    }
}
