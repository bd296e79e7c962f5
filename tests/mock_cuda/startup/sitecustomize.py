"""Python runs this as it starts. The mock is put in place only if, and when, CuPy is imported."""

import sys


class BeforeCupy:
    def find_spec(self, name, path=None, target=None):
        if name == "cupy":
            sys.meta_path.remove(self)
            from tests.mock_cuda.install import mocked_cupy_spec

            return mocked_cupy_spec()


sys.meta_path.insert(0, BeforeCupy())
