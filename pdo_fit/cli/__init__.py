"""The `pdo-fit` command: flags in, files out."""

import sys
import warnings

from pdo_fit.errors import FitWarning, InputError


def main(arguments: list[str] | None = None) -> None:
    """Exit with 0 when done, 2 on bad input, and 3 when results were written but are not to be trusted."""
    from pdo_fit.cli.commands import app

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FitWarning)  # commands print the findings themselves
            app(arguments, prog_name="pdo-fit")
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
