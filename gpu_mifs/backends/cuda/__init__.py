"""The CUDA back end. The host plans; the kernels in kernels/*.cu only execute."""
