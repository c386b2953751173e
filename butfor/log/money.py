"""The precision with which amounts of money are compared and worked out."""

ROUNDING = 0.005  # two amounts that differ by less than this are taken as equal
DIGITS = 6  # decimal places that a computed amount is rounded to, so that 6 × 2.55 is 15.3
