"""`python -m butfor_cli` is the `butfor` command."""

from butfor_cli.main import main

if __name__ == "__main__":
    main()
