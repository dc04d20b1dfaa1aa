"""The base of the classes that stand for an object of the library."""

from typing import NoReturn


class Handle:
    __slots__ = ()

    def __reduce_ex__(self, protocol: object) -> NoReturn:
        # A copy would share the library's object, and pybind11 aborts under pickle's old protocols.
        raise TypeError(
            f"a streamfile.{type(self).__name__} cannot be copied or pickled: give another process "
            "the file's path, and let it make its own"
        )
