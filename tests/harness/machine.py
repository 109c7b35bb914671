"""The guest as an operator sees it: systemd, the package, Docker and Podman."""

import functools
import os
import subprocess
from pathlib import Path

from tests.harness.agent import parse_lines, select, to_toml
from tests.harness.cgroups import BUILD, IN_GUEST, ROOT, V2, WORKLOAD, Group, until

CONFIG = Path("/etc/cgwarden/cgwarden.toml")
# A spinner at the lowest weight can starve behind a daemon-reload, and that lull must not lift its throttle.
SCARCE_CPU = {"mode": "enforce", "node": {"cores": 0.5}, "admission": {"cpu_threshold": 0.001}}
OPPORTUNISTIC = "--label cgwarden.class=opportunistic"


def sh(command, check=True):
    assert IN_GUEST, "this changes the machine's services: run it in the guest"
    done = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert not check or done.returncode == 0, f"{command}: {done.stdout}{done.stderr}"
    return done.stdout.strip()


def install_package():
    sh(f"dpkg -i {BUILD}/cgwarden_*.deb")


def import_image(runtime, name="localhost/workload:1", change=""):
    sh(f"tar -C {WORKLOAD.parent} -c workload | {runtime} import {change} - {name}")


@functools.cache
def prepare_runtimes():
    # With live-restore, containers outlive a restart of the daemon.
    Path("/etc/docker").mkdir(exist_ok=True)
    Path("/etc/docker/daemon.json").write_text('{"live-restore": true, "iptables": false, "bridge": "none"}')
    sh("systemctl start --no-block docker")
    for runtime in ("podman", "docker"):
        import_image(runtime)


def prepare_machine():
    prepare_runtimes()
    # Each look at the records reads the whole journal.
    sh("journalctl --rotate --vacuum-size=1")
    if CONFIG.exists():
        sh("systemctl restart cgwarden")
    else:
        install_package()


def run_container(runtime, name, options="", workload="sleep"):
    container_id = sh(
        f"{runtime} run -d --network none --name {name} {options} localhost/workload:1 /workload {workload}"
    )
    top = str(ROOT if V2 else ROOT / "memory")
    found = (directory for directory, _, _ in os.walk(top) if container_id in directory and "conmon" not in directory)
    return Group(os.path.relpath(next(found, f"{top}/gone"), top))


def journal():
    """Every line has to be JSON, as for `journalctl -u cgwarden -o cat | jq`."""
    return parse_lines(sh("journalctl -u cgwarden -o cat"))


def own_records():
    return parse_lines(sh("journalctl -t cgwarden -o cat"))


def wait_for(record_type, **fields):
    return until(
        lambda: select(own_records(), record_type, **fields), lambda: f"{record_type} {fields}: {own_records()[-6:]}"
    )[-1]


def seen(name):
    """What the running agent says of the container now."""
    return next(iter(select(parse_lines(sh("cgwarden status --json")), "container", name=name)), None)


def configure(**config):
    CONFIG.write_text(to_toml(config))
    sh("systemctl reload cgwarden")


def unit_property(name):
    return sh(f"systemctl show cgwarden --value -p {name}")
