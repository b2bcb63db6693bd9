"""Number the distinct strings of a long Arrow column.

This is most of the work in fitting many rows of few items. Comparing eight bytes at a time, without
copying any string, takes about half as long as Arrow's own ``dictionary_encode``.
"""

import numpy as np
import pyarrow as pa

from bayesrank.numerics.jit import lean_kernel

_SLOT_BITS = 17
_MOST_DISTINCT = 1 << (_SLOT_BITS - 1)
_MIX = np.uint64(0x9E3779B97F4A7C15)
_ALL_BITS = np.uint64(2**64 - 1)


def interned(column: pa.ChunkedArray) -> tuple[np.ndarray, list[str]] | None:
    """Each row's code and the distinct strings; None if there are too many for the table."""
    codes = np.empty(len(column), np.int32)
    known: dict[str, int] = {}
    done = 0
    chunks = (
        column.chunks
        if len(column) > 20_000 * column.num_chunks
        else [column.cast(pa.large_string()).combine_chunks()]
    )
    for chunk in chunks:
        chunk = chunk.cast(pa.large_string())
        _, offsets, text = chunk.buffers()
        starts = np.frombuffer(offsets, np.int64, len(chunk) + 1, 8 * chunk.offset) if len(chunk) else None
        if starts is None or text is None or text.size < 8:
            return None
        # The eight bytes that begin at each byte.
        words = np.ndarray(text.size - 7, "<u8", text, strides=(1,))
        starts.flags.writeable = words.flags.writeable = False
        part, first_rows = codes[done : done + len(chunk)], np.empty(_MOST_DISTINCT, np.int64)
        found = _intern(
            starts,
            words,
            np.zeros(1 << _SLOT_BITS, np.uint32),
            np.empty((_MOST_DISTINCT + 1, 3), np.uint64),
            first_rows,
            part,
        )
        if found < 0:
            return None
        shared = [known.setdefault(name, len(known)) for name in chunk.take(first_rows[:found]).to_pylist()]
        if done:
            part[:] = np.array(shared, np.int32).take(part)
        done += len(chunk)
    return codes, list(known)


@lean_kernel
def _word(words: np.ndarray, at: int, count: int) -> np.uint64:
    """The ``count`` bytes from ``at``, at most eight, without reading past the end of the text."""
    inside = min(at, len(words) - 1)
    word = words[np.uint64(inside)] >> np.uint64(8 * (at - inside) & 63)
    return word & (_ALL_BITS >> np.uint64(64 - 8 * min(count, 8))) if count else np.uint64(0)


@lean_kernel
def _intern(
    starts: np.ndarray,
    words: np.ndarray,
    slots: np.ndarray,
    keys: np.ndarray,
    first_rows: np.ndarray,
    codes: np.ndarray,
) -> int:
    """Open addressing. A key is a string's length and its two end words; the middle is compared last."""
    found, mask, spare_probes = 0, np.uint64(len(slots) - 1), 4 * len(codes)
    for row in range(len(codes)):
        start, length = starts[row], starts[row + 1] - starts[row]
        head = _word(words, start, length)
        tail = words[np.uint64(start + length - 8)] if length > 8 else np.uint64(0)
        mixed = (head ^ np.uint64(length)) * _MIX
        for at in range(8, length - 8, 8):
            mixed = (mixed ^ (mixed >> np.uint64(32)) ^ words[np.uint64(start + at)]) * _MIX
        slot = ((mixed ^ (mixed >> np.uint64(32)) ^ tail) * _MIX) >> np.uint64(64 - _SLOT_BITS)
        while slots[slot]:
            key = slots[slot]
            same = keys[key, 0] == head and keys[key, 1] == tail and keys[key, 2] == np.uint64(length)
            if same and length > 16:
                other = starts[first_rows[key - 1]]
                for at in range(8, length - 8, 8):
                    same &= words[np.uint64(start + at)] == words[np.uint64(other + at)]
            if same:
                break
            slot = (slot + np.uint64(1)) & mask
            spare_probes -= 1
        if spare_probes < 0 or found == len(first_rows):
            return -1
        if not slots[slot]:
            first_rows[found] = row
            found += 1
            slots[slot] = found
            keys[found, 0], keys[found, 1], keys[found, 2] = head, tail, length
        codes[row] = slots[slot] - 1
    return found
