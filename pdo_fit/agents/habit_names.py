"""Name each action's habit parameter."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

_WORDS = {"+": "plus", "-": "minus", "−": "minus", "<": "less", ">": "greater", ".": "point"}


def habit_names(actions: Sequence[str], distinct: bool = True) -> dict[str, str]:
    """`habit_<action>`, with `_` for punctuation. Where two would be the same, their punctuation is spelt out."""
    names = {action: "habit_" + re.sub(r"\W+", "_", action) for action in actions}
    if not distinct:
        return names
    uses = Counter(names.values())
    for action in actions:
        if uses[names[action]] > 1 and re.search(r"\W", action):
            spelt = "habit_" + re.sub(r"\W", _spelt, action).replace("__", "_").strip("_")
            name, copy = spelt, 1
            while name.lower() in map(str.lower, names.values()):
                copy += 1
                name = f"{spelt}_{copy}"
            names[action] = name
    return names


def _spelt(mark: re.Match[str]) -> str:
    word = _WORDS.get(mark[0]) or unicodedata.name(mark[0], "mark")
    return "_" + re.sub(r"\W+", "_", word.lower()) + "_"
