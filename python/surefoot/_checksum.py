"""Telling whether a value has changed."""

import contextlib
import pickle
import zlib

import cloudpickle

#: Of a larger array, evenly spaced bytes stand for all.
_MAX_BYTES = 1 << 24


class _Sum:
    total = 0

    def write(self, data: bytes | memoryview) -> None:
        self.total = zlib.crc32(data, self.total)

    def add_buffer(self, buffer: pickle.PickleBuffer) -> None:
        data = buffer.raw()
        self.write(data if len(data) <= _MAX_BYTES else data[:: len(data) >> 16 | 1].tobytes())


def checksum(value: object) -> int:
    """A checksum of the content of `value`, or its identity if it cannot be pickled."""
    if value is None or type(value) in (bool, int, float, str):
        return zlib.crc32(repr(value).encode())
    for kind in (pickle.Pickler, cloudpickle.Pickler):
        total = _Sum()
        pickler = kind(total, protocol=5, buffer_callback=total.add_buffer)
        # Without its memo, equal values give equal bytes whichever of their parts are one object.
        pickler.fast = kind is pickle.Pickler
        with contextlib.suppress(Exception):
            pickler.dump(value)
            return total.total
    return id(value)
