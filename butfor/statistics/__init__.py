"""Pure statistics: arrays and sums in, figures out."""
