#!/usr/bin/env python3
"""Times `confgap inventory` on a large generated inventory, beside ansible-inventory.

    benches/inventory.py target/release/confgap [--hosts 50000] [--ansible PATH]

The fleet is written as INI and as YAML: each host on its own line with two variables, in one of
200 role groups and one of 20 site groups, each group with a group_vars file, and every hundredth
host with a host_vars file. No host is contacted.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

ROLES = 200
SITES = 20


def write_fleet(root: Path, count: int) -> None:
    groups: dict[str, dict[str, dict[str, str]]] = {}
    (root / "host_vars").mkdir()
    for n in range(count):
        name = f"host{n:06}.example.test"
        own = {"ansible_host": f"2001:db8::{n >> 16:x}:{n & 0xFFFF:x}", "rack": f"r{n % 97}"}
        groups.setdefault(f"role{n % ROLES}", {})[name] = own
        groups.setdefault(f"site{n * SITES // count}", {})[name] = {}
        if n % 100 == 0:
            (root / f"host_vars/{name}.yml").write_text("ansible_port: 2222\n")
    (root / "group_vars").mkdir()
    (root / "group_vars/all.yml").write_text("ansible_user: '{{ login }}'\nlogin: deploy\n")
    ini, yaml = [], []
    for group, hosts in groups.items():
        settings = "".join(f"{group[:4]}_setting{n}: {group}-{n}\n" for n in range(5))
        (root / f"group_vars/{group}.yml").write_text(settings)
        ini.append(f"[{group}]")
        yaml += [f"{group}:", "  hosts:"]
        for name, own in hosts.items():
            ini.append(" ".join([name, *(f"{key}={value}" for key, value in own.items())]))
            yaml += [f"    {name}:", *(f"      {key}: '{value}'" for key, value in own.items())]
    (root / "hosts.ini").write_text("\n".join(ini) + "\n")
    (root / "hosts.yml").write_text("\n".join(yaml) + "\n")


def measure(label: str, command: list[str], root: Path, runs: int) -> Path:
    """Prints the median wall time and the peak memory, and returns the file of its output."""
    output, seconds, peak = root / f"{label.replace(' ', '-')}.out", [], 0
    for _ in range(runs):
        with output.open("w") as out:
            start = time.perf_counter()
            child = subprocess.Popen(command, cwd=root, stdin=subprocess.DEVNULL, stdout=out)
            _, status, usage = os.wait4(child.pid, 0)
        seconds.append(time.perf_counter() - start)
        peak = max(peak, usage.ru_maxrss)
        if status:
            raise SystemExit(f"{label} failed")
    print(f"{label:44} {statistics.median(seconds):8.2f} s {peak // 1024:6} MiB", flush=True)
    return output


def check(ours: Path, theirs: Path | None, count: int) -> None:
    found = {host["host"]: host["vars"] for host in json.loads(ours.read_text())["hosts"]}
    if len(found) != count:
        raise SystemExit(f"confgap lists {len(found)} of {count} hosts")
    if theirs and found != json.loads(theirs.read_text())["_meta"]["hostvars"]:
        raise SystemExit("confgap and ansible-inventory disagree")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=lambda path: str(Path(path).resolve(strict=True)))
    parser.add_argument("--hosts", type=int, default=50_000)
    parser.add_argument("--runs", type=int, default=5, help="of confgap; Ansible runs once")
    parser.add_argument("--ansible", default=shutil.which("ansible-inventory"))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        # A child's peak memory starts at its parent's, so this process stays small.
        if os.fork() == 0:
            write_fleet(root, options.hosts)
            os._exit(0)
        os.wait()
        outputs = []
        for source in ("hosts.ini", "hosts.yml"):
            for form in ("hosts", "table", "json"):
                command = [options.program, "inventory", "-i", source, "--format", form]
                ours = measure(f"{source} confgap --format {form}", command, root, options.runs)
            theirs = None
            if options.ansible:
                command = [options.ansible, "-i", source, "--list"]
                theirs = measure(f"{source} ansible-inventory --list", command, root, 1)
            outputs.append((ours, theirs))
        for ours, theirs in outputs:
            check(ours, theirs, options.hosts)


if __name__ == "__main__":
    main()
