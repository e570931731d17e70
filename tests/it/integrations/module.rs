//! The Terraform module: when it runs, when it fails the apply, and when it saves a baseline.

use std::fs;

use serde_json::json;

use super::{FLEET, Project, assert_has, printed};
use crate::lab::{Lab, stdout_of};

/// Runs a script on the hosts, without Python, which is quicker.
pub fn playbook(script: &str) -> String {
    json!([{"hosts": "web", "gather_facts": false, "tasks": [{"raw": script}]}]).to_string()
}

#[track_caller]
fn fails(project: &Project, args: &[&str], cause: &str) -> String {
    let (applied, log) = project.apply(args);
    assert!(!applied, "{log}");
    assert_has(&log, &format!("confgap: {cause}"));
    log
}

#[test]
#[ignore = "needs the lab, OpenTofu and Ansible"]
fn an_apply_saves_a_baseline_only_when_all_went_well() {
    let lab = Lab::up(&["web1"]);
    lab.play("web1", "site one; start nginx");
    let edit = "sed -i s/one/two/ /etc/nginx/conf.d/site.conf";
    let project = Project::new(&lab, &playbook(&format!("{edit}; false")));
    let play = |script: &str| project.write("ansible/site.yml", &playbook(script));
    let has_baseline = || {
        let scan = project.confgap(&["scan", "--baseline"]);
        !printed(&scan).contains("no baseline")
    };

    project.set_hosts(&[("web1", json!({"variables": {"ansible_port": 23}}))]);
    let log = fails(&project, &["-var=wait=1s"], "not every host is ready");
    assert!(!log.contains("PLAY"), "{log}");

    project.set_hosts(&[("web1", json!({}))]);
    let log = fails(
        &project,
        &[],
        "the playbook failed, and the scan found stale",
    );
    assert_has(&log, "/etc/nginx/conf.d/site.conf");

    // The task now changes nothing, so no handler would run. A grace period must not hide that.
    play("true");
    project.write("ansible/confgap.yml", "grace: 1h\n");
    fails(&project, &[], "the scan found stale config");

    play("systemctl restart nginx; false");
    fails(&project, &[], "the playbook failed; no baseline");

    play("true");
    project.write("ansible/confgap.yml", "expect: {all: {sshd.nosuch: x}}\n");
    fails(&project, &[], "not every host and service could be checked");
    project.write("ansible/confgap.yml", "");
    assert!(!has_baseline());

    // The padding is more than one variable of the environment can hold.
    let words = "a 'b' \"c\" $(touch injected) `touch injected` \\ * é\n;";
    play("printf '%s\\n' {{ (words, motto, padding | length) | join('|') | quote }} >> /root/runs");
    let host = json!({"id": "i-1", "variables": {"padding": "é".repeat(100_000)}});
    project.set_hosts(&[("web1", host.clone())]);
    let args = json!({"playbook_args": ["-e", json!({"words": words}).to_string()]});
    project.write("terraform/args.auto.tfvars.json", &args.to_string());
    let runs_after_apply = || {
        let (applied, log) = project.apply(&[]);
        assert!(applied, "{log}");
        let runs = lab.play("web1", "cat /root/runs");
        let count = runs.matches("|100000").count();
        assert_eq!(
            runs,
            format!("{words}|PRIVATE-motto|100000\n").repeat(count)
        );
        (count, log)
    };
    let (runs, log) = runs_after_apply();
    assert!(runs == 1 && !log.contains("PRIVATE"), "{log}");
    assert!(has_baseline());
    assert_eq!(project.scan().code, 0);
    assert!(!project.root.join("ansible/injected").exists());

    let (runs, log) = runs_after_apply();
    assert!(runs == 1 && log.contains("No changes."), "{log}");
    let would_run = || {
        let plan = stdout_of(project.tofu().args(["plan", "-no-color"]));
        plan.contains("module.confgap.terraform_data.playbook must be replaced")
    };
    let mut rebuilt = host.clone();
    rebuilt["id"] = json!("i-2");
    project.set_hosts(&[("web1", rebuilt)]);
    assert!(would_run());
    project.set_hosts(&[("web1", host)]);
    project.write("ansible/README.md", "");
    project.write("ansible/roles/web/filter_plugins/__pycache__/a.pyc", "");
    assert!(!would_run());
    project.write("ansible/roles/web/templates/site.j2", "");
    assert!(would_run());

    // Every scan went to one fleet, and nothing else of the state went anywhere.
    let mut export = project.command("confgap");
    export.args(["history", "export", "--history"]);
    let export = stdout_of(export.arg(project.history()));
    assert_has(&export, &json!(FLEET).to_string());
    assert!(!export.contains("PRIVATE"));
    let mut report = project.command("confgap");
    stdout_of(report.args(["report", "--history"]).arg(project.history()));
}

#[test]
#[ignore = "needs OpenTofu"]
fn what_opentofu_writes_is_read_or_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    let sh = |script: &str| {
        let mut sh = std::process::Command::new("bash");
        sh.args(["-ec", script]).current_dir(&folder);
        sh.env("TF_CLI_CONFIG_FILE", "/dev/null");
        printed(&sh.env("C", env!("CARGO_BIN_EXE_confgap")).output().unwrap())
    };
    let config = r#"
        output "hosts" { value = { web = ["web1", "web2"] } }
        resource "terraform_data" "other" { input = "PRIVATE" }"#;
    fs::write(folder.path().join("main.tf"), config).unwrap();
    let refused = |script: &str, cause| {
        let said = sh(script);
        assert!(said.contains(cause) && !said.contains("PRIVATE"), "{said}");
    };
    refused("tofu show -json | $C inventory -i -", "the state is empty");
    sh("tofu plan -out plan");
    refused("$C inventory -i plan", "is a plan");
    refused("tofu show -json plan | $C inventory -i -", "is a plan");
    sh("tofu apply plan");
    refused("$C inventory -i terraform.tfstate", "no ansible_host");
    for command in [
        "$C inventory -i terraform.tfstate#hosts",
        "tofu state pull | $C inventory -i -#hosts",
        "tofu show -json | $C inventory -i -#hosts",
        "tofu output -json | $C inventory -i -#hosts",
        "tofu output -json hosts | $C inventory -i -",
        "$C inventory -i <(tofu show -json)#hosts",
    ] {
        let names = sh(&format!("{command} -l web --format hosts"));
        assert_eq!(names, "web1\nweb2\n", "{command}");
    }
    let encryption = r#"
        terraform {
          encryption {
            key_provider "pbkdf2" "key" { passphrase = "only for this test's state" }
            method "aes_gcm" "aes" { keys = key_provider.pbkdf2.key }
            state { method = method.aes_gcm.aes }
          }
        }"#;
    fs::write(folder.path().join("encryption.tf"), encryption).unwrap();
    sh("rm terraform.tfstate; tofu apply -auto-approve");
    refused("$C inventory -i terraform.tfstate#hosts", "is encrypted");
    let names = sh("tofu show -json | $C inventory -i -#hosts --format hosts");
    assert_eq!(names, "web1\nweb2\n");
}
