"""The `butfor` command."""
