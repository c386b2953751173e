"""What training learns from, and which rows it must not see."""
