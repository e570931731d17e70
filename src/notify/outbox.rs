//! Stores one destination's ledger in the history, adds a scan's alerts to it, and sends them.

use std::time::Duration;

use chrono::TimeDelta;

use super::alert::Alert;
use super::context::ScanContext;
use super::deliver::{BUDGET, TIMEOUT, deliver, pause_text};
use super::ledger::Ledger;
use crate::error::{Error, Result};
use crate::history::{Edit, KeyValueStore};
use crate::model::Time;
use crate::policy::Gate;
use crate::settings::Destination;

const KEY_PREFIX: &str = "alerts/";
const MAX_WAITING: usize = 1000;
/// How long a rejected message is retried.
const RETRY_PERIOD: TimeDelta = TimeDelta::days(7);
/// How often to retry while another scan is changing the ledger or sending.
const TRIES: usize = 50;

pub struct Outbox<'a> {
    store: &'a KeyValueStore,
    destination: &'a Destination,
    key: String,
}

impl<'a> Outbox<'a> {
    pub fn new(store: &'a KeyValueStore, destination: &'a Destination) -> Self {
        Self {
            store,
            destination,
            key: format!("{KEY_PREFIX}{}", destination.name),
        }
    }

    pub async fn read(&self) -> Result<Ledger> {
        Ok(parse(self.store.get(&self.key).await?.as_deref()))
    }

    /// Changes the ledger atomically. `change` runs again if another scan changed it first.
    async fn update<T>(&self, change: impl Fn(&mut Ledger) -> T) -> Result<T> {
        for _ in 0..TRIES {
            let stored = self.store.get(&self.key).await?;
            let mut ledger = parse(stored.as_deref());
            let result = change(&mut ledger);
            let text = serde_json::to_string(&ledger).map_err(Error::new)?;
            if stored.as_ref() == Some(&text) {
                return Ok(result);
            }
            let expect = Edit::Expect(self.key.clone(), stored);
            let edits = vec![expect, Edit::Put(self.key.clone(), text)];
            if self.store.apply(edits).await? {
                return Ok(result);
            }
        }
        Err(Error::new("other scans kept changing what is to be sent"))
    }

    /// Adds the scan's alerts to the ledger.
    pub async fn enqueue(
        &self,
        context: &ScanContext<'_>,
        gate: Gate,
        takes: impl Fn(&str) -> bool,
        notes: &mut Vec<String>,
    ) -> Result<()> {
        let add = |ledger: &mut Ledger| {
            ledger.add(context, self.destination, gate, &takes);
            ledger.trim(MAX_WAITING)
        };
        let dropped = self.update(add).await?;
        if dropped > 0 {
            let note = format!("{dropped} dropped, since at most {MAX_WAITING} may wait");
            notes.push(note);
        }
        Ok(())
    }

    /// Sends the waiting alerts. Only one scan sends at a time, so that no alert is sent twice.
    pub async fn flush(&self, holder: &str, notes: &mut Vec<String>) -> Result<()> {
        if self.read().await?.outbox.is_empty() {
            return Ok(());
        }
        let lease_key = format!("{}/sending", self.key);
        let lease = TimeDelta::from_std(BUDGET + 2 * TIMEOUT).unwrap_or_default();
        for _ in 0..TRIES {
            if self.store.claim(&lease_key, holder, lease).await? {
                let sent = self.send_waiting(notes).await;
                return sent.and(self.store.release(&lease_key, holder).await);
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        notes.push("another scan is sending, so these alerts wait for the next scan".to_owned());
        Ok(())
    }

    async fn send_waiting(&self, notes: &mut Vec<String>) -> Result<()> {
        let ledger = self.read().await?;
        let waiting =
            |count, cause| format!("{count} not sent, and kept for the next scan: {cause}");
        if let Some(until) = ledger.not_before.filter(|&until| until > Time::now()) {
            notes.push(waiting(ledger.outbox.len(), pause_text(until)));
            return Ok(());
        }
        let delivery = deliver(self.destination, &ledger.outbox).await;
        let now = Time::now();
        let is_expired =
            |alert: &Alert| delivery.rejected.contains(&alert.id) && now - alert.at > RETRY_PERIOD;
        let is_done = |alert: &Alert| delivery.sent.contains(&alert.id) || is_expired(alert);
        let name = &self.destination.name;
        tracing::info!("alerts to {name}: {} sent", delivery.sent.len());
        let cause = delivery.cause.clone().unwrap_or_default();
        for alert in ledger.outbox.iter().filter(|alert| is_expired(alert)) {
            let title = alert.title();
            notes.push(format!("gave up on \"{title}\", which it keeps refusing"));
        }
        match ledger.outbox.iter().filter(|alert| !is_done(alert)).count() {
            0 => {}
            count => notes.push(waiting(count, cause)),
        }
        self.update(|ledger| {
            ledger.outbox.retain(|alert| !is_done(alert));
            ledger.not_before = delivery.not_before;
        })
        .await
    }
}

/// A damaged ledger is replaced by an empty one, since repeated alerts are better than none.
fn parse(stored: Option<&str>) -> Ledger {
    (stored.and_then(|text| serde_json::from_str(text).ok())).unwrap_or_default()
}
