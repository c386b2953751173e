"""Training the model of caused sales, which `butfor/caused/` serves. Start at `fit.py`."""
