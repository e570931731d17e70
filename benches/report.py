#!/usr/bin/env python3
"""Time `confgap report` over a made-up history, and over one a tenth of its size.

The history holds a year of hourly scans. Every host has 20 windows, each long enough to be listed,
seen open, and with its own times, evidence and a diff. Fails if a format is over 2 s or 300 MB at
the full size, or if ten times the history costs more than twelve times as much.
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
from datetime import UTC, datetime
from pathlib import Path

SCHEMA = Path(__file__).resolve().parent.parent / "src/history/migrations/1.sql"
HOUR = 3_600_000
SCANS = 365 * 24
WINDOWS_A_HOST = 20
HOSTS_A_ROLLOUT = 100
PROBES = ["nginx", "sshd", "systemd-unit"]
MAX_SECONDS, MAX_MEGABYTES, MAX_GROWTH = 2.0, 300, 12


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


def finding(db: sqlite3.Connection, rollout: int, path: str, start: int) -> str:
    context = "".join(f"     proxy_set_header X-Example-{n} $host;\n" for n in range(3))
    lines = f"-    proxy_pass http://old-{rollout};\n+    proxy_pass http://new-{rollout};\n"
    diff = put(db, f"@@ -10,7 +10,7 @@\n{context}{lines}{context}")
    loaded = start - 100 * HOUR
    exposure = {"exposed": ["ssl_protocols: running TLSv1.1, on disk TLSv1.3"]}
    secure = rollout % 5 == 0
    change = {"path": path, "kind": "modified", "at": stamp(start), "ctime_only": False}
    return compact(
        {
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
    )


def build(file: Path, hosts: int) -> None:
    db = sqlite3.connect(file)
    db.executescript(SCHEMA.read_text() + "PRAGMA user_version = 1; PRAGMA journal_mode = WAL;")
    last = int(time.time() * 1000) - 60_000
    first = last - (SCANS - 1) * HOUR
    sweep = {
        "id": "",
        "version": "0.1.0",
        "operator": "ops@control",
        "started_at": stamp(0),
        "finished_at": stamp(0),
        "inventory": ["/srv/infra/prod.ini"],
        "probes": [{"name": name, "digest": digest(name)[:12]} for name in PROBES],
    }
    provenance, probes = put(db, compact(sweep)), put(db, compact(PROBES))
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
        ((n, f"web{n:04}.example.org", '["web","prod"]', first) for n in range(hosts)),
    )
    cover = "INSERT INTO coverage VALUES (NULL, ?, ?, ?, ?, ?)"
    clean_from = [first] * hosts
    # Rows go in as time passes, so one host's lie all over the file, as in a real history.
    for turn in range(WINDOWS_A_HOST):
        for host in range(hosts):
            batch = host // HOSTS_A_ROLLOUT
            rollout = turn * 1000 + batch
            before = first + (turn * 400 + batch * 2 + 1) * HOUR
            start, end = before + 1000 + host, before + 5 * HOUR + host + 1
            is_open = turn == WINDOWS_A_HOST - 1 and batch % 5 == 0
            seen = last if is_open else before + 5 * HOUR
            path = f"/etc/nginx/conf.d/site-{turn}.conf"
            ending = (None, None, None) if is_open else (end, end, "reload")
            key = (host, digest(f"{host} {turn}")[:16])
            sight = (compact([path]), seen, finding(db, rollout, path, start))
            db.execute(
                "INSERT INTO windows VALUES (?, ?, 'nginx', 'nginx.service', 'nginx.service',"
                " 'nginx', ?, ?, ?, ?, ?, ?, ?, NULL, ?)",
                (*key, before, start, *ending, *sight),
            )
            db.execute(cover, (host, probes, clean, clean_from[host], before))
            db.execute(cover, (host, probes, stale, before + HOUR, seen))
            clean_from[host] = seen + HOUR
    rest = ((n, probes, clean, at, last) for n, at in enumerate(clean_from) if at <= last)
    db.executemany(cover, rest)
    db.commit()
    db.close()


def measure(command: list[str], home: Path) -> tuple[float, float]:
    """Seconds, and the peak of resident memory in MB."""
    began = time.monotonic()
    env = {"HOME": str(home)}
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=home, env=env)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode != 2:
        sys.exit(f"{' '.join(command)}: exit code {child.returncode}, and windows are open")
    return time.monotonic() - began, usage.ru_maxrss * 1024 / 1e6


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("confgap", type=Path)
    parser.add_argument("--hosts", type=int, default=5000, help="at most 10,000")
    parser.add_argument("--runs", type=int, default=3, help="the median is shown")
    parser.add_argument("--formats", default="table,json,csv,html")
    args = parser.parse_args()
    missed = []
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        sizes = [max(args.hosts // 10, 1), args.hosts]
        for hosts in sizes:
            build(home / f"{hosts}.db", hosts)
        print(f"{'format':<12}{'hosts':>7}{'windows':>9}{'seconds':>9}{'MB':>6}")
        for name in args.formats.split(","):
            costs = []
            for hosts in sizes:
                command = [str(args.confgap.resolve()), "report", "--format", name]
                command += ["--history", f"{hosts}.db"]
                runs = [measure(command, home) for _ in range(args.runs)]
                seconds, megabytes = (statistics.median(each) for each in zip(*runs, strict=True))
                costs.append((seconds, megabytes))
                windows = hosts * WINDOWS_A_HOST
                print(f"{name:<12}{hosts:>7}{windows:>9}{seconds:>9.2f}{megabytes:>6.0f}")
            small, full = costs
            if full[0] > MAX_SECONDS or full[1] > MAX_MEGABYTES:
                missed.append(f"{name} is over {MAX_SECONDS} s or {MAX_MEGABYTES} MB")
            if any(big > MAX_GROWTH * little for little, big in zip(small, full, strict=True)):
                missed.append(f"{name} grows faster than the history")
    for miss in missed:
        print(miss, file=sys.stderr)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
