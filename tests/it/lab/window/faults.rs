//! Whole scans that meet trouble with their history.

use std::process::Stdio;

use super::super::stdout_of;
use super::*;

/// Fills the disk under the history after one scan, and scans and reports again. The mount ends
/// with the script.
const FULL_DISK: &str = r#"
mkdir disk; mount -t tmpfs -o size=1m none disk
scan() { "$0" scan -i "$1" --probe nginx --history disk/h.db --format json; }
scan "$1" > /dev/null
cat /dev/zero > disk/filler 2> /dev/null
scan "$1" > full.json 2> full.err; echo $?
"$0" report --history disk/h.db --format json > report.json; echo $?
"#;

#[test]
#[ignore = "needs the lab"]
fn no_trouble_with_the_history_hides_a_result_or_loses_a_window() {
    let lab = Lab::up(&["web1"]);
    let nginx = || {
        let mut command = scan(&lab);
        command.args(["--probe", "nginx"]);
        command
    };
    lab.play("web1", "site one; start nginx");
    assert_eq!(json_of(&mut nginx()).code, 0);
    lab.play("web1", "site two");

    let scans = std::thread::scope(|scope| {
        [(); 3]
            .map(|()| scope.spawn(|| json_of(&mut nginx())))
            .map(|scan| scan.join().unwrap())
    });
    let window = &scans[0].service("web1", "nginx")["window"];
    for scan in &scans {
        assert_eq!((scan.code, &*scan.stderr), (2, ""));
        assert_eq!(scan.service("web1", "nginx")["window"]["id"], window["id"]);
    }
    for millis in [20, 100, 300] {
        let mut child = nginx().stdout(Stdio::null()).spawn().unwrap();
        std::thread::sleep(std::time::Duration::from_millis(millis));
        child.kill().unwrap();
        child.wait().unwrap();
    }
    let rekeyed = json_of(nginx().env("CONFGAP_HISTORY_KEY", "another key altogether"));
    assert_eq!(
        rekeyed.service("web1", "nginx")["window"]["id"],
        window["id"]
    );
    let record = json_of(&mut report(&lab)).report;
    assert_eq!(record["windows"].as_array().unwrap().len(), 1, "{record:#}");
    assert_eq!(record["windows"][0]["window"]["start"], window["start"]);
    assert!(record["windows"][0]["window"]["end"].is_null());

    let mut command = lab.command("unshare");
    command.args(["-m", "sh", "-c", FULL_DISK, env!("CARGO_BIN_EXE_confgap")]);
    let codes = stdout_of(command.arg(lab.inventory()));
    let read = |name| fs::read_to_string(lab.home().join(name)).unwrap();
    assert_eq!(codes, "2\n2\n", "{}", read("full.err"));
    assert!(read("full.err").contains("h.db"), "{}", read("full.err"));
    assert_eq!(json(&read("full.json"))["hosts"][0]["status"], "stale");
    assert_eq!(json(&read("report.json"))["windows"][0]["host"], "web1");
}
