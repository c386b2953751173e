"""What every import command is told."""

from pathlib import Path
from typing import NamedTuple

from butfor.files.options import ReadOptions


class Job(NamedTuple):
    """Which files to read and how, whether to store them, and how to report."""

    paths: list[Path]
    options: ReadOptions
    dry_run: bool
    as_json: bool
