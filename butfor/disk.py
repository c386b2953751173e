"""Making what was written outlast a power cut."""

import os
from pathlib import Path


def flush(*paths: Path) -> None:
    """Files, and the folders that name them."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
