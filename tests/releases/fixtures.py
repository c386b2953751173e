"""What releases 0.1.0 and 0.8.0 stored. These files are never recorded again, or changed."""

import subprocess
import tarfile
from pathlib import Path

from tests.support.servers import program

FOLDER = Path(__file__).parent
RELEASES = "0.1.0", "0.8.0"
ENGINES = "sqlite", "postgres"


def restore(butfor, release, postgres=None):
    """Unpack a release's installation, unmigrated: the one on Postgres if a server is given."""
    with tarfile.open(FOLDER / f"{release}-{'postgres' if postgres else 'sqlite'}.tar.gz") as files:
        files.extractall(butfor.folder, filter="data")
    if postgres:
        url = butfor.settings["database_url"] = postgres.new_database()
        psql = program("psql", "apt-get install postgresql")
        options = "--quiet", "--set", "ON_ERROR_STOP=1", "--file", butfor.folder / "dump.sql"
        subprocess.run([psql, *options, url], check=True, capture_output=True)
