"""A dict and a list that cannot be changed, yet compare, print and pickle as the plain ones do."""

from typing import Any, NoReturn


def _refuse(*arguments: Any, **keywords: Any) -> NoReturn:
    raise TypeError("a case cannot be changed; make another with case.replace(...)")


class FrozenDict(dict[str, Any]):
    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (dict(self),)


class FrozenList(list[Any]):
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (list(self),)
