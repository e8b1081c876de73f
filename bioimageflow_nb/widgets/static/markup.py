"""Build HTML in which all text is escaped unless it is marked as markup."""

import base64
import re
from collections.abc import Iterable, Sequence
from html import escape

# Jupyter would otherwise typeset what lies between two dollar signs.
NO_MATH = "tex2jax_ignore mathjax_ignore"
# What is saved cannot know the theme of its page. This grey reads on white and on black.
GREY = "#7d8590"
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")  # A saved SVG with one of these would not open.


class Markup(str):
    """HTML that is safe to show as it is."""


def join(parts: Iterable[object]) -> Markup:
    """
    >>> join(["a\\x01 < b"])
    'a� &lt; b'
    """
    return Markup("".join(part if isinstance(part, Markup) else _escaped(part) for part in parts))


def _escaped(value: object) -> str:
    return _NOT_XML.sub("�", escape(str(value)))


def tag(element: str, /, *content: object, **attributes: object) -> Markup:
    """An element. Underscores in an attribute's name are hyphens, and an attribute that is None is left out.

    >>> tag("p", "a < b", tag("b", "!"), class_="note")
    '<p class="note">a &lt; b<b>!</b></p>'
    """
    given = {name.rstrip("_").replace("_", "-"): value for name, value in attributes.items() if value is not None}
    opening = "".join([element, *(f' {name}="{_escaped(value)}"' for name, value in given.items())])
    return Markup(f"<{opening}>" if element in ("img", "meta") else f"<{opening}>{join(content)}</{element}>")


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Markup:
    """A plain table. Its style is inline, which is all that Jupyter keeps in an untrusted notebook."""

    def line(element: str, cells: Sequence[object]) -> Markup:
        return tag("tr", *(tag(element, cell, style="text-align:left") for cell in cells))

    head = tag("thead", line("th", header)) if header else ""
    return tag("table", head, tag("tbody", *(line("td", row) for row in rows)))


def shorten(text: str, length: int) -> str:
    """One printable line of at most `length` characters.

    >>> shorten("GaussianSmooth", 9)
    'Gaussian…'
    """
    line = text if len(text) <= length else text[: length - 1] + "…"
    return "".join(character if character.isprintable() else " " for character in line)


def png_url(png: bytes) -> str:
    return image_url("png", png)


def image_url(subtype: str, content: bytes) -> str:
    return f"data:image/{subtype};base64,{base64.b64encode(content).decode()}"
