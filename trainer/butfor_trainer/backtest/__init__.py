"""The backtest: whether butfor would have beaten simple heuristics, the manual's "free rules", on a shop's own past."""
