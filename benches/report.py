#!/usr/bin/env python3
"""Time `confgap report` over a made-up history, and over one a tenth of its size.

The history holds a year of hourly scans. Every host has 20 windows, each long enough to be listed,
seen open, and with its own times, evidence and a diff. Fails if a format is over its limit of time
or memory at the full size, or if ten times the history costs more than twelve times as much.

For a very large fleet, use `--hosts 100000 --windows 1 --max-seconds 60 --max-mb 400`. Add
`--controls 25` to report on controls, or `--scan-file` to read a saved scan in place of a history.
"""

import argparse
import hashlib
import json
import os
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

MIGRATIONS = Path(__file__).resolve().parent.parent / "src/history/migrations"
FORMAT = 3
HOUR = 3_600_000
SCANS = 365 * 24
MAX_WINDOWS = 20
HOSTS_A_ROLLOUT = 100
PROBES = ["nginx", "sshd", "systemd-unit"]
CLEAN_SERVICES = 9
MAX_GROWTH = 12


def stamp(millis: int) -> str:
    moment = datetime.fromtimestamp(millis / 1000, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def put(db: sqlite3.Connection, text: str) -> str:
    db.execute("INSERT OR IGNORE INTO texts VALUES (?, ?)", (digest(text), text))
    return digest(text)


def finding(store: Callable[[str], str], rollout: int, path: str, start: int) -> dict[str, Any]:
    """A stale service. `store` gives what stands for the text of its diff."""
    context = "".join(f"     proxy_set_header X-Example-{n} $host;\n" for n in range(3))
    lines = f"-    proxy_pass http://old-{rollout};\n+    proxy_pass http://new-{rollout};\n"
    diff = store(f"@@ -10,7 +10,7 @@\n{context}{lines}{context}")
    loaded = start - 100 * HOUR
    exposure = {"exposed": ["ssl_protocols: running TLSv1.1, on disk TLSv1.3"]}
    secure = rollout % 5 == 0
    change = {"path": path, "kind": "modified", "at": stamp(start), "ctime_only": False}
    return {
        "probe": "nginx",
        "instance": "nginx.service",
        "unit": "nginx.service",
        "pid": 1234,
        "kind": "config",
        "verdict": "stale",
        "confidence": "confirmed",
        "remedy": "reload",
        "command": "systemctl reload nginx.service",
        "failed": False,
        "gaps": [],
        "started_at": stamp(loaded),
        "loaded_at": stamp(loaded),
        "window": None,
        "closed_windows": [],
        "changes": [change | {"digest": digest(str(rollout)), "diff": diff}],
        "differences": [],
        "evidence": [
            {"text": "the oldest worker that is not draining started", "at": stamp(loaded)},
            {"text": f"{path} changed 4d 4h after the last load", "at": stamp(start)},
            {"text": "its content differs from what was recorded at that load", "at": None},
        ],
        "warnings": [],
        "severity": "high" if secure else "low",
        "security": exposure | {"content_known": True} if secure else None,
        "runbook": {
            "config_mtime": stamp(start),
            "config_path": path,
            "service_start": stamp(loaded),
            "dump": "nginx -T accepts the config on disk",
        },
        "waiver": None,
        "in_grace": False,
    }


def sweep(at: int) -> dict[str, Any]:
    return {
        "id": "",
        "version": "0.1.0",
        "operator": "ops@control",
        "started_at": stamp(at),
        "finished_at": stamp(at),
        "inventory": ["/srv/infra/prod.ini"],
        "probes": [{"name": name, "digest": digest(name)[:12]} for name in PROBES],
    }


def host_name(host: int) -> str:
    return f"web{host:04}.example.org"


def save_scan(file: Path, hosts: int) -> None:
    """Every host has one stale service, and several that are in sync."""
    now = int(time.time() * 1000)
    clean = finding(str, 1, "/etc/app.conf", now) | {"verdict": "in-sync", "remedy": "none"}
    clean |= {"probe": "systemd-unit", "changes": [], "severity": None, "command": None}
    units = [f"app{n}.service" for n in range(CLEAN_SERVICES)]
    others = [clean | {"instance": unit, "unit": unit} for unit in units]
    with file.open("w") as out:
        out.write(f'{{"schema":1,"sweep":{compact(sweep(now))},"hosts":[')
        for host in range(hosts):
            start, path = now - 50 * HOUR + host, "/etc/nginx/conf.d/site.conf"
            window = {"id": digest(str(host))[:16], "earliest_start": stamp(start - HOUR)}
            stale = finding(str, host // HOSTS_A_ROLLOUT, path, start)
            stale["window"] = window | {"start": stamp(start)}
            report = {"host": host_name(host), "status": "stale", "scanned_at": stamp(now)}
            out.write("," * (host > 0) + compact(report | {"services": [stale, *others]}))
        out.write("]}")


def add_controls(db: sqlite3.Connection, hosts: int, controls: int, first: int, last: int) -> None:
    """Each host reloads once, at a time of its own. Every fiftieth misses the first control."""

    def results(misses: bool) -> str:
        samples = {}
        for n in range(controls):
            state, value = ("violated", "yes") if misses and n == 0 else ("covered", "no")
            result = {"state": state, "running": value, "disk": value, "services": ["sshd"]}
            samples[f"setting{n}"] = {"policy": {"expected": "no"}, "result": result}
        return put(db, compact(samples))

    met, missed = results(False), results(True)
    for host in range(hosts):
        reload = first + (1 + host % (SCANS - 3)) * HOUR
        for start, end in (first, reload), (reload + HOUR, last):
            loads = compact([{"instance": "ssh.service", "loaded_at": stamp(start - 1000)}])
            db.execute(
                "INSERT INTO controls VALUES (NULL, ?, 'sshd', ?, ?, ?, ?, ?)",
                (host, missed if host % 50 == 0 else met, loads, start, end, HOUR),
            )


def export(db: sqlite3.Connection, file: Path) -> None:
    """Writes the rows without seals, so that `history import` seals them."""
    rows = 0
    with file.open("w") as out:
        print(compact({"schema": 1, "history_format": FORMAT, "sealed": False}), file=out)
        for (table,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'"):
            cursor = db.execute(f"SELECT * FROM {table}")
            names = [column[0] for column in cursor.description]
            for row in cursor:
                print(
                    compact({"table": table, "row": dict(zip(names, row, strict=True))}), file=out
                )
                rows += 1
        print(compact({"rows": rows}), file=out)


def build(file: Path, hosts: int, windows: int, controls: int) -> None:
    # The database is on disk, because a child's peak memory starts from that of this process.
    db = sqlite3.connect(file.with_suffix(".rows"))
    for number in range(1, FORMAT + 1):
        db.executescript((MIGRATIONS / f"{number}.sql").read_text())
    last = int(time.time() * 1000) - 60_000
    first = last - (SCANS - 1) * HOUR
    provenance, probes = put(db, compact(sweep(0))), put(db, compact(PROBES))
    clean, stale = (
        put(db, compact({"status": status, "answered": True, "failed": [], "blind": []}))
        for status in ("in-sync", "stale")
    )
    db.execute("INSERT INTO fleets (id, name) VALUES (1, 'prod')")
    db.executemany(
        "INSERT INTO sweeps VALUES (1, ?, ?, ?, ?)",
        ((digest(str(at)), at, at + 30_000, provenance) for at in range(first, last + 1, HOUR)),
    )
    db.executemany(
        "INSERT INTO hosts (id, fleet, name, member_of, added_at) VALUES (?, 1, ?, ?, ?)",
        ((n, host_name(n), '["web","prod"]', first) for n in range(hosts)),
    )
    cover = "INSERT INTO coverage VALUES (NULL, ?, ?, ?, ?, ?)"
    clean_from = [first] * hosts
    # Rows go in as time passes, so one host's lie all over the file, as in a real history.
    for turn in range(MAX_WINDOWS - windows, MAX_WINDOWS):
        for host in range(hosts):
            batch = host // HOSTS_A_ROLLOUT
            rollout = turn * 100_000 + batch
            before = first + (turn * 400 + batch % 100 * 2 + 1) * HOUR
            start, end = before + 1000 + host, before + 5 * HOUR + host + 1
            is_open = turn == MAX_WINDOWS - 1 and batch % 5 == 0
            seen = last if is_open else before + 5 * HOUR
            path = f"/etc/nginx/conf.d/site-{turn}.conf"
            ending = (None, None, None) if is_open else (end, end, "reload")
            key = (host, digest(f"{host} {turn}")[:16])
            found = finding(lambda text: put(db, text), rollout, path, start)
            sight = (compact([path]), seen, compact(found))
            db.execute(
                "INSERT INTO windows VALUES (?, ?, 'nginx', 'nginx.service', 'nginx.service',"
                " 'nginx', ?, ?, ?, ?, ?, ?, ?, NULL, ?, NULL)",
                (*key, before, start, *ending, *sight),
            )
            db.execute(cover, (host, probes, clean, clean_from[host], before))
            db.execute(cover, (host, probes, stale, before + HOUR, seen))
            clean_from[host] = seen + HOUR
    rest = ((n, probes, clean, at, last) for n, at in enumerate(clean_from) if at <= last)
    db.executemany(cover, rest)
    if controls:
        add_controls(db, hosts, controls, first, last)
    db.commit()
    export(db, file)
    db.close()


def measure(command: list[str], home: Path) -> tuple[float, float]:
    """Seconds, and the peak of resident memory in MB."""
    began = time.monotonic()
    env = {"HOME": str(home), "TMPDIR": str(home)}
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=home, env=env)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode != 2:
        sys.exit(f"{' '.join(command)}: exit code {child.returncode}, and there are findings")
    return time.monotonic() - began, usage.ru_maxrss * 1024 / 1e6


def prepare(args: argparse.Namespace, home: Path, hosts: int) -> list[str]:
    """Makes the input for this many hosts, and returns the command that reports on it."""
    confgap, file = str(args.confgap.resolve()), home / f"{hosts}.json"
    if args.scan_file:
        save_scan(file, hosts)
        return [confgap, "report", "--scan-file", str(file)]
    build(file, hosts, args.windows, args.controls)
    history = ["--history", str(home / f"{hosts}.db")]
    load = [confgap, "history", "import", str(file), *history]
    subprocess.run(load, check=True, cwd=home, env={"HOME": str(home)}, stdout=subprocess.DEVNULL)
    return [confgap, "report", *history, *(["--controls"] if args.controls else [])]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("confgap", type=Path)
    parser.add_argument("--hosts", type=int, default=5000)
    parser.add_argument("--windows", type=int, default=MAX_WINDOWS, help="of each host, 1 to 20")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--controls", type=int, default=0, help="how many each host has")
    source.add_argument("--scan-file", action="store_true", help="one window on each host")
    parser.add_argument("--max-seconds", type=float, default=2.0)
    parser.add_argument("--max-mb", type=int, default=300)
    parser.add_argument("--runs", type=int, default=3, help="the median is shown")
    parser.add_argument("--formats", default="table,json,csv,html")
    args = parser.parse_args()
    missed = []
    with tempfile.TemporaryDirectory(dir=os.environ.get("TMPDIR", "/var/tmp")) as folder:
        home = Path(folder)
        sizes = [max(args.hosts // 10, 1), args.hosts]
        commands = {hosts: prepare(args, home, hosts) for hosts in sizes}
        print(f"{'format':<12}{'hosts':>7}{'windows':>9}{'seconds':>9}{'MB':>6}")
        for name in args.formats.split(","):
            costs = []
            for hosts in sizes:
                command = [*commands[hosts], "--format", name]
                runs = [measure(command, home) for _ in range(args.runs)]
                seconds, megabytes = (statistics.median(each) for each in zip(*runs, strict=True))
                costs.append((seconds, megabytes))
                windows = hosts * (1 if args.scan_file else args.windows)
                print(f"{name:<12}{hosts:>7}{windows:>9}{seconds:>9.2f}{megabytes:>6.0f}")
            small, full = costs
            if full[0] > args.max_seconds or full[1] > args.max_mb:
                missed.append(f"{name} is over {args.max_seconds} s or {args.max_mb} MB")
            if any(big > MAX_GROWTH * little for little, big in zip(small, full, strict=True)):
                missed.append(f"{name} grows faster than the history")
    for miss in missed:
        print(miss, file=sys.stderr)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
