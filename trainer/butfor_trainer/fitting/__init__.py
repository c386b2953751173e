"""The one training loop, and the maths under it."""
