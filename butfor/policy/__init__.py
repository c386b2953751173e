"""How a list is made, for serving and for evaluation alike. It knows nothing of HTTP or SQL."""
