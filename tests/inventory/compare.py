#!/usr/bin/env python3
# mypy: disable-error-code="import-not-found, import-untyped"
"""Compares `confgap inventory` with ansible-core on generated inventories.

Run it with a Python that has ansible-core 2.19. ANSIBLE_* variables apply to both sides. No host
is contacted. A case that differs is kept, and its folder is printed.

    compare.py target/debug/confgap --count 200 layout patterns
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from random import Random
from typing import Any

from generate import GENERATORS

os.environ["ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED"] = "1"

from ansible import constants, context
from ansible.cli.inventory import InventoryCLI
from ansible.inventory.manager import InventoryManager
from ansible.plugins.loader import init_plugin_loader, inventory_loader

Hosts = dict[str, Any]


def has_stable_order(inventory: InventoryManager) -> bool:
    """Ansible takes the parents of one level from a set, so two of them make its order vary."""
    level = {inventory.groups["all"]}
    while level:
        if sum(bool(group.child_groups) for group in level) > 1:
            return False
        level = {child for group in level for child in group.child_groups}
    return True


def read_with_ansible(args: list[str]) -> tuple[Hosts, bool]:
    """What `ansible-inventory --list` holds, in the order of `ansible all --list-hosts`."""
    cli = InventoryCLI(["ansible-inventory", "--list", *args])
    cli.parse()
    cli.loader, inventory, cli.vm = cli._play_prereqs()
    hosts = {
        host.name: {
            "groups": sorted(group.name for group in host.get_groups() if group.name != "all"),
            "vars": cli._get_host_variables(host),
        }
        for host in cli.get_host_list(inventory, context.CLIARGS["subset"])
    }
    return hosts, has_stable_order(inventory)


def ansible(root: Path, args: list[str]) -> tuple[Hosts | None, bool]:
    """Runs in a child process, since Ansible caches what it reads. None stands for an error."""
    with tempfile.TemporaryFile("w+") as answer:
        if (pid := os.fork()) == 0:
            try:
                os.chdir(root)
                os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
                answer.write(json.dumps(read_with_ansible(args), default=lambda v: v.isoformat()))
                answer.flush()
            finally:
                os._exit(0)
        os.waitpid(pid, 0)
        answer.seek(0)
        return tuple(json.loads(answer.read() or "[null, false]"))


def confgap(program: Path, root: Path, args: list[str]) -> Hosts | None:
    command = [str(program), "inventory", *args, "--format", "json", "--show-secrets"]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True, check=False)
    if done.returncode == 1:
        return None
    done.check_returncode()
    hosts = json.loads(done.stdout)["hosts"]
    return {host["host"]: {"groups": host["groups"], "vars": host["vars"]} for host in hosts}


def difference(ours: object, theirs: object, path: str = "") -> str | None:
    if isinstance(ours, dict) and isinstance(theirs, dict) and ours.keys() == theirs.keys():
        found = (difference(ours[key], theirs[key], f"{path}/{key}") for key in ours)
        return next(filter(None, found), None)
    said, truth = (json.dumps(value, sort_keys=True) for value in (ours, theirs))
    return None if said == truth else f"{path}: {said:.150} against Ansible's {truth:.150}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=lambda path: Path(path).resolve(strict=True))
    parser.add_argument("kinds", nargs="*", default=list(GENERATORS))
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_intermixed_args()
    init_plugin_loader()
    for plugin in constants.INVENTORY_ENABLED:
        inventory_loader.get(plugin)
    failed = False
    for kind in options.kinds:
        tally = dict.fromkeys(["same", "both refuse", "only Ansible refuses", "differ"], 0)
        for seed in range(options.seed, options.seed + options.count):
            root = Path(tempfile.mkdtemp(prefix=f"compare-{kind}-{seed}-"))
            args = GENERATORS[kind](Random(seed), root)
            ours, (theirs, stable) = confgap(options.program, root, args), ansible(root, args)
            found = difference(ours, theirs)
            if not found and stable and list(ours or {}) != list(theirs or {}):
                found = "the hosts are in another order"
            if found:
                print(root, args, found, flush=True)
                tally["only Ansible refuses" if theirs is None else "differ"] += 1
            else:
                shutil.rmtree(root)
                tally["both refuse" if ours is None else "same"] += 1
        print(kind, tally, flush=True)
        failed |= tally["differ"] > 0
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
