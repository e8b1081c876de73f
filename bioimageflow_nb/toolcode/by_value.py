"""Have cloudpickle send a tool's loose code as it is in memory, since its files may have been edited since."""

import sys
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import cloudpickle

from bioimageflow_nb.toolcode.identity import ToolIdentity

# cloudpickle's register is the process's, and nodes run side by side.
_users: Counter[str] = Counter()
_lock = threading.Lock()


@contextmanager
def loose_code_by_value(identity: ToolIdentity) -> Iterator[None]:
    with _lock:
        theirs = cloudpickle.list_registry_pickle_by_value() - _users.keys()
        modules = {name: sys.modules[name] for name in identity.loose_modules - theirs if name in sys.modules}
        for name, module in modules.items():
            cloudpickle.register_pickle_by_value(module)
            _users[name] += 1
    try:
        yield
    finally:
        with _lock:
            for name, module in modules.items():
                _users[name] -= 1
                if not _users[name]:
                    del _users[name]
                    cloudpickle.unregister_pickle_by_value(module)
