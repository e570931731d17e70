"""The hosts that the benchmarks scan, each as a script in the words of tests/lab/prelude.sh."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

from image import LabError
from lab import Host

TWO_PROBES = ("--probe", "nginx", "--probe", "sshd", "--no-history")
PLAIN = "site one; start nginx"

EVERY_SERVICE = """
site one
write /etc/fail2ban/jail.local $'[sshd]\\nbackend = systemd\\nbanaction = dummy'
for unit in nginx apache2 named chrony fail2ban firewalld haproxy mariadb postfix postgresql \\
  prometheus redis-server rsyslog "$(basename /usr/lib/systemd/system/php*-fpm.service)"; do
  systemctl start "$unit"
done
soon firewall-cmd -q --state; soon fail2ban-client status sshd
soon curl -sf http://127.0.0.1:9090/-/ready; pause
"""

SITES = """
mkdir -p /etc/nginx/sites-available
write /etc/nginx/conf.d/names.conf 'server_names_hash_max_size 16384;'
for n in $(seq 2000); do
  printf '%s\\n' "server {" "  listen 8080;" "  server_name site$n.test www.site$n.test;" \\
    "  root /var/www/site$n;" "  add_header X-Frame-Options DENY;" \\
    '  location / { try_files $uri $uri/ =404; }' \\
    "  location /api/ { proxy_pass http://127.0.0.1:9000; proxy_set_header Host site$n.test; }" \\
    "}" > "/etc/nginx/sites-available/site$n"
done
ln -s /etc/nginx/sites-available/site* /etc/nginx/sites-enabled/
start nginx
"""

TLS_SITES = """
cert one /etc/ssl/one; mkdir /etc/nginx/ssl
write /etc/nginx/conf.d/names.conf 'server_names_hash_max_size 16384;'
crt=$(cat /etc/ssl/one.crt) key=$(cat /etc/ssl/one.key)
for n in $(seq 2000); do
  echo "$crt" > "/etc/nginx/ssl/$n.crt"; echo "$key" > "/etc/nginx/ssl/$n.key"
  echo "server { listen 8443 ssl; server_name site$n.test;
    ssl_certificate ssl/$n.crt; ssl_certificate_key ssl/$n.key; }" > "/etc/nginx/conf.d/site$n.conf"
done
start nginx
"""

# An edit follows, since a scan opens no log while nothing has changed.
BIG_LOGS = """
mkdir -p /var/log/journal
write /etc/systemd/journald.conf.d/big.conf \\
  $'[Journal]\\nStorage=persistent\\nSystemMaxUse=4G\\nRateLimitBurst=0\\nCompress=no'
systemctl restart systemd-journald; journalctl --flush
site one; start nginx
yes "$(date '+%Y/%m/%d %H:%M:%S') [error] 7#7: *1 open() \\"/var/www/x\\" failed" |
  head -c 1G >> /var/log/nginx/error.log
echo >> /var/log/nginx/error.log
"""
FILL_JOURNAL = """
head -c 96M /dev/urandom | base64 -w 1000 | systemd-cat -t filler; journalctl --sync
du -sm /var/log/journal | cut -f1
"""


@dataclass(frozen=True)
class Case:
    about: str
    script: str
    status: str = "in-sync"
    options: tuple[str, ...] = ()
    journal_mib: int = 0
    last: str = ":"

    def set_up(self, scanner: Path, host: Host) -> None:
        host.play(self.script)
        while self.journal_mib and int(host.play(FILL_JOURNAL)) < self.journal_mib:
            pass
        host.play(self.last)
        if "--baseline" in self.options:
            saved = host.lab.run(scanner, "baseline", "save", "-i", host.lab.inventory)
            if saved.returncode:
                raise LabError(f"the baseline was not saved: {saved.stdout}{saved.stderr[-500:]}")

    def scan(self, scanner: Path, host: Host) -> list[str]:
        inventory = ["-i", str(host.lab.inventory), "--limit", host.name]
        return [str(scanner), "scan", *inventory, "--format", "json", *self.options]

    def verify(self, done: subprocess.CompletedProcess[str]) -> None:
        """A figure counts only for a run that did the job."""
        if done.returncode not in (0, 2):
            raise LabError(f"confgap exited {done.returncode}: {done.stderr[-500:]}")
        said = json.loads(done.stdout)["hosts"][0]["status"]
        if said != self.status:
            raise LabError(f"confgap says {said} of a host that is {self.status}")


CASES = {
    "plain": Case("nginx and sshd in sync, with those two probes", PLAIN, options=TWO_PROBES),
    "stale": Case("the same after an edit", f"{PLAIN}; site two", "stale", TWO_PROBES),
    "default": Case("nginx and sshd in sync, with every probe and history", PLAIN),
    "baseline": Case("the same with --baseline", PLAIN, options=("--baseline",)),
    "services": Case("every probed service", EVERY_SERVICE),
    "sites": Case("2,000 nginx sites", SITES),
    "sites-stale": Case("the same after an edit", f"{SITES}site two 8081", "stale"),
    "tls-sites": Case("2,000 nginx sites, each with a certificate and a key", TLS_SITES),
    "logs": Case(
        "a 1 GiB journal and a 1 GiB error log, after an edit",
        BIG_LOGS,
        "stale",
        journal_mib=1024,
        last="site two",
    ),
}
