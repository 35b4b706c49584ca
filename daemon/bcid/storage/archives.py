"""Named arrays with a JSON header, as one `.npz`, without pickle."""

import io
import json
from typing import Any, BinaryIO

import numpy as np

from bcid.arrays import NamedArrays

HEADER = "__header__"


def pack(header: dict[str, Any], arrays: NamedArrays) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **{HEADER: np.frombuffer(json.dumps(header).encode(), np.uint8)}, **arrays)
    return buffer.getvalue()


def unpack(source: BinaryIO) -> tuple[dict[str, Any], NamedArrays]:
    with np.load(source, allow_pickle=False) as archive:
        arrays = dict(archive)
    return json.loads(arrays.pop(HEADER).tobytes()), arrays
