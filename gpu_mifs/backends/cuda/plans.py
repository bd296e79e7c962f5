"""How work is cut into blocks. None of these constants has been tuned on a GPU yet."""

from typing import NamedTuple

import numpy as np

from gpu_mifs._helpers.arrays import Array, ranges

WARP = 32
THREADS = 256
BLOCKS_PER_PROCESSOR = 16  # enough waves that the last, partial one matters little
SHARED_COUNTERS = 48 * 1024 // 4  # what a block gets without opting in
SHORTEST_PIECE, LONGEST_PIECE = 2**12, 2**18
SAMPLED_ROWS = 2**11  # of each feature, that suggest how large the bytes get

# As in the kernels.
DENSE_THREADS, DENSE_GROUP, DENSE_ROWS = 512, 4, 16
MOST_RANKS, DIGITS = 32, 256
MOST_PLANE_CELLS = 8
TRANSPOSE_TILE, TRANSPOSE_THREADS = 64, 256
ENCODE_THREADS = 256
LINE_THREADS, SCATTERED = 256, 4096
LEADER_THREADS = 1024
PAIR_THREADS, PAIR_SLOTS = 256, 64  # TEAM * TEAM and TEAM * OWN in pairs.cu


def blocks_for(items: int, per_block: int = THREADS) -> int:
    return -(-items // per_block)


def plane_words(rows: int) -> int:
    """Returns the 32-bit words of a bit plane, which is read four words at a time."""
    return blocks_for(rows, 4 * WARP) * 4


def pieces(starts: Array, stops: Array, blocks: int, weight: int = 1) -> Array:
    """Rows of (feature, start, stop), about `blocks` or more. Each value stands for `weight` steps."""
    lengths = (stops - starts).astype(np.int64)
    steps = min(max(int(lengths.sum()) * weight // blocks, SHORTEST_PIECE), LONGEST_PIECE)
    longest = blocks_for(steps, 16 * weight) * 16
    part, feature = ranges(np.zeros_like(lengths), -(-lengths // longest))
    first = starts[feature] + part * longest
    return np.stack([feature, first, np.minimum(first + longest, stops[feature])], axis=1)


def row_tiles(others: int, rows: int, least_rows: int, blocks: int) -> int:
    """Tiles of rows that bring `others` blocks up to `blocks`, if each still gets `least_rows`."""
    return max(1, min(blocks_for(blocks, max(others, 1)), rows // least_rows, 65_535))


class SharedTables(NamedTuple):
    group: int  # features to a block
    copies: int  # of each counter


def shared_tables(table_cells: int, rows: int, room: int) -> SharedTables | None:
    """The use of `room` shared counters, or None if one table does not fit."""
    if table_cells > room:
        return None
    # Copies, which spare bank conflicts, come before a third and fourth feature. Clearing and adding them
    # up must stay small beside the counting.
    fitting = max(1, min(WARP, room // (2 * table_cells), rows // (8 * table_cells)))
    copies = 1 << (fitting.bit_length() - 1)
    return SharedTables(min(DENSE_GROUP, room // (copies * table_cells)), copies)
