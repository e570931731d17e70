use super::*;

fn kind(text: &str) -> Kind {
    load(text).unwrap().kind
}

fn failure(text: &str) -> String {
    load(text).unwrap_err().to_string()
}

#[test]
fn scalars_follow_yaml_1_1() {
    let ints = [
        ("0644", 420),
        ("-0x1F", -31),
        ("0b101", 5),
        ("1_000", 1000),
        ("22:22", 1342),
        ("0", 0),
    ];
    for (text, value) in ints {
        assert_eq!(kind(text), Kind::Int(value), "{text}");
    }
    let floats = [
        ("1.10", 1.1),
        ("1.0e+3", 1e3),
        (".5", 0.5),
        ("1:30.5", 90.5),
    ];
    for (text, value) in floats {
        assert_eq!(kind(text), Kind::Float(value), "{text}");
    }
    for text in "y tRue None 089 0o7 80:80 1e3 1.0e3 1.2.3 -.5 0x 2024-1-5 +".split(' ') {
        assert_eq!(kind(text), Kind::Str(text.into()));
    }
    assert_eq!(kind("Off"), Kind::Bool(false));
    assert_eq!(kind("'yes'"), Kind::Str("yes".into()));
    assert_eq!(kind("!!str 1"), Kind::Str("1".into()));
    assert_eq!(kind("# nothing"), Kind::Null);
    assert_eq!(
        kind("2024-1-5 3:04:05.5 -5"),
        Kind::Timestamp("2024-01-05T03:04:05.500000-05:00".into())
    );
}

#[test]
fn nodes_know_their_place_and_tag() {
    let root = load("a:\n  - b: !unsafe '{{ x }}'\n    c:\n\nd: !vault |\n  text\n").unwrap();
    let item = &root.get("a").unwrap().as_seq().unwrap()[0];
    let (key, value) = item.entry("b").unwrap();
    assert_eq!((key.line, key.column, value.tag), (2, 5, Some(Tag::Unsafe)));
    assert_eq!(item.get("c").unwrap().line, 3);
    assert_eq!(root.get("d").unwrap().tag, Some(Tag::Vault));
}

#[test]
fn own_keys_beat_merged_ones_and_earlier_merges_beat_later() {
    let root = load("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 3, <<: [*a, *b]}").unwrap();
    let merged = root.get("c").unwrap();
    let values = ["x", "y", "z"].map(|key| merged.get(key).unwrap().kind.clone());
    assert_eq!(values, [3, 1, 2].map(Kind::Int));
    assert_eq!(merged.as_map().unwrap().len(), 3);
}

#[test]
fn later_lines_of_strings_and_brackets_need_no_indentation() {
    let root = load("a:\n  b: \"one\ntwo\"\n  c: [\n  x,\n'y\nz'\n]\n  d: 1\n").unwrap();
    let inner = root.get("a").unwrap();
    assert_eq!(inner.get("b").unwrap().as_str(), Some("one two"));
    let items = inner.get("c").unwrap().as_seq().unwrap();
    assert_eq!((items[0].line, items[0].column), (5, 3));
    assert_eq!(items[1].as_str(), Some("y z"));
    assert_eq!(inner.get("d").unwrap().kind, Kind::Int(1));
}

#[test]
fn mistakes_name_their_line() {
    assert!(failure("a: 1\nb: {{ x }}").starts_with("line 2: a mapping cannot be a key"));
    assert!(failure("a: 1\n---\nb: 2").starts_with("line 2: a second YAML document"));
    assert!(failure("a: &a [*a]").contains("inside the value"));
    assert!(failure("a:\n  b: {c: 1\n  d: 2\n").contains("not valid YAML"));
    assert!(failure("a:\n    b: 1\n  c: 2\n").starts_with("line 3: not valid YAML"));
    assert_eq!(failure("a: !hunter2"), "line 1: unknown YAML tag");
}

#[test]
fn expansion_and_depth_are_limited() {
    let mut wide = "a0: &a0 [x]\n".to_owned();
    let mut deep = wide.clone();
    for n in 1..200 {
        let previous = format!("*a{},", n - 1);
        wide += &format!("a{n}: &a{n} [{}]\n", previous.repeat(9));
        deep += &format!("a{n}: &a{n} [{previous}]\n");
    }
    assert!(failure(&wide).contains("aliases expand past the limit"));
    assert!(failure(&deep).contains("nested past the limit"));
    assert!(failure(&"- ".repeat(100_000)).contains("nested past the limit"));
}

#[test]
fn spaces_that_only_yaml_1_2_needs_are_optional() {
    let root = load("é: &k 'x'#c\nb: [1]#c\n*k: 2\nc:\n  *k:\n    d: 3\n").unwrap();
    assert_eq!(root.get("é").unwrap().as_str(), Some("x"));
    assert_eq!(root.get("x").unwrap().kind, Kind::Int(2));
    assert!(root.get("c").unwrap().get("x").unwrap().get("d").is_some());
}

#[test]
fn a_block_scalar_ends_as_the_file_does() {
    for (text, value) in [
        ("a: |\n  x", "x"),
        ("a: >+\n  x\n  y", "x y"),
        ("a: |\n  x\n", "x\n"),
        ("a: |\n  b: 1\nb: 1", "b: 1\n"),
    ] {
        assert_eq!(load(text).unwrap().get("a").unwrap().as_str(), Some(value));
    }
}

#[test]
fn only_a_mappings_own_keys_count_as_duplicates() {
    let (_, found) = load_with_duplicates("a: &a {x: 1}\nb: {<<: *a, x: 2}\na: 3").unwrap();
    assert_eq!(found.iter().map(|key| key.line).collect::<Vec<_>>(), [3]);
}
