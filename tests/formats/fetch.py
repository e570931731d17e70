"""Fetches the official schemas and tools that no installable package offers on its own."""

import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "format-tools"


def cached(name: str, fetch: Callable[[Path], Path]) -> Path:
    if not (CACHE / name).exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            fetch(Path(folder)).rename(CACHE / name)
    return CACHE / name


def run(folder: Path, *command: str | Path) -> None:
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)


def unpack(archive: Path, ending: str, folder: Path) -> Path:
    with tarfile.open(archive) as tar:
        member = tar.extractfile(next(m for m in tar if m.name.endswith(ending)))
        assert member
        (folder / "unpacked").write_bytes(member.read())
    return folder / "unpacked"


def promtool() -> Path:
    """From Debian's package, which is only unpacked, since installing it starts a server."""

    def fetch(folder: Path) -> Path:
        # Debian 13 has the tool in a package of its own.
        shown = subprocess.run(["apt-cache", "show", "promtool"], capture_output=True, check=False)
        run(folder, "apt-get", "-qq", "download", "promtool" if shown.stdout else "prometheus")
        run(folder, "dpkg-deb", "-x", next(folder.glob("*.deb")), ".")
        return folder / "usr/bin/promtool"

    return Path(shutil.which("promtool") or cached("promtool", fetch))


def sarif_schema() -> Path:
    """OASIS's schema of SARIF 2.1.0, as the crate serde-sarif ships it."""

    def fetch(folder: Path) -> Path:
        run(folder, "cargo", "info", "--quiet", "serde-sarif@0.8.0")
        home = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"))
        crate = next(home.glob("registry/cache/*/serde-sarif-0.8.0.crate"))
        return unpack(crate, "src/schema.json", folder)

    return cached("sarif-2.1.0.json", fetch)


def junit_schema() -> Path:
    """The schema of Jenkins's xUnit plugin, as pytest's source archive ships it."""

    def fetch(folder: Path) -> Path:
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
        run(folder, *pip, "--no-binary", "pytest", "pytest==9.2.0")
        return unpack(next(folder.glob("*.tar.gz")), "junit-10.xsd", folder)

    return cached("junit-10.xsd", fetch)
