"""A thread-safe cached property."""

import functools
from typing import Any, Self, overload


class cached_property[Value](functools.cached_property[Value]):
    """A `functools.cached_property` that never overwrites a cached value.

    Threads that race on the first access may each call the function, which must therefore have
    no side effects. `dict.setdefault` is atomic, so all of them return the first value stored.
    """

    @overload
    def __get__(self, instance: None, owner: type[Any] | None = None) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type[Any] | None = None) -> Value: ...
    def __get__(self, instance: object, owner: type[Any] | None = None) -> Value | Self:
        if instance is None:
            return self
        return vars(instance).setdefault(self.attrname or "", self.func(instance))
