"""Flushing files to disk, so that what was written outlasts a power cut."""

import os
from pathlib import Path


def flush(*paths: Path) -> None:
    """Wait until these files or folders are safely stored on disk, by calling `fsync` on each.

    A new file's name is stored in its folder, so pass the folder as well as the file.
    """
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
