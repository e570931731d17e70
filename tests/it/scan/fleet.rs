//! A fleet that needs no lab: hosts that are all this machine, reached locally or through the
//! benchmarks' simulator, and one small service on it.

#[path = "../../../benches/simulator/server.rs"]
mod simulator;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{BufRead, BufReader, Lines};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::Arc;
use std::thread::sleep;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::settings::{confgap, run};

/// It ends with the test, even one that fails.
pub struct Running(pub Child);

impl Running {
    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.0)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    pub fn code(&mut self) -> i32 {
        self.0.wait().unwrap().code().unwrap()
    }

    pub fn lines(&mut self) -> Lines<BufReader<ChildStdout>> {
        BufReader::new(self.0.stdout.take().unwrap()).lines()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

pub fn start(command: &mut Command) -> Running {
    Running(command.stdout(Stdio::piped()).spawn().unwrap())
}

pub struct Fleet {
    home: TempDir,
    /// That of its history, if that is not in `home`.
    url: Option<String>,
    service: Running,
    /// Each host's variables, as on a line of the inventory.
    hosts: BTreeMap<String, String>,
}

impl Fleet {
    /// Local hosts `h00`, `h01` and so on. Those that are `stale` name a config file that was
    /// written after the service started.
    pub fn new(hosts: usize, stale: impl Fn(usize) -> bool) -> Self {
        let home = tempfile::tempdir().unwrap();
        let work = home.path().join("work");
        fs::create_dir_all(work.join("probes")).unwrap();
        let seconds = format!("600.{}", rand::random::<u32>());
        let probe = format!(
            "name: toy\nprocess: {{name: sleep, title: '^sleep {seconds}$'}}\n\
             vars: {{config: [{{value: {}/old.conf}}]}}\nfiles: $config\n",
            work.display()
        );
        fs::write(work.join("probes/toy.yml"), probe).unwrap();
        fs::write(work.join("ssh_config"), "IdentityAgent none\n").unwrap();
        fs::write(work.join("old.conf"), "a\n").unwrap();
        sleep(Duration::from_millis(100));
        let service = start(Command::new("sleep").arg(seconds));
        sleep(Duration::from_millis(300));
        fs::write(work.join("new.conf"), "b\n").unwrap();
        let vars = |n| match stale(n) {
            true => format!("confgap_toy_config={}/new.conf", work.display()),
            false => String::new(),
        };
        let fleet = Self {
            hosts: (0..hosts).map(|n| (name(n), vars(n))).collect(),
            home,
            url: crate::history::postgres::place_if_asked(),
            service,
        };
        fleet.write_inventory();
        fleet
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.home.path().join("work").join(file)
    }

    fn write_inventory(&self) {
        let lines = self.hosts.iter().map(|(n, vars)| format!("{n} {vars}\n"));
        let lines: String = lines.collect();
        let text = format!("[web]\n{lines}[all:vars]\nansible_connection=local\n");
        fs::write(self.path("hosts.ini"), text).unwrap();
    }

    pub fn names(&self) -> BTreeSet<String> {
        self.hosts.keys().cloned().collect()
    }

    pub fn remove(&mut self, host: &str) {
        self.hosts.remove(host).unwrap();
        self.write_inventory();
    }

    pub fn over_ssh(&mut self, host: &str, address: &str, port: u16, options: &str) {
        *self.hosts.get_mut(host).unwrap() += &format!(
            " ansible_connection=ssh ansible_host={address} ansible_port={port} \
             ansible_ssh_args='-F ssh_config {options}'"
        );
        self.write_inventory();
    }

    /// The host accepts a connection and says nothing, for as long as the listener lives.
    pub fn silence(&mut self, host: &str) -> TcpListener {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        self.over_ssh(host, "127.0.0.1", port, "-o ConnectTimeout=600");
        listener
    }

    /// Puts the first `hosts` behind the simulator, which records from this machine.
    pub fn simulate(&mut self, hosts: usize, delay: Duration) -> Arc<simulator::Fleet> {
        let key = |seed| {
            let pair = russh::keys::ssh_key::private::Ed25519Keypair::from_seed(&[seed; 32]);
            russh::keys::PrivateKey::from(pair)
        };
        let (host_key, user_key) = (key(1), key(2));
        (user_key.write_openssh_file(self.path("key"), Default::default())).unwrap();
        let public = host_key.public_key().to_openssh().unwrap();
        fs::write(self.path("known"), format!("* {public}\n")).unwrap();
        let (authorized, sources) = (user_key.public_key().clone(), ["sh -c".to_owned()]);
        let varied = self.path("probes").display().to_string();
        let fleet = simulator::Fleet::new(host_key, authorized, &sources, &varied, delay);
        let (served, (tell, told)) = (fleet.clone(), std::sync::mpsc::channel());
        let serve = async move {
            let listener = simulator::listen().unwrap();
            tell.send(listener.local_addr().unwrap().port()).unwrap();
            served.serve(listener).await
        };
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        std::thread::spawn(move || runtime.enable_all().build().unwrap().block_on(serve));
        let port = told.recv().unwrap();
        self.configure_ssh(&format!(
            "Port {port}\nIdentityFile key\nUserKnownHostsFile known"
        ));
        for n in 0..hosts {
            self.over_ssh(&name(n), &format!("127.1.0.{n}"), port, "");
        }
        fleet
    }

    pub fn configure_ssh(&self, lines: &str) {
        let before = fs::read_to_string(self.path("ssh_config")).unwrap();
        fs::write(self.path("ssh_config"), format!("{before}{lines}\n")).unwrap();
    }

    pub fn confgap(&self, line: &str) -> Command {
        let mut command = confgap(self.home.path());
        if let Some(url) = &self.url {
            command.env("CONFGAP_HISTORY", url);
            command.env("CONFGAP_HISTORY_KEY", crate::history::postgres::KEY);
        }
        command.args(line.split_whitespace());
        command
    }

    pub fn scan(&self, flags: &str) -> Command {
        self.confgap(&format!(
            "scan -i hosts.ini --probe-dir probes --probe toy {flags}"
        ))
    }
}

pub fn name(number: usize) -> String {
    format!("h{number:02}")
}

/// The exit code and the document.
pub fn json(command: &mut Command) -> (i32, Value) {
    let (code, out, err) = run(command.arg("--format=json"));
    (code, serde_json::from_str(&out).expect(&err))
}

/// Of a scan or a report.
pub fn with_status(document: &Value, status: &str) -> BTreeSet<String> {
    let hosts = document["hosts"].as_array().unwrap().iter();
    let hosts = hosts.filter(|host| host["status"] == status);
    hosts.map(|h| h["host"].as_str().unwrap().into()).collect()
}

#[test]
fn the_simulator_plays_one_recording_as_many_machines_at_a_distance() {
    let mut fleet = Fleet::new(12, |n| n % 4 == 0);
    let simulator = fleet.simulate(12, Duration::from_millis(50));
    let (code, scan) = json(&mut fleet.scan("--no-history"));
    assert_eq!(with_status(&scan, "stale"), [0, 4, 8].map(name).into());
    assert_eq!((code, with_status(&scan, "in-sync").len()), (2, 9));
    let hosts = scan["hosts"].as_array().unwrap().iter();
    let machines: BTreeSet<_> = hosts.map(|h| h["system"]["machine"].as_str()).collect();
    if fs::read_to_string("/etc/machine-id").is_ok_and(|id| id.len() > 32) {
        assert_eq!(machines.len(), 12);
    }

    assert!(simulator.take_counts().recorded > 0);
    let began = std::time::Instant::now();
    assert_eq!(json(&mut fleet.scan("--no-history --limit h01")).0, 0);
    let counts = simulator.take_counts();
    assert_eq!(counts.recorded, 0, "a request has a marker of a new kind");
    assert!(counts.request_bytes > 0 && counts.answer_bytes > 0);
    let round_trips = counts.answered + 7;
    assert!(began.elapsed() > Duration::from_millis(50) * round_trips as u32);

    simulator.forget();
    assert_eq!(json(&mut fleet.scan("--no-history --limit h01")).0, 0);
    assert!(simulator.take_counts().recorded > 0);
}

#[tokio::test]
async fn each_simulated_host_has_its_own_file_with_a_size_and_a_hash_that_agree() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("site999999"), "root site999999;\n").unwrap();
    let (folder, counts) = (folder.path().to_str().unwrap(), Arc::default());
    let tape = simulator::tape::Tape::new("sh -c", folder, Arc::clone(&counts));
    for host in [7, 12_345] {
        let started = tape.play(host, "echo confgap-started; exec sh").await;
        let (mut player, _) = started.unwrap();
        let marker = format!("{:032x}", rand::random::<u128>());
        let (name, text) = (format!("site{host:06}"), format!("root site{host:06};\n"));
        let request = format!(
            "echo {marker}; cd {folder}; cat {name}; wc -c < {name}; sha256sum *; echo {marker}\n"
        );
        let answer = player.hear(request.as_bytes()).await.unwrap().unwrap();
        let (size, hash) = (text.len(), hex::encode(Sha256::digest(&text)));
        let expected = format!("{marker}\n{text}{size}\n{hash}  {name}\n{marker}\n");
        assert_eq!(String::from_utf8(answer).unwrap(), expected);
    }
    assert_eq!(counts.lock().unwrap().recorded, 1);
}

#[test]
fn a_scan_that_only_streams_has_the_same_exit_codes_and_alerts() {
    let fleet = Fleet::new(3, |n| n == 0);
    let settings = "alerts: {destinations: {ops: {type: webhook, url_env: HOOK}}}";
    fs::write(fleet.path("confgap.yml"), settings).unwrap();
    let hook = crate::alerts::servers::Server::http();
    let scan = |flags: &str| {
        let mut command = fleet.scan(flags);
        let (code, out, _) = run(command.arg("--format=jsonl").env("HOOK", hook.url()));
        let events = hook.take_json().into_iter();
        let events: Value = events.map(|alert| alert["event"].clone()).collect();
        (code, out.lines().count(), events)
    };
    assert_eq!(scan(""), (2, 3, vec!["new"].into()));
    assert_eq!(scan("--limit h01"), (0, 1, Value::Array(Vec::new())));
    kill_process(fleet.service.pid(), Signal::KILL).unwrap();
    // The service is stopped, which is news and no resolution.
    let (code, _, events) = scan("");
    assert_eq!((code, events), (0, vec!["new"].into()));
}

#[test]
fn json_lines_and_the_history_get_each_host_while_another_hangs() {
    let mut fleet = Fleet::new(4, |n| n < 2);
    let _silent = fleet.silence("h03");
    let mut scan = start(&mut fleet.scan("--format jsonl --output jsonl=all.jsonl"));
    let parse = |line: &str| serde_json::from_str::<Value>(line).unwrap();
    let mut lines = scan.lines().map(|line| parse(&line.unwrap()));
    let mut printed: Vec<Value> = lines.by_ref().take(3).collect();
    printed.sort_by_key(|line| line["host"].to_string());
    let states: Vec<_> = printed.iter().map(|line| &line["state"]).collect();
    assert_eq!(states, ["stale", "stale", "in-sync"]);
    assert_eq!(printed[0]["incident"], printed[1]["incident"]);
    let (_, report) = json(&mut fleet.confgap("report"));
    assert_eq!(with_status(&report, "stale"), [0, 1].map(name).into());

    scan.signal(Signal::INT);
    printed.extend(lines);
    assert_eq!(scan.code(), 2);
    let file = fs::read_to_string(fleet.path("all.jsonl")).unwrap();
    let mut whole: Vec<Value> = file.lines().map(parse).collect();
    for line in printed.iter_mut().chain(&mut whole) {
        for field in ["time", "period", "at_most_ms", "incident"] {
            line[field] = line[field].is_null().into();
        }
    }
    assert_eq!(printed, whole);
    assert_eq!(printed[3]["state"], "unknown");
}
