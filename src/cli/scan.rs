//! `confgap scan`: scans an inventory or replays a recording, writes the reports and sends the
//! alerts.

mod jsonl_stream;

use std::io::{IsTerminal, stdout};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use clap::builder::NonEmptyStringValueParser;

use super::exit::{print, warn};
use super::history_args::changed_since;
use super::output_args::OutputArgs;
use super::policy_args::{ConfigArgs, PolicyArgs};
use super::scan_args::{ScanArgs, block_on, scan_and_tell};
use crate::app::baseline::Purpose;
use crate::app::events;
use crate::app::scan::Scanner;
use crate::error::{Error, Result};
use crate::history::{IncidentIds, SpooledRecord};
use crate::model::{Host, Outcome, Shard, Shards};
use crate::notify;
use crate::policy::Policy;
use crate::report::{Document, EventOptions, Format};
use crate::settings::Settings;
use crate::spool::SpooledScan;
use crate::text::printable;
use jsonl_stream::JsonlStream;

#[derive(Args)]
pub struct ScanCommand {
    #[command(flatten)]
    scan: ScanArgs,

    /// Also report what was added, changed or removed since `confgap baseline save`
    #[arg(long, help_heading = "Probes")]
    baseline: bool,

    /// Read every service again, even if its files, processes and live values are as the last scan found them
    #[arg(long, help_heading = "Probes", conflicts_with = "replay")]
    full: bool,

    /// List the hosts that would be scanned, and connect to none
    #[arg(long, help_heading = "Inventory", conflicts_with = "replay")]
    list_hosts: bool,

    /// Split the hosts into N parts and scan only part I. Four parts are 0/4 to 3/4
    #[arg(long, value_name = "I/N", help_heading = "Shards")]
    #[arg(conflicts_with = "local")]
    shard: Option<Shard>,

    /// A name for this run. Give the same name to all its shards, and a new name to each run
    #[arg(long, value_name = "NAME", help_heading = "Shards", requires = "shard")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    sweep: Option<String>,

    /// Also save each host's redacted facts in this folder
    #[arg(long, value_name = "DIR", help_heading = "Recording")]
    record: Option<PathBuf>,

    /// Analyse a recording instead of scanning hosts. The result is stored only if --history is
    /// given
    #[arg(long, value_name = "DIR", help_heading = "Recording")]
    #[arg(conflicts_with_all = ["inventory", "local", "record", "expect", "profile", "playbook"])]
    replay: Option<PathBuf>,

    #[command(flatten)]
    output: OutputArgs,

    /// In jsonl and ocsf, write only the events that differ from the last scan with this flag
    #[arg(long, help_heading = "Output", conflicts_with = "no_history")]
    changes_only: bool,

    #[command(flatten)]
    config: ConfigArgs,

    #[command(flatten)]
    policy: PolicyArgs,

    /// Let only the findings that changed since this time set the exit code, such as 20m or
    /// 2026-08-11T09:31:00Z. The others are still shown
    #[arg(long, value_name = "TIME", help_heading = "Settings and policy")]
    changed_since: Option<String>,
}

impl ScanCommand {
    pub fn run(mut self) -> Result<Outcome> {
        let settings = self.config.load()?;
        self.scan.baseline = self.baseline.then_some(Purpose::Compare);
        self.scan.choose_playbooks(&settings);
        self.output.check()?;
        if self.changes_only && !self.output.has_events() {
            let error = Error::new("--changes-only applies only to the formats jsonl and ocsf");
            return Err(error.hint("add --format jsonl, or --output ocsf=FILE"));
        }
        match self.replay.take() {
            Some(folder) => block_on(self.replay(&settings, &folder)),
            None => block_on(self.live(&settings)),
        }
    }

    async fn live(&mut self, settings: &Settings) -> Result<Outcome> {
        let fleet = self.scan.fleet()?;
        if self.list_hosts {
            let is_own = |host: &&Host| self.shard.is_none_or(|shard| shard.holds(&host.name));
            let own = fleet.hosts.iter().filter(is_own);
            let names = own.map(|host| printable(&host.name) + "\n");
            return print(&names.collect::<String>()).map(|()| Outcome::LISTED);
        }
        let policy = self.policy(settings)?;
        let mut scanner = self.scan.scanner(settings, policy, Some(&fleet))?;
        self.configure(&mut scanner, settings);
        scanner.reuses_facts = !self.full && self.record.is_none();
        let runtime = self.scan.runtime(&fleet, settings)?;
        self.prepare_events(&scanner, settings, &fleet.hosts).await;
        let streams = self.output.format == Format::Jsonl;
        let mut stream = None;
        if streams {
            let hosts = fleet.hosts.iter().map(|host| &*host.name);
            let ids = events::incident_ids(scanner.history.as_ref(), hosts).await;
            stream = Some(JsonlStream::start(self.output.events.clone(), ids)?);
        }
        let with_bar = !(self.output.quiet || (streams && stdout().is_terminal()));
        let scan = scan_and_tell(&scanner, &fleet, &runtime, with_bar, |host| {
            stream.iter_mut().for_each(|stream| stream.add(host))
        });
        let scan = scan.await?;
        self.finish(settings, &scanner, &scan, &fleet.hosts, stream)
            .await
    }

    /// Writes the outputs, and sends the alerts.
    async fn finish(
        &self,
        settings: &Settings,
        scanner: &Scanner,
        scan: &SpooledScan,
        hosts: &[Host],
        stream: Option<JsonlStream>,
    ) -> Result<Outcome> {
        let written = self.write(scanner, scan, stream).await;
        alert(settings, scanner, scan, hosts).await;
        written.and_then(|outcome| scan.hosts.check().map(|()| outcome))
    }

    async fn write(
        &self,
        scanner: &Scanner,
        scan: &SpooledScan,
        stream: Option<JsonlStream>,
    ) -> Result<Outcome> {
        let mut record = SpooledRecord::new(scan, &self.incident_ids(scanner, scan).await);
        record.header.source.fleet = self.output.events.fleet.clone();
        let (document, outcome) = (Document::of_scan(&record), scanner.policy.outcome(scan));
        let outcome = match stream {
            Some(stream) => (self.output).write_printed(&document, outcome, || stream.finish(scan)),
            None => self.output.write(&document, outcome),
        }?;
        self.save_events(scanner, &document).await;
        Ok(outcome)
    }

    async fn prepare_events(&mut self, scanner: &Scanner, settings: &Settings, hosts: &[Host]) {
        let stored = scanner.history.as_ref().map(|(_, fleet)| fleet.clone());
        let mut options = EventOptions {
            fleet: stored.or_else(|| self.scan.history.place.named_fleet(settings)),
            ..EventOptions::default()
        };
        if self.output.has_events() || scanner.history.is_some() {
            events::describe_hosts(&mut options, hosts, &settings.alerts.owner_var);
        }
        if let Some((history, _)) = &scanner.history {
            history.set_contacts(events::contacts(&options, hosts));
        }
        if !self.output.has_events() {
            (options.addresses, options.owners) = Default::default();
        }
        if self.changes_only {
            let written = match &scanner.history {
                Some((history, fleet)) => events::load_written(&history.key_values(fleet)).await,
                None => Err(Error::new("there is no history")),
            };
            match written {
                Ok(written) => options.written = written,
                Err(error) => warn(&format!("--changes-only writes every event: {error}")),
            }
        }
        self.output.events = Arc::new(options);
    }

    async fn incident_ids(&self, scanner: &Scanner, scan: &SpooledScan) -> IncidentIds {
        let history = (scanner.history.as_ref()).filter(|_| self.output.has_incidents());
        let hosts = scan.hosts.summaries().iter().filter(|it| it.has_windows);
        events::incident_ids(history, hosts.map(|it| &*it.name)).await
    }

    async fn save_events(&self, scanner: &Scanner, document: &Document<'_>) {
        if let Some((history, fleet)) = scanner.history.as_ref().filter(|_| self.changes_only) {
            let (store, before) = (history.key_values(fleet), &self.output.events.written);
            if let Err(error) = events::save_written(&store, document, before).await {
                warn(&format!(
                    "the next scan will write these events again: {error}"
                ));
            }
        }
    }

    fn policy(&self, settings: &Settings) -> Result<Policy> {
        let mut policy = self.policy.gate.policy(settings)?;
        policy.changed_since = changed_since(self.changed_since.as_deref())?;
        Ok(policy)
    }

    fn configure(&self, scanner: &mut Scanner, settings: &Settings) {
        scanner.spools = true;
        scanner.record.clone_from(&self.record);
        scanner.shards = self.shard.map(|it| Shards::new(it, self.sweep.clone()));
        scanner.has_alerts = !self.policy.no_alerts && !settings.alerts.destinations.is_empty();
    }

    async fn replay(&mut self, settings: &Settings, folder: &Path) -> Result<Outcome> {
        self.scan.history.no_history |= self.scan.history.place.history.is_none();
        let place = &mut self.scan.history.place;
        place.fleet = place.named_fleet(settings).or(Some("replay".into()));
        let policy = self.policy(settings)?;
        let mut scanner = self.scan.scanner(settings, policy, None)?;
        self.prepare_events(&scanner, settings, &[]).await;
        let limit = self.scan.inventory.limit.as_deref();
        let named = !self.scan.probe.is_empty();
        self.configure(&mut scanner, settings);
        let scan = scanner.replay(folder, limit, named).await?;
        self.finish(settings, &scanner, &scan, &[], None).await
    }
}

async fn alert(settings: &Settings, scanner: &Scanner, scan: &SpooledScan, hosts: &[Host]) {
    match &scanner.history {
        _ if !scanner.has_alerts => {}
        Some((history, fleet)) => notify::announce(settings, scan, hosts, history, fleet).await,
        None => tracing::warn!(
            "no alerts are sent, because confgap needs a history to know which findings are new"
        ),
    }
}
