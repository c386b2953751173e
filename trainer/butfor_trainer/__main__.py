"""`butfor train --json` for torchrun, which takes a module: `torchrun --nproc-per-node 2 -m butfor_trainer`."""

import sys

from butfor_cli.main import main
from butfor_trainer.distributed import process_group

if __name__ == "__main__":
    sys.argv[1:1] = "train", "--json"
    with process_group():
        main()
