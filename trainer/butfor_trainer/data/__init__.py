"""The log as the arrays that training learns from, and the choice of rows that it must not see."""
