"""Running butfor's own commands beside the demo, with none of the caller's settings."""

import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def running(settings: Mapping[str, str], *arguments: str) -> Iterator[subprocess.Popen[bytes]]:
    """Run `butfor ARGUMENTS` as a subprocess with only these settings, and stop it when the `with` block ends.

    It runs in the folder `settings["home"]`, and its output is appended to `service.log` there.
    """
    environment = {name: value for name, value in os.environ.items() if not name.upper().startswith("BUTFOR_")}
    environment |= {f"BUTFOR_{name.upper()}": value for name, value in settings.items()}
    command = [sys.executable, "-m", "butfor_cli", *arguments]
    home = settings["home"]
    with (
        Path(home, "service.log").open("a") as log,
        subprocess.Popen(command, env=environment, cwd=home, stdout=log, stderr=log) as process,
    ):
        try:
            yield process
        finally:
            process.terminate()
