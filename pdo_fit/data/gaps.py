"""Gaps that are too many to be real: a mistake of layout looks like missed responses, or like outcomes never shown."""

from collections.abc import Mapping

import numpy as np

from pdo_fit.data.choices import NONE
from pdo_fit.data.tables.rows import Problems, Rows, quoted, toml
from pdo_fit.data.tables.text_column import TextColumn, code, groups, is_empty
from pdo_fit.data.validation import Checked
from pdo_fit.errors import listed
from pdo_fit.pomdp.task import Task

_FEW = 5  # a session or a file with fewer trials may lose half of them by chance
_MANY = 100  # choices, among which every option would be tried
_MANY_BLANK = 0.1  # the share of empty payoffs from which they are no mere slips
_OUTCOMES = ("outcome", "reward", "feedback", "result", "payoff", "correct")


def check_missed(rows: Rows, who: Mapping[str, TextColumn], missed: np.ndarray, problems: Problems) -> None:
    """Warn of everyone who missed a response in half or more of their trials, or of those of a session or a file."""
    if not missed.any():
        return
    people = who["participant"]
    found: dict[str, str] = {}
    sitting = [people.codes, rows.file, *([who["session"].codes] if "session" in who else [])]
    for keys, fewest in (([people.codes], 1), (sitting, _FEW)):
        part, first = groups(keys, len(rows))
        counts, sizes = np.bincount(part, missed).astype(int), np.bincount(part)
        for each in np.flatnonzero((2 * counts >= sizes) & (sizes >= fewest)):
            row = first[each]
            where = f" from {rows.where(row)} on" if keys is sitting else ""
            found.setdefault(people[row], f"{quoted(people[row])} ({counts[each]:,} of {sizes[each]:,}{where})")
    if found:
        problems.warn(
            "mostly_missed",
            f"A response is missing in half or more of the trials of {listed(found.values())}. If they did respond, "
            "check which column holds the actions, give a blank its meaning under [labels], or leave out rows that "
            "are not trials with [keep].",
        )


def check_unchosen(actions: np.ndarray, task: Task, problems: Problems) -> None:
    """Where the options are only numbered, one that nobody ever takes is a sign that the experiment had fewer."""
    counts = np.bincount(actions[actions >= 0], minlength=len(task.actions))
    if all(map(str.isdigit, task.actions)) and task.compiled.origin and not counts[-1] and counts.sum() >= _MANY:
        problems.warn(
            "never_chosen",
            f"None of {counts.sum():,} choices is {task.actions[-1]}, the last of the task's {len(counts)} options. If "
            "the experiment had fewer, set their number, as in --set arms=2.",
        )


def settle_outcomes(rows: Rows, people: TextColumn, checked: Checked, task: Task, problems: Problems) -> None:
    """Where a file or a participant has no trial's last outcome, fill them in if all are certain, or record a doubt."""
    last = (checked.actions != NONE).sum(axis=1)
    whole = ~checked.missed & (last > 0)
    blank = whole & (checked.observations[np.arange(len(last)), last] == NONE)
    if not blank.any():
        return
    uncertain = whole & (checked.certain == NONE)

    def nowhere(chosen: np.ndarray, unit: np.ndarray) -> np.ndarray:
        return (np.bincount(unit, chosen) == 0)[unit]

    fill = blank & nowhere(whole & ~blank, rows.file) & nowhere(uncertain, rows.file)
    checked.observations[fill, last[fill]] = checked.certain[fill]
    lost = uncertain & nowhere(uncertain & ~blank, rows.file)
    lost_alone = uncertain & ~lost & nowhere(uncertain & ~blank, people.codes)
    if not (lost | lost_alone).any():
        return
    column = "observation" if task.horizon == 1 else f"observation_{last[lost | lost_alone].max()}"
    header = _likely_column(rows.take(lost | lost_alone), task)
    _doubt_outcomes(rows, people, lost, lost_alone, column, header, problems)


def check_payoffs(rows: Rows, people: TextColumn, made: np.ndarray, payoffs: np.ndarray, problems: Problems) -> None:
    """Record a doubt where a file or a participant lacks payoffs. Both arrays are `[trial, step]`."""
    played, paid = made.any(axis=1), (made & ~np.isnan(payoffs)).any(axis=1)
    lost = played & (np.bincount(rows.file, paid) == 0)[rows.file]
    lost_alone = played & ~lost & (np.bincount(people.codes, paid) == 0)[people.codes]
    if (lost | lost_alone).any():
        named = [header for name, (header, _) in rows.columns.items() if any(word in name for word in _OUTCOMES)]
        column = "payoff" if made.shape[1] == 1 else f"payoff_{made.shape[1]}"
        _doubt_outcomes(rows, people, lost, lost_alone, column, [*named, "your column"][0], problems)
        return
    blank = played & np.isnan(payoffs[np.arange(len(made)), made.sum(axis=1) - 1])
    if blank.any():
        message = (
            f"{rows.where(int(blank.argmax()))}: the payoff is empty ({blank.sum():,} such trials), so nothing is "
            "learned from that move. If an empty cell means that nothing was paid, write 0."
        )
        if blank.sum() >= _MANY_BLANK * played.sum():
            problems.doubt("outcomes", message, refuses=False)
        else:
            problems.note("blank_payoffs", message)


def _doubt_outcomes(
    rows: Rows, people: TextColumn, lost: np.ndarray, alone: np.ndarray, column: str, header: str, problems: Problems
) -> None:
    """For the trials of whole files that are `lost`, and those of participants `alone`."""
    places = [rows.files[file] for file in np.unique(rows.file[lost])]
    places += [f"participant {quoted(name)}" for name in people.texts[np.unique(people.codes[alone])]]
    problems.doubt(
        "outcomes",
        f"{listed(places, 4)}: no trial's outcome was read, as {column} is absent or empty. Fill it in, or name your "
        f"column in the model file:\n    [columns]\n    {column} = {toml(header)}",
    )


def _likely_column(rows: Rows, task: Task) -> str:
    """A column that holds the task's observations, or else one that is called what outcomes usually are."""
    labels = {code(label) for label in (*task.observations, *task.aliases)}
    by_content, by_name = [], []
    for name, (header, cells) in rows.columns.items():
        texts = [text for text in cells.texts[np.unique(cells.codes)][:100] if not is_empty(text)]
        if texts and name not in ("participant", "session", "trial", *task.conditions):
            if labels.issuperset(map(code, texts)):
                by_content.append(header)
            if any(word in name for word in _OUTCOMES):
                by_name.append(header)
    return [*(header for header in by_name if header in by_content), *by_content, *by_name, "your column"][0]
