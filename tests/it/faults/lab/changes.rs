//! A host on which something happens just before one of a scan's commands, for each in turn.

use super::*;

const SET_UP: &str = "
chmod +x /opt/hook.sh; mkdir /var/fault
for program in stat head sha256sum systemctl journalctl tail ss; do
  ln -s /opt/hook.sh /usr/local/sbin/$program
done
sed -i 's/^worker_processes.*/worker_processes 1;/' /etc/nginx/nginx.conf
write /etc/systemd/system/nginx.service.d/often.conf '[Unit]
StartLimitIntervalSec=0'
systemctl daemon-reload; site one; start nginx";

/// The pauses keep an edit and a load further apart than a process's start is known.
const WORDS: &str = r#"
edit() { sleep 0.1; echo "server { listen 8080; return 200 $RANDOM$$; }" > /etc/nginx/conf.d/site.conf; }
toggle() { sleep 0.1; rm /etc/nginx/conf.d/more.conf || echo 'gzip_min_length 9;' > /etc/nginx/conf.d/more.conf; }
reload() {
  sleep 0.05; local old; old=$(pgrep -f '^nginx: worker'); kill -HUP "$(< /run/nginx.pid)"
  while [ -e "/proc/$old" ]; do sleep 0.01; done
}
"#;

struct Subject<'a> {
    lab: &'a Lab,
    host: &'a str,
}

impl Subject<'_> {
    fn file(&self, name: &str) -> PathBuf {
        file_of(self.lab, self.host, "var/fault").join(name)
    }

    fn scan(&self, history: &str) -> Hosts {
        let mut command = self.lab.confgap();
        command.args(["scan", "--format=json", "--probe=nginx", history]);
        command.args(["--limit", self.host, "-i"]);
        Hosts::of(&ended(command.arg(self.lab.inventory())))
    }

    /// `None` if the scan has fewer commands than `at`.
    fn scan_during(&self, at: usize, action: &str, history: &str) -> Option<Hosts> {
        fs::write(self.file("action"), format!("{WORDS}\n{action}")).unwrap();
        fs::write(self.file("runs"), "").unwrap();
        fs::write(self.file("at"), at.to_string()).unwrap();
        let hosts = self.scan(history);
        fs::remove_file(self.file("at")).is_err().then_some(hosts)
    }

    /// Says what is wrong with each scan that does not have one of these statuses.
    fn at_every_command(&self, action: &str, allowed: &[&str]) -> Vec<String> {
        let scans = (1..).map_while(|at| self.scan_during(at, action, "--no-history"));
        let scans: Vec<Hosts> = scans.collect();
        assert!(scans.len() >= 5, "the hook saw {} commands", scans.len());
        let wrong = |(at, hosts): (usize, &Hosts)| {
            let host = hosts.get(self.host);
            let right = allowed.iter().any(|status| host["status"] == *status);
            (!right).then(|| format!("`{action}` before command {at}: {host}"))
        };
        (1..).zip(&scans).filter_map(wrong).collect()
    }
}

/// Each action leaves the verdict as it was, so no moment of the scan has another. A scan that
/// mixes what it saw before with what it saw after does.
fn keeps_in_sync(subject: &Subject<'_>) -> Vec<String> {
    let actions = [
        "{ edit; reload; toggle; reload; } >&2",
        "reload >&2",
        "/usr/bin/systemctl restart nginx",
    ];
    let wrong = actions.map(|action| subject.at_every_command(action, &["in-sync"]));
    wrong.concat()
}

fn keeps_stale(subject: &Subject<'_>) -> Vec<String> {
    subject.lab.play(subject.host, "site two");
    let mut wrong = Vec::new();
    for action in ["{ reload; edit; } >&2", "{ reload; toggle; } >&2"] {
        wrong.extend(subject.at_every_command(action, &["stale"]));
    }
    // The command is killed half-way, as when the host runs out of memory.
    let dies = r#"text=$("$program" "$@" | tr '\0' '\1'); printf %s "${text::${#text}/2}" | tr '\1' '\0'; kill -9 $$"#;
    wrong.extend(subject.at_every_command(dies, &["stale", "unknown"]));
    wrong
}

/// Either verdict is right for the scan that meets the change, but what it stores must not
/// mislead the next.
fn misleads_no_later_scan(subject: &Subject<'_>) -> Vec<String> {
    let history = "--history=h.db";
    for at in 1.. {
        let mut met = false;
        for (action, after) in [("edit >&2", "stale"), ("reload >&2", "in-sync")] {
            match subject.scan_during(at, action, history) {
                Some(hosts) => {
                    hosts.assert_status(subject.host, &["in-sync", "stale"]);
                    met = true;
                }
                None => drop((subject.lab).play(subject.host, &format!("{WORDS}\n{action}"))),
            }
            subject.scan(history).assert_status(subject.host, &[after]);
        }
        if !met {
            break;
        }
    }
    Vec::new()
}

#[test]
#[ignore = "needs the lab"]
fn a_change_before_any_command_of_a_scan_gives_a_right_answer() {
    let hosts = ["a", "b", "c"];
    let lab = &Lab::up(&hosts);
    for host in hosts {
        fs::write(file_of(lab, host, "opt/hook.sh"), include_str!("hook.sh")).unwrap();
    }
    lab.play_all(SET_UP);
    let checks = [keeps_in_sync, keeps_stale, misleads_no_later_scan];
    let wrong: Vec<String> = std::thread::scope(|scope| {
        let run = |at: usize| {
            scope.spawn(move || {
                checks[at](&Subject {
                    lab,
                    host: hosts[at],
                })
            })
        };
        [0, 1, 2].map(run).map(|it| it.join().unwrap()).concat()
    });
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}
