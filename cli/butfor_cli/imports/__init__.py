"""The commands `import`, `imports` and `export`. The work itself is done in `butfor.imports`."""
