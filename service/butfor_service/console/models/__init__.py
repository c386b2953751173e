"""The console's page on the model versions and how good they are."""
