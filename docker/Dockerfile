# Build from the repository's root: docker build -f docker/Dockerfile -t gpuboost .
#
# CuPy and NVRTC come as wheels, and the container runtime mounts the host's driver, so the image
# needs no CUDA base.

FROM python:3.12-slim AS build

# 12 runs on drivers for CUDA 12 and for CUDA 13.
ARG CUDA=12

COPY pyproject.toml README.md /opt/source/
COPY gpuboost /opt/source/gpuboost
COPY kernels /opt/source/kernels
RUN python -m venv --without-pip /opt/gpuboost \
    && python -m pip --python /opt/gpuboost/bin/python install --no-cache-dir --quiet \
        "/opt/source[cli,cuda${CUDA}]"


FROM python:3.12-slim

COPY --from=build /opt/gpuboost /opt/gpuboost

# Any user may write to these, so that --user works. CuPy fails if it cannot write to its cache, so
# that folder must not belong to whoever first used the volume.
RUN install -d -m 777 /cache /cache/cupy /cache/numba /data

# "utility" mounts NVML, through which gpuboost finds the cards.
ENV PATH=/opt/gpuboost/bin:$PATH \
    HOME=/cache \
    NUMBA_CACHE_DIR=/cache/numba \
    CUPY_CACHE_DIR=/cache/cupy \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility

USER 1000:1000
WORKDIR /data
ENTRYPOINT ["gpuboost"]
CMD ["--help"]
