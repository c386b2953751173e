"""Training over several processes: `torchrun --nproc-per-node 2 -m butfor_trainer`."""

import argparse
import json
import os
import sys
from contextlib import closing
from pathlib import Path

import torch.distributed as dist

from butfor.errors import ButforError
from butfor.files import columns
from butfor.files.reader import Reader
from butfor.settings import load_settings
from butfor.storage.database import FAILURES, Database, describe
from butfor_trainer import pipeline
from butfor_trainer.methods.by_name import SERVABLE
from butfor_trainer.methods.task import Options


def main() -> None:
    parser = argparse.ArgumentParser(
        "butfor_trainer", description="As `butfor train --json`, with the log sharded by user."
    )
    parser.add_argument("--method", choices=SERVABLE, default="auto")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--validation", type=Path)
    parser.add_argument("--no-promote", action="store_true")
    parser.add_argument("--json", action="store_true", help="always on")
    flags = parser.parse_args()
    if "WORLD_SIZE" in os.environ:
        dist.init_process_group("gloo")
    try:
        settings = load_settings()
        validation = flags.validation and Reader(flags.validation, columns.IMPRESSIONS).whole()
        promotion: pipeline.Promotion = "never" if flags.no_promote else "by a person"
        run = pipeline.Run(flags.method, Options(flags.seed), validation, promotion)
        with closing(Database.open(settings)) as database:
            if trained := pipeline.train(database, settings, run):
                print(json.dumps(trained.summary(), indent=2))
    except (ButforError, *FAILURES) as error:
        sys.exit(f"error: {describe(error)}")
    finally:
        if dist.is_initialized():
            dist.destroy_process_group()


if __name__ == "__main__":
    main()
