"""Launcher for a checkout: `python cli.py` is `miptrack`."""

from tracker.cli import main

if __name__ == "__main__":
    main()
