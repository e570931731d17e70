//! Connects baselines to a scan. For each host it loads the baseline from the history, saves or
//! updates it if asked, and adds the drift to the host's report.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::baseline::{self, Author, HostSnapshot, ItemFilter, NewRevision};
use crate::error::{Error, Result};
use crate::history::{Baselines, History};
use crate::model::{
    Baseline, Drift, Ending, Evidence, Gap, HostReport, HostRevised, Kind, LastKnownState,
    ProbeVersion, Revision, RevisionKind, Scan, Severity, Status, Watch, service_of,
};
use crate::probe::{Catalog, ProbeFile};

/// What a scan does with baselines.
#[derive(Debug, Clone)]
pub enum Purpose {
    /// Compare, and report a host without a baseline as unknown.
    Compare,
    /// Compare, and skip anything that has no baseline.
    CompareIfSaved,
    Save {
        by: Author,
        /// Paths to add to each host's baseline, and paths to remove from it.
        add: Vec<String>,
        drop: Vec<String>,
        /// A host with drift of this severity or above keeps its old baseline.
        refuse: Option<Severity>,
    },
    Accept {
        by: Author,
        selection: ItemFilter,
    },
}

/// Why a host's baseline was not revised.
#[derive(Clone)]
enum NotRevised {
    Incomplete(Vec<Gap>),
    Refused(Vec<Drift>),
}

type RevisionResult = Result<Revision, NotRevised>;

pub struct Baselining {
    purpose: Purpose,
    history: History,
    store: Baselines,
    /// The paths that the settings list.
    configured: Vec<String>,
    /// The selected probes that take listed paths.
    path_probes: Vec<String>,
    revisions: Mutex<HashMap<String, RevisionResult>>,
    /// The hosts in progress whose state is not read, because their list of files was not loaded.
    unwatched: Mutex<HashMap<String, Error>>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Baselining {
    /// Returns `None` if there is no history and the purpose does not need one.
    pub fn new(
        purpose: &Purpose,
        history: Option<&(History, String)>,
        catalog: &Catalog,
        configured: &[String],
    ) -> Result<Option<Arc<Self>>> {
        let Some((history, fleet)) = history else {
            let error = Error::new("baselines are kept in the history, and there is none to use");
            return match purpose {
                Purpose::CompareIfSaved => Ok(None),
                _ => Err(error.hint("name it with --history, and leave out --no-history")),
            };
        };
        let hides =
            |file: &&ProbeFile| file.probe.state().is_none() && Catalog::is_state(&file.probe.name);
        let mut own = catalog.files().iter().filter(|file| file.path.is_some());
        let is_required = !matches!(purpose, Purpose::CompareIfSaved);
        if let Some(file) = own.find(hides).filter(|_| is_required) {
            let (name, path) = (&file.probe.name, file.path.clone().unwrap_or_default());
            let cause = format!("this probe hides the built-in `{name}`, which a baseline needs");
            return Err(Error::new(cause).in_file(path).hint("give it another name"));
        }
        let path_probes = catalog.probes();
        let path_probes = path_probes.filter(|p| p.state().is_some_and(|s| s.listed_paths));
        let path_probes: Vec<String> = path_probes.map(|probe| probe.name.clone()).collect();
        if let Purpose::Save { add, drop, .. } = purpose
            && path_probes.is_empty()
            && add.len() + drop.len() > 0
        {
            let error = Error::new(
                "--path and --drop-path need the probe `paths`, but --probe leaves it out",
            );
            return Err(error.hint("add --probe paths"));
        }
        Ok(Some(Arc::new(Self {
            purpose: purpose.clone(),
            history: history.clone(),
            store: history.baselines(fleet),
            configured: configured.to_vec(),
            path_probes,
            revisions: Mutex::default(),
            unwatched: Mutex::default(),
        })))
    }

    /// The versions of the parts that hold the services' files. They count as separate probes,
    /// because a plain scan does not run them.
    pub fn probes(catalog: &Catalog) -> impl Iterator<Item = ProbeVersion> {
        baseline::parts(catalog).filter_map(|name| {
            let digest = catalog.get(service_of(&name)?)?.version().digest;
            Some(ProbeVersion { name, digest })
        })
    }

    /// Whether no host's state would be read.
    pub async fn is_unused(&self) -> Result<bool> {
        Ok(matches!(self.purpose, Purpose::CompareIfSaved) && self.store.is_empty().await?)
    }

    /// Fails if `--drop-path` names a path that no baseline lists.
    pub async fn check_dropped_paths(&self) -> Result<()> {
        let paths = match &self.purpose {
            Purpose::Save { drop, .. } if !drop.is_empty() => drop.clone(),
            _ => return Ok(()),
        };
        match self.store.unlisted(paths).await?.first() {
            Some(path) => Err(Error::new(format!("no baseline lists {path}"))
                .hint("`confgap baseline show HOST` shows the listed paths")),
            None => Ok(()),
        }
    }

    /// The files to read on a host, or `None` if its state is not to be read. If the history
    /// fails, the services are still checked, and [`Self::compare`] reports the failure.
    pub async fn watch(&self, host: &str) -> Option<Arc<Watch>> {
        let stored = match self.store.watch(host).await {
            Ok(stored) => stored,
            Err(error) => {
                locked(&self.unwatched).insert(host.to_owned(), error);
                return None;
            }
        };
        locked(&self.unwatched).remove(host);
        match &self.purpose {
            Purpose::CompareIfSaved => stored,
            Purpose::Compare | Purpose::Accept { .. } => Some(stored.unwrap_or_default()),
            Purpose::Save { add, drop, .. } => {
                let mut watch = Arc::unwrap_or_clone(stored.unwrap_or_default());
                for probe in &self.path_probes {
                    let listed = &mut watch.entry(probe.clone()).or_default().listed;
                    listed.retain(|path| !drop.contains(path));
                    listed.extend(self.configured.iter().chain(add).cloned());
                }
                Some(Arc::new(watch))
            }
        }
    }

    /// Saves or updates the host's baseline if that is the purpose, and then adds drift to its
    /// report.
    pub async fn compare(
        &self,
        snapshot: HostSnapshot<'_>,
        report: &mut HostReport,
        memory: &mut LastKnownState,
    ) {
        let texts = snapshot.facts.state.iter().flat_map(|s| s.texts.keys());
        let unwatched = locked(&self.unwatched).remove(snapshot.host);
        let stored = match unwatched {
            Some(error) => Err(error),
            None => (self.store.get(snapshot.host, texts.cloned().collect())).await,
        };
        let mut stored = stored.map_err(|error| {
            let reason = format!("its baseline could not be read: {error}");
            Gap::new(reason, "fix the history, and scan again")
        });
        let revised = match (&self.purpose, &stored) {
            (Purpose::Compare | Purpose::CompareIfSaved, _) => None,
            (_, Err(gap)) => Some(Err(vec![gap.clone()])),
            (Purpose::Save { by, .. }, Ok(old)) => Some(baseline::save(snapshot, old.as_ref(), by)),
            (Purpose::Accept { by, selection }, Ok(old)) => (old.as_ref())
                .and_then(|old| baseline::accept(snapshot, old, memory, selection, by))
                .map(Ok),
        };
        let result = match revised {
            Some(Ok(revised)) => {
                Some(self.store_revision(snapshot, revised).await.map(|revised| {
                    stored = Ok(Some(revised.baseline));
                    revised.revision
                }))
            }
            Some(Err(gaps)) => Some(Err(NotRevised::Incomplete(gaps))),
            None => None,
        };
        let required = !matches!(self.purpose, Purpose::CompareIfSaved);
        let stored = stored.as_ref().map(Option::as_ref).map_err(Gap::clone);
        if let (Purpose::Compare, Ok(Some(baseline))) = (&self.purpose, &stored) {
            report.gaps.extend(self.unsaved_path(baseline));
        }
        baseline::compare(snapshot, stored, required, report, memory);
        if let Some(Ok(revision)) = &result {
            self.record_fixed_by(report, revision).await;
        }
        let mut revisions = locked(&self.revisions);
        revisions.extend(result.map(|result| (snapshot.host.to_owned(), result)));
    }

    async fn store_revision(
        &self,
        snapshot: HostSnapshot<'_>,
        revised: NewRevision,
    ) -> Result<NewRevision, NotRevised> {
        if let Some(refusal) = self.refusal(&revised) {
            return Err(refusal);
        }
        let mut whole = revised.baseline.clone();
        whole.texts =
            (snapshot.facts.state.as_ref()).map_or_else(Default::default, |s| s.texts.clone());
        match self.store.put(whole, revised.revision.clone()).await {
            Ok(()) => Ok(revised),
            Err(error) => {
                let gap = Gap::new(error.to_string(), "try again");
                Err(NotRevised::Incomplete(vec![gap]))
            }
        }
    }

    /// Why `--refuse` forbids this revision, if it does.
    fn refusal(&self, revised: &NewRevision) -> Option<NotRevised> {
        let least = match self.purpose {
            Purpose::Save { refuse, .. } => refuse?,
            _ => return None,
        };
        let mut refused = revised.revision.changes.clone();
        refused.retain(|drift| drift.severity.is_none_or(|severity| severity >= least));
        if !refused.is_empty() {
            return Some(NotRevised::Refused(refused));
        }
        let reason = format!(
            "--refuse cannot be checked: {}",
            revised.not_compared.as_ref()?
        );
        let gap = Gap::new(reason, "review the host, and save once without --refuse");
        Some(NotRevised::Incomplete(vec![gap]))
    }

    fn unsaved_path(&self, baseline: &Baseline) -> Option<Gap> {
        let probes = self.path_probes.iter();
        let mut parts = probes.filter_map(|probe| baseline.parts.get(probe));
        let path = parts.find_map(|part| {
            let mut wanted = self.configured.iter().filter(|path| !path.starts_with('!'));
            wanted.find(|path| !part.scope.listed.contains(*path))
        })?;
        let reason = format!("the settings list {path}, which is not in its baseline");
        let hint = "run `confgap baseline save --probe paths`";
        Some(Gap::new(reason, hint))
    }

    /// Records the author and the reason in each window that the revision ends. A failure is only a
    /// warning, because the baseline log has the same facts.
    async fn record_fixed_by(&self, report: &HostReport, revision: &Revision) {
        let closed = report.services.iter().flat_map(|f| &f.closed_windows);
        let is_taken = |how| matches!(how, Ending::Accepted | Ending::Saved);
        for window in closed.filter(|window| window.ended_by.is_some_and(is_taken)) {
            let what = match revision.action {
                RevisionKind::Save => "saved the baseline over it",
                RevisionKind::Accept => "accepted it",
            };
            let why = (revision.reason.as_ref()).map_or(String::new(), |why| format!(": {why}"));
            let evidence = Evidence {
                text: format!("{} {what}{why}", revision.operator),
                at: window.end,
            };
            if let Err(error) = self
                .history
                .record_fixed_by(&report.host, &window.id, evidence)
                .await
            {
                tracing::warn!("{}", crate::text::printable(&error.to_string()));
            }
        }
    }

    /// The result of a save or an accept for each host of the scan.
    pub fn results(&self, scan: &Scan) -> Vec<HostRevised> {
        let mut revisions = locked(&self.revisions);
        let is_accept = matches!(self.purpose, Purpose::Accept { .. });
        let of_host = |report: &HostReport| {
            let result = revisions.remove(&report.host);
            let own = || (report.services.iter()).filter(|f| is_accept && f.kind == Kind::Baseline);
            let (mut gaps, refused) = match result.clone() {
                Some(Err(NotRevised::Incomplete(gaps))) => (gaps, Vec::new()),
                Some(Err(NotRevised::Refused(drift))) => (Vec::new(), drift),
                Some(Ok(_)) | None => Default::default(),
            };
            gaps.extend(report.gaps.iter().filter(|_| is_accept).cloned());
            gaps.extend(own().flat_map(|finding| finding.gaps.clone()));
            gaps.dedup();
            let left = own().flat_map(|finding| {
                let changes = finding.changes.iter();
                changes.map(|change| baseline::drift_of(&finding.probe, change, finding.severity))
            });
            let (unseen, left) = left.partition(|drift| match &self.purpose {
                Purpose::Accept { selection, .. } => {
                    gaps.is_empty() && selection.selects(&drift.path)
                }
                _ => false,
            });
            let is_done = is_accept || !refused.is_empty() || matches!(result, Some(Ok(_)));
            HostRevised {
                host: report.host.clone(),
                complete: gaps.is_empty()
                    && (report.status == Status::Skipped || report.error.is_none() && is_done),
                revision: result.and_then(Result::ok),
                unseen,
                refused,
                left,
                error: report.error.clone(),
                gaps,
            }
        };
        scan.hosts.iter().map(of_host).collect()
    }
}
