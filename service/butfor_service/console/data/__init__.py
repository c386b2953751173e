"""The console's page on the data: imports, events over time, and faults in how the shop sends them."""
