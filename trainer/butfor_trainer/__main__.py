"""The entry point for torchrun, which runs a module and not a command.

`torchrun --nproc-per-node 2 -m butfor_trainer` is `butfor train --json` on two ranks.
"""

import sys

from butfor_cli.main import main
from butfor_trainer.distributed import process_group

if __name__ == "__main__":
    sys.argv[1:1] = ["train", "--json"]
    with process_group():
        main()
