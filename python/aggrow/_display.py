"""The first documents of a result as HTML."""

import html
from collections.abc import Mapping, Sequence
from typing import Any

_MOST_COLUMNS = 50
_MOST_CHARACTERS = 200


def _cell(tag: str, text: str) -> str:
    text = text if len(text) <= _MOST_CHARACTERS else text[:_MOST_CHARACTERS] + "…"
    # Inside <code>, a notebook does not take dollar signs for mathematics.
    return f"<{tag}><code>{html.escape(text)}</code></{tag}>"


def _shown(value: Any) -> str:
    return value if isinstance(value, str) else repr(value) if isinstance(value, bytes) else str(value)


def table(documents: Sequence[Mapping[str, Any]], note: str) -> str:
    """A missing field is an empty cell."""
    names = list(dict.fromkeys(name for document in documents for name in document))
    if len(names) > _MOST_COLUMNS:
        note = f"{note}; the first {_MOST_COLUMNS} of {len(names)} fields"
        names = names[:_MOST_COLUMNS]
    head = "".join(_cell("th", name) for name in names)
    rows = ("".join(_cell("td", _shown(document.get(name, ""))) for name in names) for document in documents)
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table><p>{html.escape(note)}</p>"
