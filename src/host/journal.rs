//! Takes what `journalctl -o json` prints, and gives its entries with their times.

use serde_json::Value;

use super::context::Host;
use crate::model::Time;

pub fn entries(text: &str) -> impl Iterator<Item = (Time, Value)> {
    text.lines().filter_map(|line| {
        let entry: Value = serde_json::from_str(line).ok()?;
        let micros: i64 = entry["__REALTIME_TIMESTAMP"].as_str()?.parse().ok()?;
        Some((Time::from_millis(micros / 1000), entry))
    })
}

/// The last messages of this boot that fit a match such as `_PID=7`. They are not redacted.
pub async fn messages(host: &Host<'_>, field: &str) -> Vec<(Time, String)> {
    let text = host.remote.journal(field).await;
    let message = |(at, entry): (Time, Value)| Some((at, entry["MESSAGE"].as_str()?.to_owned()));
    entries(&text).filter_map(message).collect()
}
