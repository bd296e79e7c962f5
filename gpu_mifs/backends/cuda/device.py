"""What the parts of the CUDA back end share: CuPy, the launcher, and the size of the GPU."""

from gpu_mifs._helpers.arrays import Array, ArrayModule
from gpu_mifs.backends.base import Backend
from gpu_mifs.backends.cuda import plans
from gpu_mifs.backends.cuda.launch import Launcher
from gpu_mifs.counting.tables import Tables


class OnDevice(Backend):
    def __init__(self, xp: ArrayModule) -> None:
        """`xp` is CuPy."""
        super().__init__()
        self.xp, self.launch = xp, Launcher(xp)
        self.blocks = xp.cuda.Device().attributes["MultiProcessorCount"] * plans.BLOCKS_PER_PROCESSOR

    def _teams(self, tables: Tables) -> tuple[tuple[int], tuple[Array | int, ...]]:
        """Returns the grid of a reduction, and its first arguments, which say who takes which table."""
        slots = tables.slots
        count = len(tables.counts) * len(slots.ends)
        team = 1 if count >= self.blocks * plans.WARP // 4 else plans.WARP
        counts = tables.counts, tables.totals, *tables.totals.shape[1:]
        return (plans.blocks_for(count * team),), (
            *counts,
            slots.offsets,
            slots.ends,
            len(slots.ends),
            count,
            team,
        )
