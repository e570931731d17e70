"""A slow link between a lab's controller and all of its hosts. It needs no netem in the kernel."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from image import LabError, sh
from lab import Lab, wait_until

# The programs that it needs, and their Debian packages.
PACKAGES = {"vde_switch": "vde-switch", "wirefilter": "vde-wirefilter"}

# The controller's address moves from the hosts' bridge to a bridge of its own. Two taps join them.
REWIRE = """
tuntap add near mode tap
tuntap add far mode tap
link add br1 type bridge
addr flush dev br0
addr add 10.77.0.1/16 dev br1
link set near master br1 up
link set far master br0 up
link set br1 up
"""

# Opening a TCP connection takes one round trip. The first try also pays for ARP.
TIME_CONNECT = """
import socket, statistics, sys, time
def connect():
    began = time.monotonic()
    socket.create_connection((sys.argv[1], 22), 30).close()
    return time.monotonic() - began
print(1000 * statistics.median(connect() for _ in range(5)))
"""


def round_trip_ms(lab: Lab) -> float:
    return float(sh(*lab.command(sys.executable, "-c", TIME_CONNECT, lab.hosts()[0].address)))


@contextmanager
def delayed(lab: Lab, round_trip: float) -> Iterator[None]:
    """Makes a round trip take so many milliseconds. The hosts are out of reach afterwards."""
    sh("ip", "-n", lab.controller, "-batch", "-", stdin=REWIRE.lstrip())
    switch = lab.state / "switch"
    with ExitStack() as stack:

        def start(*argv: str) -> subprocess.Popen[bytes]:
            # Both programs stop when their standard input ends.
            process = subprocess.Popen(
                lab.command(*argv), stdin=subprocess.PIPE, stdout=subprocess.DEVNULL
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        hub = start("vde_switch", "--hub", "--tap", "near", "--sock", str(switch))
        wait_until(lambda: (switch / "ctl").exists() or hub.poll() is not None, "vde_switch")
        if hub.poll() is not None:
            raise LabError("vde_switch did not start")
        start("wirefilter", "-v", f"{switch}:tap://far", "-d", str(round_trip / 2))
        yield
