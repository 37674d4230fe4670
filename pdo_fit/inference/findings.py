"""What a fit has to say about itself."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    """One remark in plain words.

    Attributes:
        level: "untrusted": do not use the estimates. "warning": use them with care. "note": a choice that was made.
        topic: A short key, such as "r_hat" or "not_identified".
        message: What was found and, unless it is a note, what to do.
    """

    level: Literal["untrusted", "warning", "note"]
    topic: str
    message: str
