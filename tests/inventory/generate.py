# mypy: disable-error-code="import-not-found, import-untyped"
"""Seeded, awkward inventories for compare.py. A generator fills a folder and returns arguments."""

import json
from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import Any

import yaml

GROUPS = ["web", "db", "prod", "eu", "a-b", "Z", "9x", "x.y", "all", "ungrouped"]
PLAIN_HOSTS = ["h1", "h2", "h3", "web1", "web2.example.test", "db", "192.0.2.1", "2001:db8::1"]
HOSTS = [*PLAIN_HOSTS, "h[1:3]", "web[01:03]:22", "h2:2222", "[2001:db8::1]:22", "r[a:c:2]n[:1]"]
NAME_PARTS = [
    *["a", "b1", "_", "-", ".", ":", "::", ":22", ":0", "é", "ff", "1", "@", "[", "]", "[1:2]"],
    *["[a:b]", "[y:B]", "[01:2]", "[08:10]", "[3:1]", "[1:5:2]", "[5:1:-1]", "[:2]", "[1:]"],
    *["[1]", "[a:1]", "[1:2:0]", "[-1:1]", "[2001:db8::1]", "2001:db8::", "192.0.2.", "[aa:ab]"],
]
LITERAL_PARTS = [
    *["1", "0", "07", "00", "1_0", "0x1F", "0o7", "0b1", "1.5", "1.", ".5", "e3", "1e-3", "-", "+"],
    *[
        "True",
        "true",
        "False",
        "None",
        "yes",
        "a",
        "é",
        "_",
        " ",
        " ",
        ",",
        ",",
        ":",
        "#",
        ";",
        "=",
    ],
    *["[", "]", "(", ")", "'", '"', "\\", "'a'", '"b c"', "r'\\n'", "b'x'", "u'y'", "'\\t\\x41'"],
    *["[1, 'a']", "{'k': [1]}", "{1: 2}", "()", "...", "{{ x }}", "'''z'''", "\t", "1:2", "0.0.0"],
]
SCALAR_PARTS = [
    *["0", "1", "7", "9", "59", "60", "_", ".", ":", "-", "+", "e", "e+1", "0x", "0b", "f", "~"],
    *["yes", "No", "null", "2024-01-15", "2024-1-5", " 10:30:00", "T01:02:03.5", "Z", "+02", " "],
    *[
        "#",
        " #",
        "'",
        '"',
        "\\",
        ",",
        "[",
        "]",
        "?",
        "%",
        "@",
        "`",
        "!!str ",
        "!unsafe ",
        "é",
        "\t",
    ],
]
YAML_LINES = [
    *["a: 1", "b:", "c: [1,", "2]", "]", "d: {x: 1,", "y: 2}", 'e: "one', 'two"', "f: 'x", "y'"],
    *[
        "- i",
        "- k: v",
        "-",
        "g: |",
        "h: >-",
        "i: |+",
        "text",
        "# note",
        "",
        "j: &n {p: 1}",
        "k: *n",
    ],
    *["<<: *n", "l: [a: 1]", "m: 'x'#c", "n:\t1", "o: [x:y, http://z]", "? q", ": r", "s: !unsafe"],
    *["t: {u, v: }", "*n: 1", "x: {a:[1]}", 'y: {"a":1}', "z: [", "...", "aa: a: b", "\t"],
]
TERMS = [
    *GROUPS, *PLAIN_HOSTS, "*", "h*", "w?b*", "*.test", "h[12]", "h[!1]", "[a-h]*", "~h[12]",
    *["~(web|db)", "~.*1$", "web[0]", "all[-1]", "all[1:2]", "all[1:]", "db[0-1]", "all[2:0]"],
    *["h*[1]", "all[9]", "nosuch", "192.0.2.*", "[x", "h[1", "localhost", "h1:22"],
]  # fmt: skip


def joined(rng: Random, parts: list[str], most: int) -> str:
    return "".join(rng.choices(parts, k=rng.randint(1, most)))


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text + "\n", encoding="utf-8")


def variables(rng: Random) -> dict[str, Any]:
    def value() -> object:
        number = rng.randrange(1000)
        nested = {rng.choice("pq"): {rng.choice("rs"): number}}
        return rng.choice([number, f"s{number}", [number], nested, nested, None])

    return {name: value() for name in rng.sample(["u", "v", "w"], rng.randint(0, 2))}


def group_variables(rng: Random) -> dict[str, Any]:
    priority = {"ansible_group_priority": rng.randint(0, 3)} if rng.random() < 0.2 else {}
    return variables(rng) | priority


def children(rng: Random, group: str) -> list[str]:
    """Mostly of later groups, so that few inventories hold a loop."""
    later = GROUPS[GROUPS.index(group) + 1 : -2] if group != "all" else GROUPS[:-2]
    pool = GROUPS if rng.random() < 0.02 else later
    return rng.sample(pool, min(len(pool), rng.randint(0, 2)))


def ini_source(rng: Random) -> str:
    def hosts() -> list[str]:
        return [
            " ".join([host, *(f'{k}="{v!r}"' for k, v in variables(rng).items())])
            for host in rng.sample(HOSTS, rng.randint(0, 3))
        ]

    sections = []
    for group in rng.sample(GROUPS, rng.randint(1, 4)):
        kids = children(rng, group)
        sections += [[f"[{group}]", *hosts()], [f"[{group}:children] # c", *kids]]
        sections += [[f"[{kid}]", *hosts()] for kid in kids if rng.random() < 0.97]
        sections += [
            [f"[{group}:vars]", *(f"{k} = {v!r}" for k, v in group_variables(rng).items())]
        ]
    rng.shuffle(sections)
    return "\n".join([*hosts(), *(line for section in sections for line in section)])


def tree(rng: Random, group: str, depth: int = 0) -> object:
    if depth > 2 or rng.random() < 0.1:
        return None
    parts: dict[str, object] = {
        "hosts": {host: variables(rng) or None for host in rng.sample(HOSTS, rng.randint(0, 3))},
        "vars": group_variables(rng),
        "children": {kid: tree(rng, kid, depth + 1) for kid in children(rng, group)},
    }
    if rng.random() < 0.1:
        parts["hosts"] = rng.choice([None, "h1", "h[4:5]"])
    return dict(rng.sample(list(parts.items()), rng.randint(1, 3)))


def toml_source(rng: Random) -> str:
    def inline(value: object) -> str:
        if isinstance(value, dict):
            return "{" + ", ".join(f'"{k}" = {inline(v)}' for k, v in value.items()) + "}"
        return json.dumps(False if value is None else value)

    lines = []
    for group in rng.sample(GROUPS, rng.randint(1, 3)):
        hosts = {host: variables(rng) for host in rng.sample(HOSTS, rng.randint(0, 3))}
        lines += [f'["{group}"]', f"hosts = {inline(hosts)}"]
        lines += [f"children = {inline(children(rng, group))}"]
        lines += [f"vars = {inline(group_variables(rng))}"]
    return "\n".join(lines)


def script_source(rng: Random) -> str:
    listing: dict[str, Any] = {}
    for group in rng.sample(GROUPS, rng.randint(1, 3)):
        hosts = rng.sample(PLAIN_HOSTS, rng.randint(0, 3))
        full = {"hosts": hosts, "vars": group_variables(rng), "children": children(rng, group)}
        listing[group] = rng.choice([hosts, full, full])
    if rng.random() < 0.8:
        listing["_meta"] = {"hostvars": {host: variables(rng) for host in PLAIN_HOSTS}}
    answers = f"echo '{json.dumps(listing)}' || echo '{json.dumps(variables(rng))}'"
    return f'#!/bin/sh\n[ "$1" = --list ] && {answers}'


def source(rng: Random, stem: Path) -> Path:
    groups = {group: tree(rng, group) for group in rng.sample(GROUPS, rng.randint(1, 3))}
    as_yaml = yaml.safe_dump(groups, sort_keys=False, default_flow_style=rng.choice([None, False]))
    suffix, text = rng.choice([
        ("", ini_source(rng)), (".ini", ini_source(rng)), (".yml", as_yaml), ("", as_yaml),
        (".json", json.dumps(groups)), (".toml", toml_source(rng)), (".sh", script_source(rng)),
    ])  # fmt: skip
    path = stem.with_suffix(suffix)
    write(path, text)
    path.chmod(0o755 if suffix == ".sh" else 0o644)
    return path


def layout(rng: Random, root: Path) -> list[str]:
    """Several sources of any kind, with variable files in all their forms."""
    args = []
    for name in rng.sample(["one", "two", "three"], rng.randint(1, 2)):
        files = [source(rng, root / name / stem) for stem in rng.sample(["a", "B", "c/d"], 2)]
        args += ["-i", str(rng.choice([*files, root / name]).relative_to(root))]
    if rng.random() < 0.2:
        args += ["-i", ",".join(rng.sample(HOSTS, 2))]
    forms = ["", ".yml", ".yaml", ".json", "/a.yml", "/b", "/c/d.yml", "/e.txt", "/.f", "/g.d/h"]
    for _ in range(rng.randint(0, 25)):
        kind, names = rng.choice([("group_vars", GROUPS), ("host_vars", PLAIN_HOSTS)])
        folder = root / rng.choice([".", "one", "two", "three", "one/c"]) / kind
        try:
            write(folder / (rng.choice(names) + rng.choice(forms)), json.dumps(variables(rng)))
        except (FileExistsError, IsADirectoryError, NotADirectoryError):
            continue
    if rng.random() < 0.2:
        args += ["-e", rng.choice([json.dumps(variables(rng)), "u=1 v='a b' w={{ u }}"])]
    return args


def patterns(rng: Random, root: Path) -> list[str]:
    text = "h3\n[web]\nweb1\nh1\ndb\nweb2.example.test\n[db]\nh2\n192.0.2.1\n2001:db8::1\nh1\n[eu]"
    write(root / "hosts", text + "\n[x.y]\nh2\n[prod:children]\ndb\nweb")
    terms = [rng.choice(["", "", "", "!", "&"]) + t for t in rng.sample(TERMS, rng.randint(1, 3))]
    write(root / "limit", "\n".join(terms))
    limit = rng.choice([":", ":", ",", " , ", " "]).join(terms)
    return ["-i", "hosts", "--limit", limit if rng.random() < 0.9 else "@limit"]


def names(rng: Random, root: Path) -> list[str]:
    name = joined(rng, NAME_PARTS, 4)
    write(root / "hosts.ini", f"{name} x=1")
    write(root / "hosts.json", json.dumps({"g": {"hosts": {name: None}}}))
    return [f"--inventory={rng.choice(['hosts.ini', 'hosts.json', name + ','])}"]


def literals(rng: Random, root: Path) -> list[str]:
    values = "\n".join(f"v{n}={joined(rng, LITERAL_PARTS, 4)}" for n in range(30))
    write(root / "hosts.ini", f"h x={joined(rng, LITERAL_PARTS, 3)}\n[all:vars]\n{values}")
    return ["-i", "hosts.ini"]


def scalars(rng: Random, root: Path) -> list[str]:
    lines = (f"v{n}: {joined(rng, SCALAR_PARTS, 4)}" for n in range(2))
    write(root / "group_vars/all.yml", "\n".join(lines))
    return ["-i", "h,"]


def syntax(rng: Random, root: Path) -> list[str]:
    lines = (" " * rng.choice([0, 2, 2, 2, 2, 4]) + rng.choice(YAML_LINES) for _ in range(3))
    write(root / "group_vars/all.yml", "\n".join(["top:", *lines]))
    return ["-i", "h,"]


GENERATORS: dict[str, Callable[[Random, Path], list[str]]] = {
    generator.__name__: generator
    for generator in (layout, patterns, names, literals, scalars, syntax)
}
