//! The same plays on a real nginx, where the truth is what it serves.

use confgap::model::Verdict;
use proptest::strategy::ValueTree;

use super::world::{A, B, BROKEN, C, Main, REFUSED, Scope, Snippet, Span, Versions, World};
use super::*;
use crate::lab::Lab;
use crate::lab::repeat::{reused, scan_both_ways};

const FILES: &[File] = &[Main, Snippet, A, B, C];

const WORDS: &str = r#"
served() { for name in Main Snippet A B C; do curl -s -H "Host: $name" 127.0.0.1:8080 || printf -; done; }
workers() { pgrep -f '^nginx: worker' | xargs; }
refusals() { grep -c -e 'still could not bind' -e 'unknown directive' /var/log/nginx/error.log || true; }
has_answered() { [ "$(refusals)" != "$1" ] || { [ -n "$(workers)" ] && ! workers | grep -qw "$2"; }; }
# `reload CMD`: CMD, and the wait until nginx has loaded or refused.
reload() { local before; before=("$(refusals)" "$(workers)"); if "$@"; then soon has_answered "${before[@]}"; fi; }
"#;

/// Each file answers for its own name, with its version.
fn text(file: File, version: u8) -> String {
    let more = match version {
        BROKEN => "nonsense;",
        REFUSED => "listen 9999;",
        _ => "",
    };
    let server =
        format!("server {{ listen 8080; {more} server_name {file:?}; return 200 {version}; }}");
    let snippet = match version % 2 {
        0 => format!("include {};", Snippet.path()),
        _ => String::new(),
    };
    match file {
        Main => format!(
            "pid /run/nginx.pid; error_log /var/log/nginx/error.log; events {{}}
             http {{ server {{ listen 8080 default_server; return 200 -; }}
             {server} {snippet} include /etc/nginx/conf.d/*.conf; }}"
        ),
        _ => server,
    }
}

fn script(step: Step) -> String {
    match step {
        Step::Edit(file, version) => format!("write {} '{}'", file.path(), text(file, version)),
        Step::Replace(file, version) => {
            let (path, text) = (file.path(), text(file, version));
            format!("write /root/new '{text}'; mv /root/new {path}")
        }
        Step::Touch(file) => format!("touch {}", file.path()),
        Step::Chmod(file) => format!("chmod 644 {}", file.path()),
        Step::Remove(file) => format!("rm {}", file.path()),
        Step::Disable(file) => format!("mv {0} {0}.off", file.path()),
        Step::Reload => "reload systemctl reload nginx".into(),
        Step::Signal => "reload kill -HUP $(main_pid nginx)".into(),
        Step::Restart => "systemctl reset-failed; systemctl restart nginx || true".into(),
        _ => unreachable!("{step:?} is not played on a host"),
    }
}

fn spelled(loaded: Option<Versions>) -> String {
    let version = |&file: &File| loaded.and_then(|all| all[file as usize]);
    let spell = |version: Option<u8>| version.map_or("-".into(), |v| v.to_string());
    FILES.iter().map(version).map(spell).collect()
}

#[test]
#[ignore = "needs the lab"]
fn on_real_nginx_every_finding_agrees_with_what_it_serves() {
    let length = setting("MODEL_STEPS", 40) as usize;
    let parts = prop::collection::vec(world::steps(FILES), length);
    let steps = parts.new_tree(&mut runner(1)).unwrap().current().concat();

    let lab = Lab::up(&["web"]);
    let mut world = World::default();
    let first = (FILES.iter()).filter_map(|&f| Some(Step::Edit(f, world.disk[f as usize]?)));
    let first = Vec::from_iter(first.map(script)).join("\n");
    lab.play("web", &format!("{first}\nhold_port 9999; start nginx"));

    let mut checkers = [false, true].map(Checker::new);
    let (mut played, mut scans, mut stale, mut alarms) = (Vec::new(), 0, 0, [0; 2]);
    let mut reuses = 0;
    for step in steps
        .into_iter()
        .chain([Step::Scan, Step::Restart, Step::Scan, Step::Scan])
    {
        let Some(step) = world.resolve(step) else {
            continue;
        };
        played.push(step);
        let from = Time::now();
        if step == Step::Scan {
            let alone = lab.scan(&["--probe", "nginx", "--no-history"]);
            let repeat = scan_both_ways(&lab, &["--probe", "nginx"]);
            reuses += reused(&repeat).len();
            let both = checkers.iter_mut().zip([alone, repeat]);
            for ((checker, scan), alarms) in both.zip(&mut alarms) {
                let finding = scan.service("web", "nginx").clone();
                let finding: Finding = serde_json::from_value(finding).unwrap();
                if let Err(fault) = checker.check(&world, &finding, Time::now()) {
                    panic!("{fault}\nafter {played:?}\n{:?}", world.stretches);
                }
                let alarm = finding.verdict == Verdict::Stale && !world.is_stale(Scope::Any);
                *alarms += usize::from(alarm);
            }
            scans += 1;
            stale += usize::from(world.is_stale(Scope::Any));
            world.apply(step, Span(from, Time::now()));
            continue;
        }
        let now = "date +%s%3N";
        let script = format!("{WORDS}\nsleep 0.1; {now}\n{}\n{now}; served", script(step));
        let output = lab.play("web", &script);
        let [from, to, served] = Vec::from_iter(output.lines())[..] else {
            panic!("{step:?} printed {output}");
        };
        let [from, to] = [from, to].map(|at| Time::from_millis(at.parse().unwrap()));
        world.apply(step, Span(from, to));
        assert_eq!(served, spelled(world.loaded), "nginx after {played:?}");
    }
    println!(
        "{} steps, {scans} of them scans, of which {stale} were truly stale and {reuses} reused facts; \
         inferred false alarms without and with history: {alarms:?}",
        played.len()
    );
}
