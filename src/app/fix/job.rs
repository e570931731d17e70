//! What one run of `confgap fix` takes: the hosts, the settings, the rules and the operator.

use crate::app::scan::{ScanRuntime, Scanner};
use crate::error::{Error, Result};
use crate::inventory::Fleet;
use crate::model::{Host, Scan};
use crate::remedy::host_executor::Operator;
use crate::remedy::plan::Rules;
use crate::settings::fix::Fix;

pub struct Job<'a> {
    pub scanner: &'a Scanner,
    pub runtime: &'a ScanRuntime,
    /// The working set.
    pub fleet: &'a Fleet,
    /// The whole inventory, in which pools have their members and hooks their delegates.
    pub everyone: &'a [Host],
    pub settings: &'a Fix,
    pub rules: Rules<'a>,
    pub operator: &'a dyn Operator,
    /// Whether an unattended run only says what it would reconcile.
    pub dry_run: bool,
    /// How many hosts an unattended run has left out of the working set.
    pub not_opted_in: usize,
}

impl Job<'_> {
    /// Scans the working set. If the scan is interrupted, `state` is added to the error.
    pub(super) async fn scan(&self, state: &str) -> Result<Scan> {
        let stop = self.operator.interruption();
        let scan = self
            .scanner
            .live(self.fleet, self.runtime, stop, |_| ())
            .await?
            .into_scan()?;
        match scan.sweep.interrupted {
            true => Err(Error::new(format!("the scan was interrupted, {state}"))),
            false => Ok(scan),
        }
    }
}
