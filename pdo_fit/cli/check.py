"""`pdo-fit check`: how the data were understood. It imports no sampler and compiles nothing, so that it is quick."""

import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from pdo_fit.cli import flags
from pdo_fit.errors import listed

if TYPE_CHECKING:
    from pdo_fit.data.choices import Choices


def check(
    files: flags.Files,
    covariates: flags.Covariates = None,
    task: flags.TaskName = None,
    agent: flags.AgentName = None,
    model: flags.ModelFile = None,
    settings: flags.Settings = None,
    free: flags.Freed = None,
) -> None:
    """Show how choices are read: the columns, people, sessions in order, missed responses and what is left out."""
    from pdo_fit.cli.request import request, tell
    from pdo_fit.data.needs import REASONS, order_sessions, suit

    with request(task, agent, model, settings, free) as asked:
        data = asked.read_as_filed(files, covariates)
    ordered = order_sessions(data, asked.needs)
    _describe(ordered)
    told = {finding.message for finding in ordered._findings}
    for doubt in ordered._doubts:
        if not asked.needs.mind(doubt) and doubt.message not in told:
            print(f"Warning, for a model that {REASONS[doubt.topic]}: {doubt.message}", file=sys.stderr)
    tell(ordered._findings)
    # What the model would refuse comes last, below the tables that explain it.
    tell(finding for finding in suit(data, asked.needs)._findings if finding not in ordered._findings)


def _describe(data: "Choices") -> None:
    from pdo_fit.data.summary import by_participant

    print(f"Participants: {len(data.participants):,}. Trials: {len(data):,}.")
    _show(["your column", "read as"], [(header or "(the file's name)", name) for header, name in data._columns])
    people = by_participant(data)
    _show(list(people.columns), people.itertuples(index=False))
    print()
    for reason, rows in data.left_out.groupby("reason", sort=False):
        count = f" ({rows['trials'].sum():,}, of {listed(rows['participant'], 4)})" if rows["trials"].any() else ""
        print(_printable(f"Left out: {reason}{count}."))
    if not len(data.left_out):
        print("Nothing was left out.")
    sys.stdout.flush()


def _show(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [[_printable(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    print()
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def _printable(text: str) -> str:
    """A user's text, with nothing that a terminal would act on."""
    return text if text.isprintable() else repr(text)[1:-1]
