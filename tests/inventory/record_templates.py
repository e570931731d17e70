#!/usr/bin/env python3
# mypy: disable-error-code="import-not-found, import-untyped"
"""Rewrites templates/expected.jsonl with what ansible-core makes of each template in it.

A line is [template, result], or [template] where Ansible gives no value. To add a template,
append such a line and run this with a Python that has ansible-core 2.19.
"""

import json
import os
from pathlib import Path

from ansible.cli.inventory import InventoryCLI
from ansible.errors import AnsibleError
from ansible.plugins.loader import init_plugin_loader
from ansible.template import Templar, trust_as_template
from ansible.vars.hostvars import HostVars


def main() -> None:
    os.chdir(Path(__file__).parent / "templates")
    os.environ["FLEET_USER"] = "deploy"
    init_plugin_loader()
    cli = InventoryCLI(["x", "--list", "-i", "hosts.yml", "--vault-password-file", "password.txt"])
    cli.parse()
    loader, inventory, manager = cli._play_prereqs()
    HostVars(inventory, manager, loader)
    variables = manager.get_vars(host=inventory.get_host("web1.example.test"))
    templar = Templar(loader, variables | {"vars": dict(variables)})
    expected = Path("expected.jsonl")
    rows = [json.loads(line)[:1] for line in expected.read_text().splitlines()]
    for row in rows:
        try:
            row.append(templar.template(trust_as_template(row[0])))
        except AnsibleError:
            continue
    expected.write_text("".join(json.dumps(row, default=str) + "\n" for row in rows))


if __name__ == "__main__":
    main()
