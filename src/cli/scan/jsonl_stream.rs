//! `scan --format jsonl`: takes each host as it finishes, and prints its entries at once.

use std::io::{self, Write};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use crate::app::scan::Finished;
use crate::error::{Error, Result};
use crate::history::{IncidentIds, IncidentTracker, SpooledRecord};
use crate::model::{HostReport, Sweep, Time};
use crate::report::{self, Document, EventOptions, Format, Options};
use crate::spool::{HostSpool, SpooledScan};

/// When this many hosts wait for a slow reader, the scan starts no more hosts.
const MAX_WAITING: usize = 512;

/// A separate thread writes the lines, so that a short pause of the reader does not delay the scan.
pub struct JsonlStream {
    lines: mpsc::SyncSender<Vec<u8>>,
    writer: JoinHandle<io::Result<()>>,
    incidents: IncidentTracker,
    stored_ids: IncidentIds,
    options: Options,
}

impl JsonlStream {
    pub fn start(events: Arc<EventOptions>, stored_ids: IncidentIds) -> Result<Self> {
        let (lines, waiting) = mpsc::sync_channel::<Vec<u8>>(MAX_WAITING);
        let write = move || (waiting.iter()).try_for_each(|lines| io::stdout().write_all(&lines));
        let writer = thread::Builder::new().spawn(write);
        Ok(Self {
            lines,
            writer: writer.map_err(|e| Error::new(format!("cannot start threads: {e}")))?,
            incidents: IncidentTracker::default(),
            options: Options {
                events,
                ..Options::default()
            },
            stored_ids,
        })
    }

    /// Blocks while the queue is full. The hosts that are being read have threads of their own.
    pub fn add(&mut self, host: Finished) {
        let mut so_far = SpooledScan {
            sweep: Sweep {
                finished_at: Time::now(),
                ..host.sweep.clone()
            },
            hosts: HostSpool::default(),
        };
        so_far.hosts.push(host.report);
        let record = SpooledRecord::continuing(&so_far, &mut self.incidents, &self.stored_ids);
        let (document, mut lines) = (Document::of_scan(&record), Vec::new());
        // Writing to memory cannot fail. If the writer has stopped, `finish` returns its error.
        let _ = report::write(&mut lines, Format::Jsonl, &document, &self.options);
        let _ = self.lines.send(lines);
    }

    /// Adds what went wrong after the hosts were printed, and waits until every line is written.
    pub fn finish(mut self, scan: &SpooledScan) -> io::Result<()> {
        for (_, host) in scan.hosts.select(|host| host.has_late_gap) {
            let report = &HostReport {
                gaps: Vec::from_iter(host.gaps.last().cloned()),
                services: Vec::new(),
                error: None,
                ..host.into_owned()
            };
            let sweep = &scan.sweep;
            self.add(Finished { sweep, report });
        }
        drop(self.lines);
        let ended = |_| Err(io::Error::other("its thread has ended"));
        self.writer.join().unwrap_or_else(ended)
    }
}
