"""The one training loop that all factorisations share, and the maths under it."""
