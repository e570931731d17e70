"""Follow a command and a lab host with the kernel's scheduler events. Needs Debian's linux-perf."""

import re
import subprocess
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from image import LabError
from lab import Host, processes

EVENTS = "sched:sched_stat_runtime,sched:sched_process_fork,sched:sched_process_exec"
RAN = re.compile(r"sched_stat_runtime: comm=(.*) pid=(\d+) runtime=(\d+)")
FORKED = re.compile(r"sched_process_fork: comm=.* pid=(\d+) child_comm=.* child_pid=(\d+)")
EXECUTED = re.compile(r"sched_process_exec: filename=(.*) pid=(\d+) old_pid")
# Leaves time for the logout, which the host pays for after the command has ended.
WRAPPER = 'echo $$ > "$0"; "$@"; status=$?; sleep 0.3; exit $status'


@dataclass
class Trace:
    """Microseconds of CPU and programs started, by place and command."""

    cpu: Counter[tuple[str, str]] = field(default_factory=Counter)
    started: Counter[tuple[str, str]] = field(default_factory=Counter)
    forks: Counter[str] = field(default_factory=Counter)


def follow(host: Host, argv: list[str], trace: Trace) -> subprocess.CompletedProcess[str]:
    """Run argv on the controller and add what it cost to the trace.

    The places are `controller`, `login` (the host's daemons, sshd, sudo) and `shell`, which is
    all that runs below sudo.
    """
    lab = host.lab
    data, pid_file = lab.state / "perf.data", lab.state / "perf.pid"
    places = dict.fromkeys(processes(host.cgroups), "login")
    record = ["perf", "record", "-q", "-a", "-B", "-N", "--synth=no", "-m", "16M", "-e", EVENTS]
    done = subprocess.run(
        [*record, "-o", str(data), "--", "sh", "-c", WRAPPER, str(pid_file), *lab.command(*argv)],
        cwd=lab.state,
        env=lab.private_environment(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    if not pid_file.exists():
        raise LabError(f"perf did not run: {done.stderr[-500:]}")
    wrapper = int(pid_file.read_text())
    show = ["perf", "script", "-i", str(data), "-F", "event,trace"]
    lines = subprocess.run(show, capture_output=True, text=True, errors="replace", check=True)
    # A process counts as the last program that it ran, so that a fork goes with its purpose.
    names: dict[int, str] = {}
    spent: Counter[int] = Counter()
    for line in lines.stdout.splitlines():
        if (ran := RAN.search(line)) and int(ran[2]) in places:
            spent[int(ran[2])] += int(ran[3])
            names.setdefault(int(ran[2]), ran[1])
        elif fork := FORKED.search(line):
            parent, child = int(fork[1]), int(fork[2])
            if parent == wrapper and "controller" not in places.values():
                places[child] = "controller"
            elif parent in places:
                places[child] = "shell" if names.get(parent) == "sudo" else places[parent]
                trace.forks[places[child]] += 1
        elif (run := EXECUTED.search(line)) and int(run[2]) in places:
            names[int(run[2])] = Path(run[1]).name
            trace.started[places[int(run[2])], Path(run[1]).name] += 1
    for pid, nanoseconds in spent.items():
        trace.cpu[places[pid], names[pid]] += nanoseconds // 1000
    data.unlink()
    pid_file.unlink()
    return done


def show(trace: Trace, runs: int) -> None:
    """Print the mean of the runs."""
    for place in ["controller", "login", "shell"]:
        own = [(key, micros) for key, micros in trace.cpu.most_common() if key[0] == place]
        total = sum(micros for _, micros in own) / runs / 1000
        print(f"{place:28} {trace.forks[place] / runs:6.1f} forks {total:8.1f} ms")
        for key, micros in own:
            if place != "controller" and micros / runs >= 100:
                starts = trace.started[key] / runs
                print(f"  {key[1]:26} {starts:6.1f} runs  {micros / runs / 1000:8.1f} ms")
