//! Every output format, for a scan and for a record.

mod agreement;
mod events;
mod files;
mod live;
mod nagios;
mod official;
mod quiet;
mod reading;
pub mod samples;
mod spool;
mod table;

use clap::ValueEnum;
use confgap::history::SpooledRecord;
use confgap::model::{Record, Scan};
use confgap::report::{self, Document, Format, Options};
use confgap::spool::SpooledScan;

fn render(document: &Document, format: Format, explain: bool) -> String {
    let options = Options {
        explain,
        command: Some("confgap scan -i prod.ini".to_owned()),
        ..Options::default()
    };
    let mut out = Vec::new();
    report::write(&mut out, format, document, &options).unwrap();
    String::from_utf8(out).unwrap()
}

pub fn of_scan(scan: &Scan, format: Format, explain: bool) -> String {
    of_spooled(&samples::spooled(scan, usize::MAX), format, explain)
}

fn of_spooled(scan: &SpooledScan, format: Format, explain: bool) -> String {
    let mut record = SpooledRecord::new(scan, &Default::default());
    record.header.version = scan.sweep.version.clone();
    render(&Document::of_scan(&record), format, explain)
}

fn of_record(record: &Record, format: Format) -> String {
    render(&Document::of_record(record), format, false)
}

/// Whether the format lists every finding with its times.
fn lists_findings(format: Format) -> bool {
    ![Format::Hosts, Format::Nagios, Format::SarifGithub].contains(&format)
}

/// The exit code and the standard output of a replay of recorded cases, each as one host.
fn replay(cases: &[&str], flags: &str) -> (i32, String) {
    let (home, folder) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    for name in cases.iter().map(|case| format!("{case}.facts.json")) {
        let recorded = format!(
            "{}/tests/recordings/cases/{name}",
            env!("CARGO_MANIFEST_DIR")
        );
        std::fs::copy(recorded, folder.path().join(name)).unwrap();
    }
    let mut command = crate::settings::confgap(home.path());
    command.args(["scan", "--replay"]).arg(folder.path());
    let (code, out, _) = crate::settings::run(command.args(flags.split_whitespace()));
    (code, out)
}

fn formats() -> impl Iterator<Item = (Format, String)> {
    let all = Format::value_variants().iter();
    all.map(|format| {
        (
            *format,
            format.to_possible_value().unwrap().get_name().to_owned(),
        )
    })
}
