//! Takes the results of a sweep's shards, and sends one set of alerts for the whole sweep.
//!
//! Each shard stores its results in the history before it counts as finished, so the last shard
//! finds them all. If a shard is lost, the next scan sends the alerts of the others.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::send::send;
use crate::error::{Error, Result};
use crate::history::{Edit, History, KeyValueStore};
use crate::model::{Host, HostReport, SCHEMA, Sweep, Time};
use crate::settings::Settings;
use crate::spool::{HostSpool, SpooledScan};
use crate::text::printable;

/// Each shard's results have a small label of the same name, so they can be listed cheaply.
const LABELS: &str = "shards/label/";
const RESULTS: &str = "shards/parcel/";
/// A shard's hosts are stored in pages of this size, so that one page at a time is in memory.
const PAGE: usize = 500;

/// What a shard stores under its name.
#[derive(Serialize, Deserialize)]
struct Results {
    schema: u32,
    sweep: Sweep,
    /// The first page.
    hosts: Vec<HostReport>,
    /// How many further pages there are. Each has a key of its own.
    #[serde(default)]
    more_pages: usize,
}

fn page_key(name: &str, page: usize) -> String {
    format!("{RESULTS}{name}/{page}")
}

/// Stores a shard's results for the scanner that will send the sweep's alerts.
pub async fn store_shard_results(store: &KeyValueStore, scan: &SpooledScan) -> Result<()> {
    let sweep = &scan.sweep;
    let Some(index) = sweep.shards.as_ref().and_then(|shards| shards.index) else {
        return Ok(());
    };
    let name = format!("{}/{index}", sweep.id);
    let label = (sweep.started_at, &sweep.id, sweep.finished_at);
    // An earlier attempt of this shard may have stored more, so do not replace it.
    if sweep.interrupted && store.get(&format!("{LABELS}{name}")).await?.is_some() {
        return Ok(());
    }
    let mut hosts = scan
        .hosts
        .reports()
        .map(|it| without_details(it.into_owned()));
    let mut next_page = || Vec::from_iter(hosts.by_ref().take(PAGE));
    let mut results = Results {
        schema: SCHEMA,
        sweep: sweep.clone(),
        hosts: next_page(),
        more_pages: 0,
    };
    while let page @ [_, ..] = &next_page()[..] {
        let key = page_key(&name, results.more_pages);
        store.put(&key, &json(&page)?).await?;
        results.more_pages += 1;
    }
    scan.hosts.check_reads()?;
    let mut edits = vec![
        Edit::Put(format!("{LABELS}{name}"), json(&label)?),
        Edit::Put(format!("{RESULTS}{name}"), json(&results)?),
    ];
    if sweep.interrupted {
        edits.push(Edit::Expect(format!("{LABELS}{name}"), None));
    }
    store.apply(edits).await.map(drop)
}

fn json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(Error::new)
}

/// Removes the long fields that no alert uses.
fn without_details(mut report: HostReport) -> HostReport {
    report.notes = Vec::new();
    for finding in &mut report.services {
        (finding.evidence, finding.warnings, finding.runbook) = Default::default();
        (finding.changes.iter_mut()).for_each(|change| change.diff = None);
    }
    report
}

/// Sends the alerts that are due when a scan ends. Those of earlier sweeps go first, then the
/// scan's own. The last shard sends its whole sweep's. `hosts` lists the hosts of all shards.
pub async fn announce(
    settings: &Settings,
    scan: &SpooledScan,
    hosts: &[Host],
    history: &History,
    fleet: &str,
) {
    let (sweep, store) = (&scan.sweep, history.key_values(fleet));
    let is_last = (sweep.shards.as_ref()).is_some_and(|shards| shards.missing.is_empty());
    let send_stored = async {
        for ((began, id), labels) in waiting(&store).await? {
            if began < sweep.started_at || id == sweep.id && is_last {
                let mut edits = removal(&labels);
                if let Some(whole) = gather(&store, &labels, &mut edits).await? {
                    send(settings, &whole, hosts, history, fleet).await;
                    whole.hosts.check_reads()?;
                }
                store.apply(edits).await?;
            }
        }
        Ok::<_, Error>(())
    };
    if !sweep.interrupted
        && let Err(error) = send_stored.await
    {
        let cause = printable(&error.to_string());
        tracing::warn!("the shards' alerts wait for the next scan: {cause}");
    }
    match &sweep.shards {
        None => drop(send(settings, scan, hosts, history, fleet).await),
        Some(_) if is_last => {}
        Some(shards) => tracing::info!("alerts wait for {}", shards.missing_text()),
    }
}

/// Each label's name and value.
type Labels = Vec<(String, String)>;

/// Groups the stored labels by their sweep's start and id. A damaged label sorts first.
async fn waiting(store: &KeyValueStore) -> Result<BTreeMap<(Time, String), Labels>> {
    let mut sweeps: BTreeMap<_, Labels> = BTreeMap::new();
    for (key, label) in store.list(LABELS).await? {
        let (began, id, _): (Time, String, Time) = serde_json::from_str(&label).unwrap_or_default();
        let name = key.strip_prefix(LABELS).unwrap_or(&key).to_owned();
        sweeps.entry((began, id)).or_default().push((name, label));
    }
    Ok(sweeps)
}

/// Joins the shards' results into one scan. Returns `None` if another scanner already sent them.
/// It adds the further pages to `removal`.
async fn gather(
    store: &KeyValueStore,
    labels: &Labels,
    removal: &mut Vec<Edit>,
) -> Result<Option<SpooledScan>> {
    let (mut sweep, mut hosts) = (None::<Sweep>, HostSpool::default());
    for (name, _) in labels {
        let Some(text) = store.get(&format!("{RESULTS}{name}")).await? else {
            return Ok(None);
        };
        let Some(results) = parse::<Results>(&text) else {
            continue;
        };
        let finished_at = results.sweep.finished_at;
        let sweep = sweep.get_or_insert(results.sweep);
        (sweep.finished_at, sweep.interrupted) = (sweep.finished_at.max(finished_at), false);
        results.hosts.iter().for_each(|host| hosts.push(host));
        for key in (0..results.more_pages).map(|page| page_key(name, page)) {
            let Some(text) = store.get(&key).await? else {
                return Ok(None);
            };
            let page = parse::<Vec<HostReport>>(&text).unwrap_or_default();
            page.iter().for_each(|host| hosts.push(host));
            removal.push(Edit::Delete(key));
        }
    }
    hosts.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(sweep.map(|sweep| SpooledScan { sweep, hosts }))
}

fn parse<T: DeserializeOwned>(text: &str) -> Option<T> {
    let warn = |error| tracing::warn!("what a shard left for alerts is damaged: {error}");
    serde_json::from_str(text).map_err(warn).ok()
}

/// Builds the edits that delete these results. They do nothing if a shard has stored new ones.
fn removal(labels: &Labels) -> Vec<Edit> {
    let edits = labels.iter().flat_map(|(name, label)| {
        [
            Edit::Expect(format!("{LABELS}{name}"), Some(label.clone())),
            Edit::Delete(format!("{LABELS}{name}")),
            Edit::Delete(format!("{RESULTS}{name}")),
        ]
    });
    edits.collect()
}
