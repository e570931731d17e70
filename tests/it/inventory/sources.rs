//! Finding sources, and refusing the ones that are wrong.

use serde_json::json;

use super::{Folder, assert_has, hosts, stderr, stdout};

const HOSTS: (&str, &str) = ("hosts", "[web]\nweb1\nweb2\n[db]\ndb1\n");

#[test]
fn a_mistake_is_named_with_its_file_line_and_cause() {
    for (file, text, expected) in [
        (
            "a.ini",
            "[web]\nweb1 x",
            "a.ini:2: word 2 is not `name=value`",
        ),
        (
            "a.ini",
            "[web]\nweb1 x='",
            "a.ini:2: a quote is never closed",
        ),
        (
            "a.ini",
            "\n\nh[1:x]",
            "a.ini:3: the range [1:x] needs two numbers",
        ),
        (
            "a.ini",
            "[a:children]\nb",
            "a.ini:2: the group `b` is not defined",
        ),
        (
            "a.ini",
            "[a:children]\nb\n[b:children]\na",
            "a.ini:4: a group contains itself: a > b > a",
        ),
        ("a.ini", "\u{feff}[web]\nweb1", "byte order mark"),
        (
            "a.ini",
            "h[0:9999999999]",
            "a.ini:1: the range [0:9999999999] expands past the limit",
        ),
        (
            "a.yml",
            "web:\n  hosts:\n  - web1",
            "a.yml:2: `hosts` is a list",
        ),
        (
            "a.yml",
            "web:\n  hosts:\n    101:",
            "a.yml:3: a host's name is a number",
        ),
        (
            "a",
            "web:\n  hosts:\n      a:\n    b:",
            "a:4: not valid YAML",
        ),
        ("a.conf", "web:\n  hosts:", "must end in .yml"),
        (
            "a.json",
            "{\"web\":\n{\"hosts\": [1]}}",
            "a.json:2: `hosts` is a list",
        ),
        (
            "a.toml",
            "[web]\nchildren = 1",
            "a.toml:2: `children` must be a list",
        ),
        ("a.toml", "[web]\nx = ", "a.toml:2: not valid TOML"),
        (
            "a.sh",
            "#!/bin/sh\necho nope",
            "a.sh: its output is not JSON",
        ),
        (
            "a.sh",
            "#!/bin/sh\nfalse",
            "a.sh: ended with exit status: 1",
        ),
    ] {
        let folder = Folder::with(&[HOSTS, (file, text)]);
        assert_has(&folder.error(&format!("-i hosts -i {file}")), expected);
    }
}

#[test]
fn what_ansible_skips_is_warned_about() {
    for (text, expected) in [
        ("web:\n  host:\n    web1:", "a.yml:2: skipped"),
        ("# nothing", "a.yml: names no host and no group"),
        (
            "[all:vars]\nansible_user=me # why",
            "a.yml:2: in Ansible, the `#`",
        ),
        ("web: [web1]", "a.yml:1: skipped"),
        (
            "web:\n  hosts: a\nweb:\n  hosts: b",
            "a.yml:3: the key `web` appears twice",
        ),
        (
            "web:\n  hosts: web[3:1]",
            "a.yml:2: this range runs backwards",
        ),
    ] {
        let folder = Folder::with(&[("a.yml", text)]);
        assert_has(&stderr(&mut folder.run("-i a.yml"), 0), expected);
    }
}

#[test]
fn an_empty_limit_never_means_all_hosts() {
    let folder = Folder::with(&[HOSTS, ("empty", "\n \n"), ("saved", "\u{feff}db1\r\nweb2")]);
    for limit in ["@empty", "@empty,!db", "''", ","] {
        assert_has(&folder.error(&format!("-i hosts -l {limit}")), "is empty");
    }
    assert_eq!(folder.names("-i hosts -l @empty,db"), "db1");
    assert_eq!(folder.names("-i hosts -l @saved"), "web2 db1");
    assert_has(&folder.error("-i hosts -l wbe"), "did you mean `web`?");
    assert_has(&folder.error("-i hosts -l localhost"), "leaves no host");
}

#[test]
fn only_the_first_config_counts_and_never_one_that_anyone_could_write() {
    let folder = Folder::with(&[
        ("ansible.cfg", "[defaults]\ninventory = here"),
        (
            ".ansible.cfg",
            "[defaults]\ninventory = home\nhash_behaviour = merge",
        ),
        ("etc/ansible.cfg", "[defaults]\ninventory = named"),
        ("here", "here"),
        ("home", "home"),
        ("etc/named", "named"),
    ]);
    let with = |name, value| stdout(folder.run("--format hosts").env(name, value));
    assert_eq!(folder.names(""), "here");
    assert_eq!(with("ANSIBLE_CONFIG", "etc"), "named\n");
    assert_eq!(with("ANSIBLE_INVENTORY", "home,here"), "home\nhere\n");
    folder.chmod("", 0o777);
    assert_eq!(folder.names(""), "home");
}

#[test]
fn files_read_as_people_save_them() {
    let folder = Folder::with(&[
        HOSTS,
        ("a.yml", "\u{feff}web:\r\n  hosts:\r\n    web1:"),
        ("group_vars/web.yml", "\u{feff}x: 1\r\n"),
    ]);
    assert_eq!(
        hosts(&mut folder.run("-i a.yml"))[0]["vars"],
        json!({"x": 1})
    );
    std::fs::write(folder.path("latin1"), b"# caf\xe9\nweb1").unwrap();
    assert_eq!(folder.names("-i latin1"), "web1");
    folder.chmod("hosts", 0o755);
    assert_eq!(folder.names("-i hosts"), "web1 web2 db1");
}

#[test]
fn a_folder_that_links_to_itself_is_refused() {
    let folder = Folder::with(&[("inv/hosts", "web1")]);
    std::os::unix::fs::symlink(".", folder.path("inv/again")).unwrap();
    assert_has(&folder.error("-i inv"), "links to a folder that holds it");
}

#[test]
fn extra_vars_beat_everything_in_each_of_their_forms() {
    let folder = Folder::with(&[("host_vars/h.yml", "{a: 0, b: 0, c: 0}"), ("v.yml", "c: 3")]);
    let args = r#"-i h, -e 'a=1 q="x y" t={{ a | int }}' -e '{"b": 2}' -e @v.yml"#;
    assert_eq!(
        hosts(&mut folder.run(args))[0]["vars"],
        json!({"a": "1", "b": 2, "c": 3, "q": "x y", "t": "{{ a | int }}"})
    );
    assert_has(&folder.error("-i h, -e v.yml"), "expected `name=value`");
}

#[test]
fn a_plugin_source_goes_to_ansible_inventory_or_says_that_it_cannot() {
    let program = r#"#!/bin/sh
echo "$@" > arguments
echo '{"all": {"children": ["tagged"]}, "tagged": {"hosts": ["i-1"], "vars": {"a": 1, "b": 1}},
  "_meta": {"hostvars": {"i-1": {"ansible_host": {"__ansible_unsafe": "{{ a }}"}}}}}'
"#;
    let folder = Folder::with(&[
        HOSTS,
        ("aws_ec2.yml", "plugin: amazon.aws.aws_ec2"),
        ("group_vars/tagged.yml", "b: 2"),
        ("bin/ansible-inventory", program),
    ]);
    let run = |path| {
        let mut command = folder.run("-i hosts -i aws_ec2.yml");
        command.env("PATH", folder.path(path));
        command
    };
    assert_has(
        &stderr(&mut run("none"), 1),
        "amazon.aws.aws_ec2 needs ansible-inventory",
    );
    let found = hosts(&mut run("bin"));
    assert_eq!(
        found[0]["vars"],
        json!({"a": 1, "b": 2, "ansible_host": "{{ a }}"})
    );
    assert_eq!(found[0]["rendered"]["ansible_host"], "{{ a }}");
    let arguments = std::fs::read_to_string(folder.path("arguments")).unwrap();
    assert_eq!(arguments.matches("--inventory=").count(), 2);
}

#[test]
fn no_output_lets_a_name_control_the_terminal() {
    let folder = Folder::with(&[(
        "a.yml",
        r#"{"g\e[2J": {hosts: {"h\e\x9b": {ansible_user: "\a"}}}}"#,
    )]);
    for format in [
        "--graph",
        "--format table",
        "--format json",
        "--format hosts",
    ] {
        let text = stdout(&mut folder.run(&format!("-i a.yml {format}")));
        assert!(
            !text.contains(|c: char| c.is_control() && c != '\n'),
            "{text:?}"
        );
        assert_has(&text, "9b");
    }
}

#[test]
fn the_graph_has_ansibles_layout_and_obeys_the_limit() {
    let graph = stdout(&mut Folder::with(&[HOSTS]).run("-i hosts --graph -l !web2"));
    let expected = "@all:\n  |--@ungrouped:\n  |--@web:\n  |  |--web1\n  |--@db:\n  |  |--db1\n";
    assert_eq!(graph, expected);
}

#[test]
fn a_host_leaves_ungrouped_even_for_a_child_of_it() {
    let folder = Folder::with(&[("hosts", "a\n[g]\na\nb\n[ungrouped:children]\ng")]);
    let found = hosts(&mut folder.run("-i hosts"));
    assert_eq!(found[0]["groups"], json!(["g"]));
    assert_eq!(found[1]["groups"], json!(["g", "ungrouped"]));
}
