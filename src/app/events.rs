//! Takes the inventory and the history, and gives what a scan's events need: each host's address
//! and owner, and for `--changes-only` the events that were already written.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use crate::error::Result;
use crate::history::{Contact, Edit, History, IncidentIds, KeyValueStore};
use crate::model::{Host, SECRET_OF};
use crate::report::{self, Document, EventOptions, Fingerprints};

/// The start of the key under which a host's fingerprints are stored.
const PREFIX: &str = "written-events/";

/// The fingerprints of this many hosts are stored in one transaction.
const BATCH: usize = 5000;

type ByHost = HashMap<String, Fingerprints>;

/// Adds the addresses and the owners. A value that is secret or cannot be evaluated is left out.
pub fn describe_hosts(options: &mut EventOptions, hosts: &[Host], owner_var: &str) {
    for host in hosts {
        let mut names = ["ansible_ssh_host", "ansible_host"].into_iter();
        let address = names.find_map(|name| variable(host, name));
        let address = address.unwrap_or_else(|| host.name.clone());
        let owner = variable(host, owner_var).unwrap_or_default();
        for (map, text) in [
            (&mut options.addresses, address),
            (&mut options.owners, owner),
        ] {
            if !text.is_empty() {
                map.insert(host.name.clone(), text);
            }
        }
    }
}

/// What the history stores of each host, so that a report's events have it too.
pub fn contacts(options: &EventOptions, hosts: &[Host]) -> HashMap<String, Contact> {
    let contact = |host: &Host| Contact {
        address: options.addresses.get(&host.name).cloned(),
        owner: options.owners.get(&host.name).cloned(),
    };
    (hosts.iter().map(|host| (host.name.clone(), contact(host)))).collect()
}

/// The ids of these hosts' incidents. If the history cannot be read, the scan makes its own.
pub async fn incident_ids<'a>(
    history: Option<&(History, String)>,
    hosts: impl Iterator<Item = &'a str>,
) -> IncidentIds {
    let hosts: HashSet<String> = hosts.map(str::to_owned).collect();
    let Some((history, fleet)) = history.filter(|_| !hosts.is_empty()) else {
        return IncidentIds::new();
    };
    (history.archive().incident_ids(fleet, hosts).await).unwrap_or_default()
}

/// `None` if the variable is not set, and empty if its value cannot be shown.
fn variable(host: &Host, name: &str) -> Option<String> {
    match host.vars.get(name).transpose()? {
        Ok(found) if !found.origin.starts_with(SECRET_OF) => Some(text(&found.value)),
        _ => Some(String::new()),
    }
}

fn text(value: &Value) -> String {
    match value {
        Value::Array(items) => Vec::from_iter(items.iter().map(text)).join(","),
        Value::String(text) => text.clone(),
        Value::Number(number) => number.to_string(),
        _ => String::new(),
    }
}

pub async fn load_written(store: &KeyValueStore) -> Result<ByHost> {
    let rows = store.list(PREFIX).await?;
    let hosts = rows.into_iter().filter_map(|(key, value)| {
        let host = key.strip_prefix(PREFIX)?.to_owned();
        Some((host, Fingerprints::from_json(&value)?))
    });
    Ok(hosts.collect())
}

/// Stores the fingerprints of each host whose events differ from those in `before`.
pub async fn save_written(
    store: &KeyValueStore,
    document: &Document<'_>,
    before: &ByHost,
) -> Result<()> {
    let changed =
        report::fingerprints(document).filter(|(host, now)| before.get(host) != Some(now));
    let mut edits = changed.map(|(host, now)| Edit::Put(format!("{PREFIX}{host}"), now.to_json()));
    loop {
        let batch = Vec::from_iter(edits.by_ref().take(BATCH));
        if batch.is_empty() {
            return Ok(());
        }
        store.apply(batch).await?;
    }
}
