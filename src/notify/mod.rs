//! Takes a finished scan, and sends alerts about new and resolved findings. See docs/alerts.md.

mod alert;
mod announced;
mod context;
mod deliver;
mod http;
mod ledger;
mod mail;
mod outbox;
mod route;
mod send;
mod shards;
mod slack;
mod test_alert;
mod unchecked;
mod webhook;

pub use alert::{Alert, AlertEvent};
pub use send::send;
pub use shards::{announce, store_shard_results};
pub use test_alert::send_test;
