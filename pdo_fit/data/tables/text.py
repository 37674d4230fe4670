"""Turn the bytes of a user's file into text."""

from bs4.dammit import UnicodeDammit


def decode(raw: bytes) -> str:
    """The text by its byte-order mark, or else as UTF-8 if it is valid, or else as Windows-1252."""
    if not raw:
        return ""
    return UnicodeDammit(raw, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
