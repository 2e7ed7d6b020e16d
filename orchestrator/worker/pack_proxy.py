"""A stand-in for a `Pack`, whose calls go elsewhere or are timed."""

import operator
from collections.abc import Callable
from typing import Any, cast

from trainers.pack import Pack

Action = Callable[[Pack], object]


def pack_proxy(apply: Callable[[str, Action], Any]) -> Pack:
    """`apply` gets the name of each method or attribute that is used, and the use."""

    class Proxy:
        def __getattr__(self, name: str) -> Any:
            if not callable(getattr(Pack, name, None)):
                return apply(name, operator.attrgetter(name))
            return lambda *args, **named: apply(name, operator.methodcaller(name, *args, **named))

        def __setattr__(self, name: str, value: object) -> None:
            apply(f"{name}=", lambda pack: setattr(pack, name, value))

    return cast(Pack, Proxy())
