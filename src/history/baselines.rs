//! Stores and loads each host's baseline and its log of revisions. Shared data is stored once.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::database::Database;
use super::error::DbResult;
use super::json_cache::JsonCache;
use super::record::HostFilter;
use super::sql::{Connection, text_at};
use super::sweeps;
use super::texts;
use crate::error::{Error, Result};
use crate::model::{Baseline, Drift, Head, Item, Part, Revision, Syntax, Time, Watch};

/// A part with more items than this is split into pieces. Hosts that differ in one package then
/// still share the other pieces.
const MAX_UNSPLIT_ITEMS: usize = 64;
const PIECES: u8 = 8;

type Items = BTreeMap<String, Item>;
/// Maps a part's name to the time it was saved and the digest of its [`StoredPart`].
type Parts = BTreeMap<String, (Time, String)>;

#[derive(Serialize, Deserialize)]
struct StoredPart {
    recipe: String,
    items: Items,
    /// The digests of more [`Items`].
    pieces: Vec<String>,
}

/// What was parsed for earlier hosts. Most of a baseline is the same on many hosts.
#[derive(Default)]
struct Caches {
    watches: JsonCache<Watch>,
    parts: JsonCache<StoredPart>,
    pieces: JsonCache<Items>,
}

/// The baselines of one fleet.
#[derive(Clone)]
pub struct Baselines {
    database: Database,
    fleet: String,
    caches: Arc<Caches>,
}

impl Baselines {
    pub(super) fn new(database: Database, fleet: &str) -> Self {
        Self {
            database,
            fleet: fleet.to_owned(),
            caches: Arc::default(),
        }
    }

    /// Whether no host of the fleet has a baseline.
    pub async fn is_empty(&self) -> Result<bool> {
        let sql = select_in_fleet("revision", "baselines", "LIMIT 1");
        let fleet = self.fleet.clone();
        let read = move |db: &Connection| Ok(db.first::<(i64,)>(&sql, [&fleet])?.is_none());
        self.database.read(read).await
    }

    /// Returns those of `paths` that no baseline of the fleet lists.
    pub async fn unlisted(&self, mut paths: Vec<String>) -> Result<Vec<String>> {
        let sql = select_in_fleet("DISTINCT watch", "baselines", "");
        let fleet = self.fleet.clone();
        let read = move |db: &Connection| {
            for (digest,) in db.all::<(String,)>(&sql, [&fleet])? {
                let watch: Watch = texts::get_json(db, &digest)?;
                paths.retain(|path| !watch.values().any(|scope| scope.listed.contains(path)));
                if paths.is_empty() {
                    break;
                }
            }
            Ok(paths)
        };
        self.database.read(read).await
    }

    /// Returns the files to read on a host: those in its baseline, and those that drifted. `None`
    /// if it has no baseline.
    pub async fn watch(&self, host: &str) -> Result<Option<Arc<Watch>>> {
        let (fleet, host, caches) = (self.fleet.clone(), host.to_owned(), self.caches.clone());
        let read = move |db: &_| watch(db, &caches, &fleet, &host);
        self.database.read(read).await
    }

    /// Loads a host's baseline with the texts of its items, except the digests in `known`.
    pub async fn get(&self, host: &str, known: BTreeSet<String>) -> Result<Option<Baseline>> {
        let (fleet, host, caches) = (self.fleet.clone(), host.to_owned(), self.caches.clone());
        let load = move |db: &_| load(db, &caches, &fleet, &host, &known);
        self.database.read(load).await
    }

    /// Stores a baseline, its texts and its log entry. Fails if someone else stored a revision
    /// after the one that this baseline is based on.
    pub async fn put(&self, baseline: Baseline, revision: Revision) -> Result<()> {
        let (fleet, host) = (self.fleet.clone(), revision.host.clone());
        let store = move |db: &_| store(db, &fleet, &baseline, &revision);
        self.database
            .write_hosts(&self.fleet, &[&host], store)
            .await
    }

    /// Lists the hosts that are not retired, sorted by name, each with its baseline's head.
    pub async fn hosts(&self) -> Result<Vec<(String, Option<Head>)>> {
        let sql = "SELECT hosts.name, head FROM hosts
                   JOIN fleets ON fleets.id = hosts.fleet
                   LEFT JOIN baselines ON baselines.host = hosts.id
                   WHERE fleets.name = ?1 AND retired_at IS NULL ORDER BY hosts.name";
        let fleet = self.fleet.clone();
        let read = move |db: &Connection| {
            let rows: Vec<(String, Option<String>)> = db.all(sql, [&fleet])?;
            let parse = |(name, head): (String, Option<String>)| {
                let head = head.as_deref().map(serde_json::from_str).transpose()?;
                Ok((name, head))
            };
            rows.into_iter().map(parse).collect()
        };
        self.database.read(read).await
    }

    /// Lists the revisions made since `since`, oldest first.
    pub async fn log(&self, since: Time, hosts: Option<HostFilter>) -> Result<Vec<Revision>> {
        let fleet = self.fleet.clone();
        let read = move |db: &_| {
            let hosts = hosts.map(|filter| select(db, &fleet, &filter));
            log(db, &fleet, since, hosts.transpose()?)
        };
        self.database.read(read).await
    }
}

/// Builds a query for the rows of `table` that belong to the fleet named `?1`.
fn select_in_fleet(columns: &str, table: &str, rest: &str) -> String {
    format!(
        "SELECT {columns} FROM {table} JOIN hosts ON hosts.id = {table}.host
         JOIN fleets ON fleets.id = hosts.fleet WHERE fleets.name = ?1 {rest}"
    )
}

fn watch(
    db: &Connection,
    caches: &Caches,
    fleet: &str,
    host: &str,
) -> DbResult<Option<Arc<Watch>>> {
    let sql = select_in_fleet("hosts.id, watch", "baselines", "AND hosts.name = ?2");
    let Some((host, digest)): Option<(i64, String)> = db.first(&sql, (fleet, host))? else {
        return Ok(None);
    };
    let mut watch = caches.watches.get(db, &digest)?;
    let sql = "SELECT probe, paths FROM windows WHERE host = ?1 AND latest_end IS NULL";
    for (probe, paths) in db.all::<(String, String)>(sql, (host,))? {
        let Some(scope) = watch.get(&probe) else {
            continue;
        };
        let mut paths: Vec<String> = serde_json::from_str(&paths)?;
        paths.retain(|path| path.starts_with('/') && !scope.files.contains_key(path));
        for path in paths {
            let scope = Arc::make_mut(&mut watch).entry(probe.clone()).or_default();
            scope.files.insert(path, Syntax::Hashed);
        }
    }
    Ok(Some(watch))
}

fn load(
    db: &Connection,
    caches: &Caches,
    fleet: &str,
    host: &str,
    known: &BTreeSet<String>,
) -> DbResult<Option<Baseline>> {
    let sql = select_in_fleet("head, parts, watch", "baselines", "AND hosts.name = ?2");
    let Some((head, parts, watch)): Option<(String, String, String)> =
        db.first(&sql, (fleet, host))?
    else {
        return Ok(None);
    };
    let watch = caches.watches.get(db, &watch)?;
    let mut baseline = Baseline {
        head: serde_json::from_str(&head)?,
        ..Baseline::default()
    };
    // Each level is fetched in one query, because every query to a server costs a round trip.
    let parts: Parts = serde_json::from_str(&parts)?;
    let digests = parts.values().map(|(_, digest)| digest.as_str());
    let listings = caches.parts.get_all(db, digests)?;
    let digests = listings.values().flat_map(|listing| &listing.pieces);
    let pieces = caches.pieces.get_all(db, digests.map(String::as_str))?;
    for (name, (saved_at, digest)) in &parts {
        let listing = &listings[digest.as_str()];
        let more = listing.pieces.iter().flat_map(|it| &*pieces[it.as_str()]);
        let items = listing.items.iter().chain(more);
        let part = Part {
            saved_at: *saved_at,
            recipe: listing.recipe.clone(),
            scope: watch.get(name).cloned().unwrap_or_default(),
            items: items.map(|(name, it)| (name.clone(), it.clone())).collect(),
        };
        baseline.parts.insert(name.clone(), part);
    }
    let items = baseline.parts.values().flat_map(|part| part.items.values());
    let wanted = items.filter_map(|item| item.text.as_deref());
    baseline.texts = texts::get_all(db, wanted.filter(|id| !known.contains(*id)).collect())?;
    Ok(Some(baseline))
}

fn store(db: &Connection, fleet: &str, baseline: &Baseline, entry: &Revision) -> DbResult<()> {
    let fleet = sweeps::ensure_fleet(db, fleet)?.id;
    db.run(
        "INSERT INTO hosts (fleet, name, added_at) VALUES (?1, ?2, ?3)
         ON CONFLICT (fleet, name) DO NOTHING",
        (fleet, &entry.host, entry.at),
    )?;
    let (host, revision): (i64, Option<i64>) = db.one(
        "SELECT id, revision FROM hosts LEFT JOIN baselines ON baselines.host = hosts.id
         WHERE fleet = ?1 AND name = ?2",
        (fleet, &entry.host),
    )?;
    if revision.unwrap_or(0) + 1 != entry.revision {
        return Err(Error::new("somebody else revised its baseline at the same time").into());
    }
    let mut parts = Parts::new();
    for (name, part) in &baseline.parts {
        for id in part.items.values().filter_map(|item| item.text.as_ref()) {
            (baseline.texts.get(id)).map_or(Ok(()), |text| texts::put_with_digest(db, id, text))?;
        }
        let listing = texts::put_json(db, &listing(db, part)?)?;
        parts.insert(name.clone(), (part.saved_at, listing));
    }
    let scopes = baseline.parts.iter().map(|(name, it)| (name, &it.scope));
    db.run(
        "INSERT INTO baselines (host, revision, head, parts, watch) VALUES (?1, ?2, ?3, ?4, ?5)
         ON CONFLICT (host) DO UPDATE SET revision = ?2, head = ?3, parts = ?4, watch = ?5",
        (
            host,
            entry.revision,
            serde_json::to_string(&baseline.head)?,
            serde_json::to_string(&parts)?,
            texts::put_json(db, &scopes.collect::<BTreeMap<_, _>>())?,
        ),
    )?;
    let mut changes = entry.changes.clone();
    for change in &mut changes {
        let diff = change.diff.take();
        change.diff = diff.map(|diff| texts::put(db, &diff)).transpose()?;
    }
    db.run(
        "INSERT INTO baseline_log (host, revision, made_at, deed, made_by, reason, note, changes)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)",
        (
            host,
            entry.revision,
            entry.at,
            entry.action.as_str(),
            &entry.operator,
            &entry.reason,
            &entry.note,
            texts::put_json(db, &changes)?,
        ),
    )
}

fn listing(db: &Connection, part: &Part) -> DbResult<StoredPart> {
    let mut listing = StoredPart {
        recipe: part.recipe.clone(),
        items: Items::new(),
        pieces: Vec::new(),
    };
    if part.items.len() <= MAX_UNSPLIT_ITEMS {
        listing.items.clone_from(&part.items);
        return Ok(listing);
    }
    let mut pieces: BTreeMap<u8, BTreeMap<&String, &Item>> = BTreeMap::new();
    for (name, item) in &part.items {
        let piece = pieces.entry(Sha256::digest(name)[0] % PIECES).or_default();
        piece.insert(name, item);
    }
    for piece in pieces.values() {
        listing.pieces.push(texts::put_json(db, piece)?);
    }
    Ok(listing)
}

fn select(db: &Connection, fleet: &str, filter: &HostFilter) -> DbResult<HashSet<String>> {
    let sql = "SELECT hosts.name, member_of FROM hosts JOIN fleets ON fleets.id = hosts.fleet
               WHERE fleets.name = ?1 ORDER BY hosts.name";
    let mut hosts: Vec<(String, Vec<String>)> = Vec::new();
    for (name, groups) in db.all::<(String, String)>(sql, [fleet])? {
        hosts.push((name, serde_json::from_str(&groups)?));
    }
    let named = hosts.iter().map(|(name, groups)| (&**name, &**groups));
    Ok(filter(&Vec::from_iter(named))?)
}

fn log(
    db: &Connection,
    fleet: &str,
    since: Time,
    hosts: Option<HashSet<String>>,
) -> DbResult<Vec<Revision>> {
    let sql = select_in_fleet(
        "hosts.name, changes, revision, deed, made_at, made_by, reason, note",
        "baseline_log",
        "AND made_at >= ?2 ORDER BY made_at, hosts.name, revision",
    );
    let mut with_diffs: HashMap<String, Vec<Drift>> = HashMap::new();
    let mut found = Vec::new();
    db.each(&sql, (fleet, since), |row| {
        let (host, digest): (String, String) = (row.get(0)?, row.get(1)?);
        if hosts.as_ref().is_some_and(|hosts| !hosts.contains(&host)) {
            return Ok(());
        }
        if !with_diffs.contains_key(&digest) {
            let mut changes: Vec<Drift> = texts::get_json(db, &digest)?;
            for change in &mut changes {
                let diff = change.diff.take().map(|id| texts::get(db, &id));
                change.diff = diff.transpose()?.flatten();
            }
            with_diffs.insert(digest.clone(), changes);
        }
        let action = text_at(row, 3)?.unwrap_or_default().parse();
        found.push(Revision {
            host,
            revision: row.get(2)?,
            action: action.map_err(|e| Error::new(format!("the baseline log is damaged: {e}")))?,
            at: row.get(4)?,
            operator: row.get(5)?,
            reason: row.get(6)?,
            note: row.get(7)?,
            changes: with_diffs.get(&digest).cloned().unwrap_or_default(),
        });
        Ok(())
    })?;
    Ok(found)
}

/// Prunes the log. Entries since a host's last save stay, because they explain its baseline.
pub const PRUNE: &str = "DELETE FROM baseline_log
    WHERE made_at < ?2 AND host IN (SELECT id FROM hosts WHERE fleet = ?1)
    AND revision < (SELECT max(later.revision) FROM baseline_log later
                    WHERE later.host = baseline_log.host AND later.deed = 'save')";

/// Adds the digest of every text that a baseline or the log needs. Files and diffs go to `config`.
pub fn collect_used_texts(
    db: &Connection,
    used: &mut HashSet<String>,
    config: &mut HashSet<String>,
) -> DbResult<()> {
    let mut opened = HashSet::new();
    db.each("SELECT parts, watch FROM baselines", [], |row| {
        used.insert(row.get(1)?);
        let parts: Parts = serde_json::from_str(text_at(row, 0)?.unwrap_or_default())?;
        for (_, digest) in parts.into_values() {
            if !opened.insert(digest.clone()) {
                continue;
            }
            let mut listing: StoredPart = texts::get_json(db, &digest)?;
            for piece in listing.pieces {
                if opened.insert(piece.clone()) {
                    listing.items.extend(texts::get_json::<Items>(db, &piece)?);
                }
            }
            config.extend(listing.items.into_values().filter_map(|item| item.text));
        }
        Ok(())
    })?;
    let lists: Vec<(String,)> = db.all("SELECT DISTINCT changes FROM baseline_log", [])?;
    for (digest,) in lists {
        let changes: Vec<Drift> = texts::get_json(db, &digest)?;
        config.extend(changes.into_iter().filter_map(|change| change.diff));
        used.insert(digest);
    }
    used.extend(opened);
    Ok(())
}
