#!/usr/bin/env python3
"""Record the logs in runs/ with the ansible-playbook on PATH, and the truth from marker files.

    record.py                       every log that exists, again
    record.py loops -f json -f vv   one case, in these formats

Every host is a temporary folder (see host.sh), so nothing connects anywhere.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
HOSTS = [f"web{n}" for n in range(1, 6)]
SERVICES = ["app", "proxy"]
WORST_FIRST = ["handler-failed", "aborted-before-handlers", "never-notified", "ok", "unchanged"]
FORMATS: dict[str, dict[str, str]] = {
    "plain": {},
    "v": {"VERBOSITY": "1"},
    "vv": {"VERBOSITY": "2"},
    "vvv": {"VERBOSITY": "3"},
    "yaml": {"CALLBACK_RESULT_FORMAT": "yaml", "VERBOSITY": "1"},
    "quiet": {"DISPLAY_OK_HOSTS": "0", "DISPLAY_SKIPPED_HOSTS": "0"},
    "json": {"STDOUT_CALLBACK": "ansible.posix.json"},
    "jsonl": {"STDOUT_CALLBACK": "ansible.posix.jsonl"},
    "debug": {"STDOUT_CALLBACK": "ansible.posix.debug"},
    "profile": {"CALLBACKS_ENABLED": "ansible.posix.profile_tasks", "FORCE_COLOR": "1"},
    "args": {"DISPLAY_ARGS_TO_STDOUT": "1", "SHOW_PER_HOST_START": "1"},
    "logpath": {"LOG_PATH": "ansible.log"},
}


def outcome(host: Path, service: str) -> str:
    conf, loaded = ((host / f"{service}.{end}").read_text() for end in ("conf", "loaded"))
    if (host / f"{service}.restarting").exists():
        return "handler-failed"
    if conf == "1\n":
        return "unchanged"
    if conf == loaded:
        return "ok"
    return "never-notified" if (host / "finished").exists() else "aborted-before-handlers"


def record(case: Path, form: str, work: Path) -> None:
    shutil.copytree(case, work, dirs_exist_ok=True)
    shutil.copy(HERE / "host.sh", work)
    for host in HOSTS:
        (work / "state" / host).mkdir(parents=True)
        for name in (f"{service}.{end}" for service in SERVICES for end in ("conf", "loaded")):
            (work / "state" / host / name).write_text("1\n")
    shutil.copy(HERE / "inventory.ini", work)
    (work / "ansible.cfg").touch()
    program = Path(shutil.which("ansible-playbook") or "ansible-playbook")
    env = {"PATH": os.defpath, "HOME": str(work), "LC_ALL": "C.UTF-8", "LOGNAME": "deploy"}
    env |= {f"ANSIBLE_{name}": value for name, value in FORMATS[form].items()}
    args = (case / "args").read_text().split() if (case / "args").exists() else []
    with (work / "stdout").open("wb") as out:
        run = subprocess.Popen(
            [program, "-i", "inventory.ini", "playbook.yml", *args],
            cwd=work,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=out,
            start_new_session=True,
        )
        while run.poll() is None:
            time.sleep(0.2)
            if (work / "hanging").exists():
                os.killpg(run.pid, signal.SIGKILL)
                run.wait()
    log = (work / ("ansible.log" if form == "logpath" else "stdout")).read_text()
    log = log.replace(str(work), "/srv/play").replace(str(program.parents[1]), "/srv/venv")
    (case / f"run-{form}.log").write_text(log)
    truth = {
        host: min((outcome(work / "state" / host, s) for s in SERVICES), key=WORST_FIRST.index)
        for host in HOSTS
    }
    (case / "truth.json").write_text(json.dumps({"hosts": truth}) + "\n")
    print(case.name, form, *truth.values(), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*")
    parser.add_argument("-f", "--format", action="append", choices=FORMATS)
    parser.add_argument("--runs", type=Path, default=HERE / "runs", help="the cases' folder")
    args = parser.parse_args()
    for case in [args.runs / name for name in args.cases] or sorted(args.runs.iterdir()):
        kept = [log.stem.removeprefix("run-") for log in sorted(case.glob("run-*.log"))]
        for form in args.format or kept or ["plain"]:
            with tempfile.TemporaryDirectory() as work:
                record(case, form, Path(work).resolve())


if __name__ == "__main__":
    main()
