"""`pdo-fit check`: how the data were understood. It imports no sampler and compiles nothing, so that it is quick."""

import sys
from collections.abc import Iterable, Sequence

from pdo_fit.cli import flags


def check(
    files: flags.Files,
    model: flags.Model,
    covariates: flags.Covariates = None,
) -> None:
    """Show how choices are read: the columns, people, sessions in order, missed responses and what is left out."""
    from pdo_fit.cli.model_file import tell
    from pdo_fit.data.needs import doubts_for_other_models, order_sessions, suit
    from pdo_fit.data.summary import by_participant, columns_read, left_out_lines

    with model.request() as asked:
        data = asked.read_as_filed(files, covariates)
    ordered = order_sessions(data, asked.needs)
    people = by_participant(ordered)
    print(f"Participants: {len(people):,}. Trials: {len(ordered):,}.")
    _show(["your column", "read as"], columns_read(ordered))
    _show(list(people.columns), people.itertuples(index=False))
    print("", *(left_out_lines(ordered) or ["Nothing was left out."]), sep="\n", flush=True)
    for doubt in doubts_for_other_models(ordered, asked.needs):
        print(f"Warning, {doubt}", file=sys.stderr)
    tell(ordered._findings)
    # What the model would refuse comes last, below the tables that explain it.
    tell(finding for finding in suit(data, asked.needs)._findings if finding not in ordered._findings)


def _show(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from pdo_fit.data.summary import printable

    lines = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    print()
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())
