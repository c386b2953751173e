"""A butfor of one run's own, which is used only through its commands and its service."""

import json
import os
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager

from prometheus_client.parser import text_string_to_metric_families

from butfor_cli.demo.client import LOOPBACK, LocalClient
from butfor_cli.demo.installation import running
from tests.support.servers import free_port

WINDOW_SECONDS = 5  # visits take no time here, so nor need the attribution window


class Installation:
    def __init__(self, home, settings):
        self.home = home
        self._settings = {"home": str(home), "attribution_window": f"{WINDOW_SECONDS}s", **settings}

    def call(self, *arguments, program=("butfor_cli",)):
        """Run a command with `--json` and none of the caller's settings, and return what it prints."""
        environment = {name: value for name, value in os.environ.items() if not name.upper().startswith("BUTFOR_")}
        environment |= {f"BUTFOR_{name.upper()}": value for name, value in self._settings.items()}
        environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
        command = [sys.executable, "-m", *program, *map(str, arguments), "--json"]
        done = subprocess.run(command, env=environment, cwd=self.home, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"butfor {arguments[0]} failed:\n{done.stderr}")
        return json.loads(done.stdout)

    def import_rows(self, kind, rows):
        file = self.home / f"{kind}.csv"
        rows.write_csv(file)
        self.call("import", kind, file)
        file.unlink()

    @contextmanager
    def serving(self, version):
        """Run the service, and yield a client once it serves this version. At the end all is in the database."""
        port = free_port()
        try:
            with running(self._settings, "serve", "--port", str(port)):
                client = LocalClient(port)
                client.wait_until_serving(version, timeout=180)
                yield client
                while read_metric(client, "butfor_spool_backlog"):
                    time.sleep(1)
        except Exception as error:
            error.add_note("The service's log ends:\n" + (self.home / "service.log").read_text()[-4000:])
            raise


def read_metric(client, name):
    """Return the sum of all series of one of the service's metrics."""
    with urllib.request.urlopen(f"http://{LOOPBACK}:{client.port}/metrics") as response:
        families = text_string_to_metric_families(response.read().decode())
    return sum(sample.value for family in families for sample in family.samples if sample.name == name)
