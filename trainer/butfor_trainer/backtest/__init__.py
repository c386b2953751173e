"""Whether butfor would have beaten the free rules, on a shop's own past."""
