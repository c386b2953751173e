"""The command `butfor`, with some of take's inputs left out of its regressions.

python -m benchmarks.caused_revenue.ablation nothing|cause|organic ARGUMENTS
"""

import sys

from butfor.caused.features import CAUSE_INPUTS, ORGANIC_INPUTS
from butfor_cli.main import main
from butfor_trainer.caused import regressions

INPUTS = {"nothing": (), "cause": CAUSE_INPUTS, "organic": ORGANIC_INPUTS}

if __name__ == "__main__":
    regressions.LEFT_OUT = frozenset(INPUTS[sys.argv.pop(1)])
    main()
