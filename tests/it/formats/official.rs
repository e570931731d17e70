//! The formats before their official schemas and tools, and the HTML in Chromium.
//! The files and screenshots stay in `target/tmp/formats`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use confgap::report::Format;

use super::samples::{self, fleet, hostile, mixed, month_of};
use super::{formats, of_record, of_scan};

fn samples_in(name: &str, wanted: impl Fn(Format) -> bool) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"))
        .join("formats")
        .join(name);
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder).unwrap();
    for (name, scan) in [
        ("mixed", mixed()),
        ("hostile", hostile()),
        ("empty", samples::scan(Vec::new())),
    ] {
        for (format, ending) in formats().filter(|(format, _)| wanted(*format)) {
            fs::write(
                folder.join(format!("{name}-scan.{ending}")),
                of_scan(&scan, format, true),
            )
            .unwrap();
            fs::write(
                folder.join(format!("{name}-report.{ending}")),
                of_record(&month_of(&scan), format),
            )
            .unwrap();
        }
    }
    folder
}

fn run(script: &str, folder: &Path) {
    let script = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/formats")
        .join(script);
    let status = Command::new("python3")
        .arg(&script)
        .arg(folder)
        .status()
        .unwrap();
    assert!(status.success(), "{} failed", script.display());
}

#[test]
#[ignore = "needs the tools that scripts/test installs"]
fn official_schemas_and_tools_accept_every_format() {
    run("validate.py", &samples_in("validate", |_| true));
}

#[test]
#[ignore = "needs Chromium"]
fn the_html_report_works_in_chromium() {
    let folder = samples_in("browser", |format| format == Format::Html);
    let large = of_record(&month_of(&fleet(5000, 20)), Format::Html);
    fs::write(folder.join("large-report.html"), large).unwrap();
    run("browser.py", &folder);
}
