# Build from the repository's root. CUDA is 13, 12 or none:
#   docker build -f docker/Dockerfile --build-arg CUDA=13 -t gpu-mifs .
#
# No CUDA base image is needed: the extras bring the CUDA libraries as wheels, and the container
# runtime mounts the host's driver.
FROM python:3.15-slim

ARG CUDA=13
ARG EXTRAS=cluster,plot,sklearn

COPY pyproject.toml README.md /src/
COPY kernels /src/kernels
COPY gpu_mifs /src/gpu_mifs
RUN case "$CUDA" in \
        12 | 13) extras="cuda$CUDA${EXTRAS:+,$EXTRAS}" ;; \
        none) extras="$EXTRAS" ;; \
        *) echo "CUDA must be 13, 12 or none, not '$CUDA'" >&2; exit 1 ;; \
    esac \
    && pip install --no-cache-dir "/src${extras:+[$extras]}" \
    && rm -rf /src

# The home folder belongs to root. /cache is open to all, so that `--user` may name any user.
RUN useradd --uid 1000 --no-create-home --home-dir /home/mifs mifs \
    && mkdir -p /home/mifs /data \
    && mkdir -m 1777 /cache

# Numba reads only a cache that it can write, so its kernels are kept in /cache. CuPy's are kept in memory,
# because it fails where its cache is read-only, as /cache is under Apptainer. Its import still needs a folder.
ENV NUMBA_CACHE_DIR=/cache/numba \
    CUPY_CACHE_IN_MEMORY=1 \
    CUPY_CACHE_DIR=/cache \
    MPLCONFIGDIR=/cache/matplotlib \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility

# These kernels serve on the kind of processor that builds the image. On another, jobs compile what they need.
RUN gpu-mifs compile && chmod -R a+rwX /cache/*

USER 1000
WORKDIR /data
ENTRYPOINT ["gpu-mifs"]
CMD ["info"]
