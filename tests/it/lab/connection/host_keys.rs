use confgap::model::Stage::{HostKey, Login};
use serde_json::{Value, json};

use super::{Setting, check, check_both, client};
use crate::transport::host;

/// One known_hosts file for each case, all in `hosts/`.
const CONTROLLER: &str = r#"
key ed; key ec -t ecdsa; key rsa -t rsa -b 2048; key other; key ca; key other-ca
sign() { cp ed.pub "$1.pub"; name=$1; shift; ssh-keygen -q -s ca -I test "$@" "$name.pub"; }
sign good -h -n 10.77.1.1,alias; sign expired -h -n 10.77.1.1 -V 20200101:20200102
sign misnamed -h -n elsewhere
cp ed ec rsa ./*-cert.pub pub
mkdir hosts
at='[10.77.1.1]:2200'
list() { file=hosts/$1; shift; : > "$file"; while [ $# != 0 ]; do
  echo "$1 $(cat "$2.pub")" >> "$file"; shift 2; done; }
list port '# a comment' other "nonsense $at" other "name,$at" ed
list hashed "$at" ed; ssh-keygen -q -H -f hosts/hashed > /dev/null 2>&1
list portless 10.77.1.1 ed
list other-port '[10.77.1.1]:2201' ed
list wildcard '[10.77.?.*]:*' ed
list negated "[10.77.*]:*,!$at" ed
list ecdsa "$at" ec
list rsa "$at" rsa
list two "$at" other "$at" ed
list changed "$at" other
list alias alias ed
list ipv6 '[fd77::2]:2200' ed
list revoked "$at" ed '@revoked *' ed
list authority '@cert-authority [10.77.*]:*,alias' ca
list other-authority '@cert-authority *' other-ca
list far-authority '@cert-authority *.example' ca
list revoked-authority '@cert-authority *' ca '@revoked *' ca
list fallback '@cert-authority *' ca '[10.77.1.1]:2202' ed
# The same files with hashed names, among so many other hosts that the search starts from the key.
for n in $(seq 600); do echo "other$n $(cat other.pub)"; done > hosts/others
list hashed-revoked "$at" ed "@revoked $(cut -d' ' -f1 hosts/hashed)" ed
list elsewhere elsewhere ed
for name in hashed portless ecdsa two changed hashed-revoked elsewhere; do
  cat "hosts/$name" hosts/others > "hosts/large-$name"
  ssh-keygen -q -H -f "hosts/large-$name" > /dev/null 2>&1
done
printf 'older %s' "$(cat other.pub)" > hosts/new-builtin
ip addr add fd77::1/64 dev br0 nodad
"#;

const HOST: &str = r#"
user pat
ip addr add fd77::2/64 dev eth0 nodad
serve 2200 HostKey=/pub/ed HostKey=/pub/ec HostKey=/pub/rsa
serve 2201 HostKey=/pub/ed HostCertificate=/pub/good-cert.pub
serve 2202 HostKey=/pub/ed HostCertificate=/pub/expired-cert.pub
serve 2203 HostKey=/pub/ed HostCertificate=/pub/misnamed-cert.pub
"#;

const A: &str = "10.77.1.1";

fn with(port: u16, file: &str, options: &str) -> Value {
    let args = format!("-o UpdateHostKeys=no -o UserKnownHostsFile=hosts/{file} {options}");
    json!({"ansible_port": port, "ansible_ssh_common_args": args})
}

#[test]
#[ignore = "needs the lab"]
fn every_kind_of_known_host() {
    let setting = Setting {
        test: "host_keys::every_kind_of_known_host",
        controller: CONTROLLER,
        hosts: &[HOST],
    };
    setting.run(async {
        plain_keys().await;
        large_hashed_files().await;
        certificates().await;
        lax_checking().await;
    });
}

async fn plain_keys() {
    let unknown = Err((HostKey, "is not known"));
    let known = |file| (A, with(2200, file, ""), Ok("ops"));
    check_both(&[
        known("port"),
        known("hashed"),
        known("portless"),
        known("wildcard"),
        known("ecdsa"),
        known("rsa"),
        known("two"),
        (A, with(2200, "alias", "-o HostKeyAlias=alias"), Ok("ops")),
        ("fd77::2", with(2200, "ipv6", ""), Ok("ops")),
        (A, with(2200, "absent", ""), unknown),
        (A, with(2200, "other-port", ""), unknown),
        (A, with(2200, "negated", ""), unknown),
        (A, with(2200, "changed", ""), Err((HostKey, "has changed"))),
        (A, with(2200, "revoked", ""), Err((HostKey, "is revoked"))),
    ])
    .await;
    assert!(!std::fs::exists("hosts/absent").unwrap());
    let changed = host(A, with(2200, "changed", ""));
    let failure = client("builtin").connect(&changed).await.err().unwrap();
    let fix = "ssh-keygen -f hosts/changed -R '[10.77.1.1]:2200'";
    assert!(failure.hint.unwrap().ends_with(fix));
    assert!((failure.settings.iter()).any(|it| it.origin == "hosts/changed:1"));
}

async fn large_hashed_files() {
    let large = |name: &str, expected| (A, with(2200, &format!("large-{name}"), ""), expected);
    let lax = |name: &str| {
        with(
            2200,
            &format!("large-{name}"),
            "-o StrictHostKeyChecking=no",
        )
    };
    assert!(
        !std::fs::read_to_string("hosts/large-ecdsa")
            .unwrap()
            .contains("other1 ")
    );
    let cases = [
        large("hashed", Ok("ops")),
        large("portless", Ok("ops")),
        large("ecdsa", Ok("ops")),
        large("two", Ok("ops")),
        large("changed", Err((HostKey, "has changed"))),
        large("hashed-revoked", Err((HostKey, "is revoked"))),
        large("elsewhere", Err((HostKey, "is not known"))),
        (A, lax("changed"), Ok("ops")),
    ];
    check("builtin", &cases).await;
}

async fn certificates() {
    let unknown = Err((HostKey, "is not known"));
    check_both(&[
        (A, with(2201, "authority", ""), Ok("ops")),
        (
            A,
            with(2201, "authority", "-o HostKeyAlias=alias"),
            Ok("ops"),
        ),
        (A, with(2202, "fallback", ""), Ok("ops")),
        (A, with(2200, "authority", ""), unknown),
        (A, with(2201, "other-authority", ""), unknown),
        (A, with(2201, "far-authority", ""), unknown),
        (
            A,
            with(2201, "revoked-authority", ""),
            Err((HostKey, "is revoked")),
        ),
        (
            A,
            with(2202, "authority", ""),
            Err((HostKey, "has expired")),
        ),
        (
            A,
            with(2203, "authority", ""),
            Err((HostKey, "another name")),
        ),
    ])
    .await;
}

async fn lax_checking() {
    let accept_new = "-o StrictHostKeyChecking=accept-new -o HashKnownHosts=yes";
    let unchecked = |file, args| {
        let mut vars = with(2200, file, args);
        vars["ansible_host_key_checking"] = json!(false);
        vars
    };
    let mut by_password = unchecked("changed", "-l pat -o PubkeyAuthentication=no");
    by_password["ansible_password"] = json!("pat-pw");
    check_both(&[
        (
            A,
            with(2200, "changed", accept_new),
            Err((HostKey, "has changed")),
        ),
        (A, unchecked("changed", ""), Ok("ops")),
        (A, by_password, Err((Login, "no password is sent"))),
    ])
    .await;
    let revoked = (A, unchecked("revoked", ""), Err((HostKey, "is revoked")));
    check("builtin", &[revoked]).await;

    // What each client writes, both can read.
    for (transport, at_once) in [("builtin", 3), ("openssh", 1)] {
        let file = format!("new-{transport}");
        let first = (A, with(2200, &file, accept_new), Ok("ops"));
        check(transport, &vec![first; at_once]).await;
        check_both(&[(A, with(2200, &file, ""), Ok("ops"))]).await;
    }
    let written = std::fs::read_to_string("hosts/new-builtin").unwrap();
    let starts: Vec<_> = written.lines().map(|line| &line[..3]).collect();
    assert_eq!(starts, ["old", "|1|"]);
}
