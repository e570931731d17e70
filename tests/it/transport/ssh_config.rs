//! ssh_config, checked against `ssh -G` where OpenSSH is installed.

use std::path::Path;
use std::process::Command;

use confgap::model::{Failure, Stage};
use serde_json::json;

use super::{DEAD_END, ISOLATED, connector, failure, used};

const CONFIG: &str = r#"
Include FOLDER/conf.d/*.conf FOLDER/absent
Host web* !web9
    HostName %h.Example.invalid  # a comment
    Include FOLDER/inner
    Port=2201
Match host *.example.invalid !originalhost web2,db
    User "by match"
Match user admin exec "test %p = 22"
    Port 2202
Match final host db.example.invalid
    Port 2203
Host db
    hostname = db.example.invalid
Host db.example.invalid
    User final
Match !final originalhost web*,other
    User rest
Host one two
    # Blocks without a pattern are looked up by name, and still count in their order.
    Port 2204
host=two
    Port 2205
    User second-block
Host one
    Include FOLDER/inner
    User included
Host tw?
    User pattern
    HostName pattern.invalid
Host two
    HostName late.invalid
"#;

async fn settings(config: &Path, name: &str, extra: &str) -> Failure {
    let args = format!("{ISOLATED} -F {} {extra}", config.display());
    failure(&connector(&[]), name, json!({"ansible_ssh_args": args})).await
}

#[tokio::test]
async fn hosts_resolve_as_in_openssh() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let config = folder.join("config");
    std::fs::create_dir(folder.join("conf.d")).unwrap();
    for (name, text) in [
        (
            "config",
            &*CONFIG.replace("FOLDER", folder.to_str().unwrap()),
        ),
        ("conf.d/a.conf", "Host first\r\n  User admin\r\n  Port 2200"),
        ("conf.d/b.conf", "Host first second\n  User admin\n"),
        ("conf.d/.hidden.conf", "User hidden\n"),
        ("inner", "Host web3 other\n  User inner\nHost nothing\n"),
    ] {
        std::fs::write(folder.join(name), text).unwrap();
    }
    for (name, expected) in [
        ("first", ["first", "admin", "2200"]),
        ("second", ["second", "admin", "2202"]),
        ("web1", ["web1.example.invalid", "by match", "2201"]),
        ("web2", ["web2.example.invalid", "rest", "2201"]),
        ("web3", ["web3.example.invalid", "inner", "2201"]),
        ("me@web9", ["web9", "me", "22"]),
        ("other", ["other", "rest", "22"]),
        ("db", ["db.example.invalid", "final", "2203"]),
        ("one", ["one", "included", "2204"]),
        ("two", ["pattern.invalid", "second-block", "2204"]),
    ] {
        let found = settings(&config, name, DEAD_END).await;
        let ours = ["address", "user", "port"].map(|key| used(&found, key));
        let ours = ours.each_ref().map(|it| it.split(" < ").next().unwrap());
        assert_eq!(ours, expected, "{name}: {found:?}");
        let mut ssh = Command::new("ssh");
        if let Ok(output) = ssh.args(["-G", "-F"]).arg(&config).arg(name).output() {
            let dump = String::from_utf8(output.stdout).unwrap();
            let value = |key| dump.lines().find_map(|line| line.strip_prefix(key));
            assert_eq!(
                ["hostname ", "user ", "port "].map(value),
                expected.map(Some)
            );
        }
    }
    let origin = format!("2201 < {}:6", config.display());
    assert_eq!(
        used(&settings(&config, "web1", DEAD_END).await, "port"),
        origin
    );
    let origin = format!("2204 < {}:21", config.display());
    assert_eq!(
        used(&settings(&config, "two", DEAD_END).await, "port"),
        origin
    );
}

#[tokio::test]
async fn a_bad_config_is_named_with_its_line() {
    let folder = tempfile::tempdir().unwrap();
    for (index, (text, cause)) in [
        ("\nUser \"open", ":2: User has a quote"),
        ("Port", ":1: Port has no value"),
        ("Match host", ":1: Match host has no value"),
        ("HostName %z", ":1: %z is not a token"),
        ("Include SELF", ": Include is over 16 deep"),
        ("ProxyJump a,b", ":1: the jump hosts form a loop"),
        (
            "User $(id)\nProxyCommand echo %r",
            ":2: ProxyCommand: %r has characters",
        ),
    ]
    .into_iter()
    .enumerate()
    {
        let config = folder.path().join(index.to_string());
        let name = config.to_str().unwrap();
        std::fs::write(&config, text.replace("SELF", name)).unwrap();
        let found = settings(&config, "127.0.0.1", "").await;
        assert_eq!(found.stage, Stage::Resolve);
        assert!(
            found.message.starts_with(&format!("{name}{cause}")),
            "{found:?}"
        );
    }
}
