"""The `butfor` command."""

import gc

gc.set_threshold(20_000)  # imports make few cycles, and looking for them every 700 objects slows each start
