//! The history as a scan uses it: takes host reports, and gives each host's last known state.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::access::Purpose;
use super::archive::Archive;
use super::baselines::Baselines;
use super::database::Database;
use super::fact_cache::CacheUpdate;
use super::hosts::Contact;
use super::key_values::KeyValueStore;
use super::seal::{self, Event};
use super::sweeps::{self, ActiveSweep};
use super::{activity, fact_cache, fixed_by, hosts, key, planned, shards, windows};
use crate::error::{Error, Result};
use crate::model::{Activity, DigestKey, Evidence, HostReport, LastKnownState, Sweep, Time};

/// Returns the path of `history.db` in the user's data folder.
pub fn default_path() -> Result<PathBuf> {
    let named = std::env::var_os("XDG_DATA_HOME").map(PathBuf::from);
    let folder = (named.filter(|folder| folder.is_absolute()))
        .or_else(|| Some(std::env::home_dir()?.join(".local/share")))
        .ok_or_else(|| {
            Error::new("there is no home folder to keep the history in")
                .hint("pass --history PATH or --no-history")
        })?;
    Ok(folder.join("confgap/history.db"))
}

/// An open history. Each call is one transaction, so a failed call does not affect the others.
#[derive(Clone)]
pub struct History {
    pub(super) database: Database,
    key: DigestKey,
    sweep: Arc<Mutex<Option<Arc<ActiveSweep>>>>,
    /// The reports that could not be stored on the server, by host. `finish` tries them again.
    unstored: Arc<Mutex<BTreeMap<String, HostReport>>>,
    /// By host, what `plan` stores of the inventory.
    contacts: Arc<Mutex<HashMap<String, Contact>>>,
}

impl History {
    /// `place` is a file or a URL. A missing history is created, and so is a file's key.
    pub fn open(place: &Path) -> Result<Self> {
        Self::with_key(place, key::from_environment(place)?)
    }

    /// Without `key`, the key is read from the file next to the history.
    pub fn with_key(place: &Path, key: Option<DigestKey>) -> Result<Self> {
        let database = Database::open(place, Purpose::Scan)?;
        Ok(Self {
            key: key.map_or_else(|| key::from_file_beside(&database), Ok)?,
            database,
            sweep: Arc::default(),
            unstored: Arc::default(),
            contacts: Arc::default(),
        })
    }

    /// Returns the same history, for reading.
    pub fn archive(&self) -> Archive {
        Archive(self.database.clone())
    }

    /// The path to show to the user. A URL has no password in it.
    pub fn path(&self) -> &Path {
        self.database.path()
    }

    pub fn key(&self) -> DigestKey {
        self.key.clone()
    }

    /// Starts the sweep that later calls belong to. Its id, start, inventory and probes must be
    /// set. If this call fails, the later calls still work and record the sweep themselves.
    pub async fn begin(&self, fleet: &str, sweep: &Sweep) -> Result<()> {
        let active = Arc::new(ActiveSweep {
            fleet: fleet.to_owned(),
            sweep: sweep.clone(),
            key_id: self.key.id(),
        });
        *self.sweep.lock().unwrap_or_else(PoisonError::into_inner) = Some(active.clone());
        let begin = move |db: &_| {
            seal::append_if_pending(db)?;
            key::warn_if_changed(db, sweeps::begin(db, &active)?, &active)
        };
        self.database.write(begin).await
    }

    /// Sets the hosts' addresses and owners, which [`Self::plan`] stores.
    pub fn set_contacts(&self, contacts: HashMap<String, Contact>) {
        *self.contacts() = contacts;
    }

    /// Returns the newest entry of the chain of seals, as `POSITION:DIGEST`.
    pub async fn head(&self) -> Result<Option<String>> {
        self.database.read(seal::head).await
    }

    /// Stores which hosts the sweep is about to scan, with those of the other shards. Each counts
    /// as not observed until it is stored.
    pub async fn plan(&self, members: Vec<(String, Vec<String>)>) -> Result<()> {
        let active = self.active()?;
        let contacts = std::mem::take(&mut *self.contacts());
        let plan = move |db: &_| {
            let fleet = sweeps::begin(db, &active)?;
            planned::mark(db, fleet.id, &active.sweep, &members)?;
            hosts::store_contacts(db, fleet.id, &contacts)
        };
        self.database.write(plan).await
    }

    /// A shard calls this before [`Self::begin`], to copy the id and the start of the shared sweep
    /// into `sweep`. The inner error means that this shard's options differ from the others'.
    pub async fn join(&self, fleet: &str, sweep: &mut Sweep) -> Result<Result<()>> {
        let Some(shards) = &mut sweep.shards else {
            return Ok(Ok(()));
        };
        shards.missing = (0..shards.count).collect();
        let (shards, own, fleet) = (shards.clone(), sweep.clone(), fleet.to_owned());
        let join = move |db: &_| shards::join(db, &fleet, &own, &shards);
        let shared = self.database.write_durably(join).await?;
        Ok(shared.map(|shared| (sweep.id, sweep.started_at) = (shared.id, shared.started_at)))
    }

    /// Loads the host's last known state. It is empty if `machine` shows that the host was rebuilt.
    pub async fn memory(&self, host: &str, machine: Option<&str>) -> Result<LastKnownState> {
        let active = self.active()?;
        let (host, machine) = (host.to_owned(), machine.map(str::to_owned));
        let last_known_state =
            move |db: &_| hosts::last_known_state(db, &active, &host, machine.as_deref());
        self.database.read(last_known_state).await
    }

    pub async fn fact_cache(&self, host: &str) -> Result<Option<String>> {
        let (active, host) = (self.active()?, host.to_owned());
        let read = move |db: &_| fact_cache::load(db, &active.fleet, &host);
        self.database.read(read).await
    }

    /// Loads the activity of the host's windows that are open, or that ended at or after `since`.
    pub async fn activity(&self, host: &str, since: Time) -> Result<Vec<Activity>> {
        let (active, host) = (self.active()?, host.to_owned());
        let read = move |db: &_| activity::load(db, &active.fleet, &host, since);
        self.database.read(read).await
    }

    /// Stores a host's report, even if it did not answer. `memory` is the judge's new state.
    pub async fn store(&self, report: &HostReport, memory: Option<&LastKnownState>) -> Result<()> {
        self.store_with_cache(report, memory.cloned(), CacheUpdate::Keep)
            .await
    }

    /// The fact cache is written in the same transaction, so it always fits the stored state.
    pub async fn store_with_cache(
        &self,
        report: &HostReport,
        memory: Option<LastKnownState>,
        cache: CacheUpdate,
    ) -> Result<()> {
        let active = self.active()?;
        let (fleet, host, copy) = (active.fleet.clone(), &*report.host, report.clone());
        let store = move |db: &_| {
            hosts::store(db, &active, &copy, memory)?;
            fact_cache::store(db, &active.fleet, &copy.host, cache)
        };
        let stored = self.database.write_hosts(&fleet, &[host], store).await;
        match stored.is_err() && self.database.server().is_some() {
            true => self.unstored().insert(host.to_owned(), report.clone()),
            false => self.unstored().remove(host),
        };
        stored
    }

    /// Gives the closed windows of a stored report the kind and severity that `report` shows.
    pub async fn rate_closed_windows(&self, report: &mut HostReport) -> Result<()> {
        let closed = report.services.iter().flat_map(|it| &it.closed_windows);
        let Some(since) = closed.map(|window| window.earliest_start).min() else {
            return Ok(());
        };
        let (active, host) = (self.active()?, report.host.clone());
        let read = move |db: &_| windows::closed_ratings(db, &active.fleet, &host, since);
        let ratings = self.database.read(read).await?;
        for finding in &mut report.services {
            let own = finding.closed_windows.iter();
            let own = own.filter_map(|window| ratings.iter().find(|it| it.window == window.id));
            finding.closed_ratings = own.cloned().collect();
        }
        Ok(())
    }

    /// Ends the sweep, and returns the shards that have not finished. `inventory` names every host
    /// before any `--limit`. The fleet's other hosts are retired, unless the list is empty.
    pub async fn finish(&self, sweep: &Sweep, inventory: &[String]) -> Result<Vec<u32>> {
        let active = self.active()?;
        let unstored = std::mem::take(&mut *self.unstored());
        for report in unstored.values() {
            // The first failure to store this report was already reported.
            let _ = self.store(report, None).await;
        }
        let (sweep, inventory) = (sweep.clone(), inventory.to_vec());
        let finish = move |db: &_| {
            let fleet = sweeps::begin(db, &active)?;
            let sweep = match sweep.shards {
                Some(_) => shards::add_finished(db, fleet.id, &sweep)?,
                None => sweep,
            };
            sweeps::finish(db, fleet.id, &active.sweep, &sweep)?;
            hosts::sync_inventory(db, fleet, &active.sweep, &inventory)?;
            seal::append(db, Event::Swept(active.sweep.id.clone()))?;
            Ok(shards::missing(&sweep).to_vec())
        };
        self.database.write_durably(finish).await
    }

    /// Records who fixed a host's window, and adds their action to its timeline.
    pub async fn record_fixed_by(&self, host: &str, window: &str, action: Evidence) -> Result<()> {
        let active = self.active()?;
        let (host, window) = (host.to_owned(), window.to_owned());
        let record = move |db: &_| {
            let place = (&*active.fleet, &*host, &*window);
            fixed_by::record(db, place, &active.sweep.operator, &action)
        };
        self.database.write_durably(record).await
    }

    pub fn baselines(&self, fleet: &str) -> Baselines {
        Baselines::new(self.database.clone(), fleet)
    }

    pub fn key_values(&self, fleet: &str) -> KeyValueStore {
        KeyValueStore::new(self.database.clone(), fleet)
    }

    fn unstored(&self) -> MutexGuard<'_, BTreeMap<String, HostReport>> {
        self.unstored.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn contacts(&self) -> MutexGuard<'_, HashMap<String, Contact>> {
        self.contacts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn active(&self) -> Result<Arc<ActiveSweep>> {
        let sweep = self.sweep.lock().unwrap_or_else(PoisonError::into_inner);
        (sweep.clone()).ok_or_else(|| Error::new("no sweep has begun").in_file(self.path()))
    }
}
