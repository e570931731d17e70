//! Stores and loads a host's last known state. Each service has its own row, so that scans with
//! different probes do not overwrite each other.

use std::collections::BTreeMap;

use super::error::DbResult;
use super::sql::Connection;
use super::texts;
use crate::model::{LastKnownService, LastKnownState, Snapshot};

pub fn load(db: &Connection, host: i64, key_id: &str) -> DbResult<LastKnownState> {
    let rows: Vec<(String, String, String, String)> = db.all(
        "SELECT key_id, at_start, at_load, memory FROM services
         WHERE host = ?1 AND memory IS NOT NULL ORDER BY probe, instance",
        [host],
    )?;
    let mut state = LastKnownState {
        key_id: key_id.to_owned(),
        ..LastKnownState::default()
    };
    let snapshots = rows.iter().flat_map(|row| [&*row.1, &*row.2]);
    let snapshots = texts::get_all(db, snapshots.collect())?;
    let snapshot = |digest: &String| texts::parse(digest, snapshots.get(digest));
    for (stored_key, at_start, at_load, rest) in rows {
        let mut service: LastKnownService = serde_json::from_str(&rest)?;
        if stored_key == key_id {
            service.at_start = snapshot(&at_start)?;
            service.at_load = match at_load == at_start {
                true => service.at_start.clone(),
                false => snapshot(&at_load)?,
            };
        } else {
            // These digests were made with another key, so they would all look like changes.
            service.changes.iter_mut().for_each(|c| c.digest = None);
        }
        state.services.push(service);
    }
    state.texts = texts::get_all(db, state.services.iter().flat_map(digests).collect())?;
    Ok(state)
}

/// A service's state, as the columns of its row hold it.
pub struct StoredService {
    pub at_start: String,
    pub at_load: String,
    pub memory: String,
}

/// Stores the texts that the service's row refers to, and removes them from `unsaved`.
pub fn save_texts(
    db: &Connection,
    mut service: LastKnownService,
    unsaved: &mut BTreeMap<String, String>,
) -> DbResult<StoredService> {
    for digest in digests(&service) {
        if let Some(text) = unsaved.remove(digest) {
            texts::put_with_digest(db, digest, &text)?;
        }
    }
    let same = service.at_start == service.at_load;
    let put = |snapshot: &mut Snapshot| texts::put_json(db, &std::mem::take(snapshot));
    let at_start = put(&mut service.at_start)?;
    let at_load = match same {
        true => at_start.clone(),
        false => put(&mut service.at_load)?,
    };
    service.at_load = Snapshot::default();
    Ok(StoredService {
        at_start,
        at_load,
        memory: serde_json::to_string(&service)?,
    })
}

/// Lists the digest of every file whose text the judge may need.
pub fn digests(service: &LastKnownService) -> impl Iterator<Item = &str> {
    let files = (service.at_start.files.values()).chain(service.at_load.files.values());
    let changed = service.changes.iter().filter_map(|c| c.digest.as_deref());
    files.map(|content| content.digest.as_str()).chain(changed)
}
