"""Say in a few words how a node differs from its last run."""

import os
from collections import Counter
from collections.abc import Mapping
from typing import Any

from bioimageflow_nb.core.text.secrets import concealed
from bioimageflow_nb.store.codec import Codec

_NAMED_FILES = 2


def recipe_changes(before: Mapping[str, Any], now: Mapping[str, Any], codec: Codec) -> list[str]:
    if before["tool"] != now["tool"]:
        return [f"tool: {before['tool']} → {now['tool']}"]
    changes = ["code changed"] if before["code"] != now["code"] else []
    for package, version in now["environment"].items():
        if (earlier := before["environment"].get(package)) != version:
            change = f"{package}: {earlier} → {version}" if isinstance(version, str) else "environment changed"
            changes.append(concealed(change))
    old, new = _shown_inputs(before, codec), _shown_inputs(now, codec)
    changes += [
        f"{name}: {_short(old[name])} → {_short(new[name])}" for name in new if old.get(name, new[name]) != new[name]
    ]
    return changes


def file_changes(before: Mapping[str, str], now: Mapping[str, str], noun: str = "file") -> list[str]:
    """
    >>> file_changes({"/a.png": "1", "/b.png": "2"}, {"/a.png": "9", "/c.png": "3", "/d.png": "4"})
    ['2 new files', '1 changed file (a.png)', '1 removed file']
    """
    gone = Counter((os.path.basename(path), before[path]) for path in before.keys() - now.keys())
    come = Counter((os.path.basename(path), now[path]) for path in now.keys() - before.keys())
    moved = Counter({each: count for each, count in (gone & come).items() if each[1]})
    changed = [
        os.path.basename(path) for path, fingerprint in now.items() if before.get(path, fingerprint) != fingerprint
    ]
    names = f" ({', '.join(changed)})" if len(changed) <= _NAMED_FILES else ""
    groups = [
        ((come - moved).total(), "new", ""),
        (len(changed), "changed", names),
        (moved.total(), "moved", ""),
        ((gone - moved).total(), "removed", ""),
    ]
    return [counted(count, f"{kind} {noun}") + detail for count, kind, detail in groups if count]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _shown_inputs(description: Mapping[str, Any], codec: Codec) -> dict[str, str]:
    columns = {
        name: node + "".join(f"[{each!r}]" for each in rest) for name, (node, *rest) in description["inputs"].items()
    }
    return columns | {name: repr(codec.decode(value)) for name, value in description["parameters"].items()}


def _short(text: str) -> str:
    text = concealed(text)
    return text if len(text) <= 60 else f"{text[:20]}…{text[-39:]}"
