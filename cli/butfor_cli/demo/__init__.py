"""`butfor demo`, and the simulated market that it runs on."""
