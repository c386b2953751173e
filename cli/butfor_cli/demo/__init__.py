"""`butfor demo`, and the simulated shop that it runs on."""
