"""`python -m sparsefeed`."""

from sparsefeed.cli import main

if __name__ == "__main__":
    main()
