//! `confgap triage --confirm` on a real host.

use super::{Lab, Scan};

#[test]
#[ignore = "needs the lab"]
fn the_host_confirms_or_overrules_the_log() {
    let lab = Lab::up(&["web"]);
    let triage = |handler: &str, result: &str, confirm: &str| {
        let log = format!(
            "PLAY [Web] ***\nTASK [Write the site] ***\nchanged: [web]\n\
             RUNNING HANDLER [{handler}] ***\n{result}\n\
             PLAY RECAP ***\nweb : ok=1 changed=1 unreachable=0 failed=0\n"
        );
        std::fs::write(lab.home().join("run.log"), log).unwrap();
        let mut command = lab.confgap();
        command.args([
            "triage",
            "run.log",
            confirm,
            "--no-history",
            "--format",
            "json",
            "-i",
        ]);
        let run = Scan::from_output(&command.arg(lab.inventory()).output().unwrap());
        (
            run.code,
            run.host("web")["scan"]["status"]
                .as_str()
                .map(str::to_owned),
        )
    };
    let status = |word: &str| Some(word.to_owned());
    let (failed, passed) = ("fatal: [web]: FAILED! => {}", "changed: [web]");

    lab.play("web", "site one; start nginx; site two");
    assert_eq!(
        triage("Reload nginx", failed, "--confirm"),
        (2, status("stale"))
    );
    assert_eq!(triage("Reload nginx", passed, "--confirm"), (0, None));
    assert_eq!(
        triage("Reload nginx", passed, "--confirm=all"),
        (2, status("stale"))
    );

    lab.play("web", "systemctl reload nginx; soon serves two; pause");
    assert_eq!(
        triage("Reload nginx", failed, "--confirm"),
        (0, status("in-sync"))
    );
    assert_eq!(
        triage("Restart app", failed, "--confirm"),
        (2, status("in-sync"))
    );
}
