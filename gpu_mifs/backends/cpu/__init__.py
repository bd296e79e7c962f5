"""The Numba back end. Its kernels are serial and release the GIL; a thread pool runs them."""
