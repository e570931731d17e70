//! Hosts that send without end, send nonsense, or send nothing.

use super::*;

const STARTED: &str = "echo confgap-started";
/// Reads the first request, and opens its answer.
const OPENS: &str =
    r#"echo confgap-started; marker=$(grep -m1 -oE '[0-9a-f]{32}' | head -n1); echo $marker"#;

#[test]
fn endless_binary_slow_or_missing_output_costs_only_its_host() {
    let become_after = |script: &str| format!("{STARTED}; {script}");
    let in_answer = |script: &str| format!("{OPENS}; {script}");
    let cases = [
        ("before-start", "exec yes".to_owned(), "printed over 1 MiB"),
        (
            "binary-start",
            "head -c 9999 /dev/urandom".into(),
            "without running",
        ),
        (
            "before-answer",
            become_after("exec cat /dev/zero"),
            "over 64 MiB",
        ),
        (
            "in-answer",
            in_answer("exec cat /dev/urandom"),
            "over 64 MiB",
        ),
        (
            "garbage",
            in_answer("head -c 99999 /dev/urandom; echo $marker; cat > /dev/null; exit"),
            "cut short",
        ),
        (
            "empty",
            in_answer("echo $marker; cat > /dev/null; exit"),
            "cut short",
        ),
        (
            "silent",
            in_answer("cat > /dev/null; exit"),
            "not read within",
        ),
        (
            "drips",
            in_answer("while printf x; do sleep 0.2; done"),
            "not read within",
        ),
        (
            "on-stderr",
            in_answer("while printf %4096s >&2; do sleep 0.01; done"),
            "not read within",
        ),
    ];
    let mut fleet = Fleet::new();
    for (name, script, _) in &cases {
        fleet.host_behind(name, script);
    }
    let sudo = executable(&fleet.path("shells/sudo"), "exec yes");
    let escalation = format!(
        "ansible_become=true ansible_become_user=somebody ansible_become_exe={}",
        sudo.display()
    );
    fleet.host("before-ready", "plain", "stale", &escalation);
    fleet.probe("yaml", "");
    fleet.host("slow-to-parse", "yaml", "slow", "");
    fleet.start();
    // The YAML parser's time grows with the square of this.
    fleet.write("slow/main.conf", "[".repeat(400_000));
    let hosts = fleet.scan(&["--host-timeout", "8s"]);
    hosts.assert_status("slow-to-parse", &["unknown", "stale"]);
    hosts.assert_unchecked("before-ready", "printed over 1 MiB");
    for (name, _, cause) in cases {
        // On a slow machine a flood may meet the deadline before the limit.
        let late = hosts.get(name).to_string().contains("not read within");
        hosts.assert_unchecked(name, if late { "not read within" } else { cause });
    }
}

/// Each flood alone is within what one answer may hold, and all of them are far over what the
/// process may have.
#[test]
fn many_greedy_hosts_neither_exhaust_the_controller_nor_fail_a_large_honest_one() {
    let mut fleet = Fleet::new();
    let greedy: Vec<String> = (0..24).map(|n| format!("greedy{n}")).collect();
    for name in &greedy {
        let script = format!("{OPENS}; head -c 60M /dev/zero; cat > /dev/null; exit");
        fleet.host_behind(name, &script);
    }
    let line = format!("setting {}\n", "v".repeat(90));
    fleet.write("large/main.conf", line.repeat(10_000));
    fleet.host("large", "plain", "large", "");
    fleet.start();
    let mut command = fleet.command(768);
    let hosts = Hosts::of(&ended(command.args(["--format=json", "--host-memory=64"])));
    hosts.assert_neighbours();
    hosts.assert_status("large", &["in-sync"]);
    for name in &greedy {
        hosts.assert_unchecked(name, "over 64 MiB of memory");
    }
}
