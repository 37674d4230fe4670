"""`python -m pdo_fit`."""

from pdo_fit.cli import main

if __name__ == "__main__":
    main()
