# The image of the pipelines' steps. Build it from the repository's root:
#   buildah build -f containers/steps.Containerfile -t REGISTRY/nccl-sweep:0.1.0 .
# BASE is any image with sh and Python 3.11, with its venv module.
ARG BASE=docker.io/library/python:3.11-slim-bookworm

FROM ${BASE} AS build
# For a mirror, or a folder of wheels where there is no network.
ARG PIP_INDEX_URL PIP_FIND_LINKS PIP_NO_INDEX
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
COPY containers/steps-requirements.txt /src/
RUN python3 -m venv /opt/nccl-sweep \
    && /opt/nccl-sweep/bin/pip install --no-deps -r /src/steps-requirements.txt \
    && find /opt/nccl-sweep -type d -name tests -prune -exec rm -r {} +
COPY pyproject.toml README.md LICENSE /src/
COPY components /src/components
COPY configs /src/configs
COPY pipelines /src/pipelines
# Without its dependencies: torch is for the workers, and hera only for compiling.
RUN /opt/nccl-sweep/bin/pip install --no-deps /src \
    && /opt/nccl-sweep/bin/pip uninstall --yes pip setuptools

FROM ${BASE}
COPY --from=build /opt/nccl-sweep /opt/nccl-sweep
ENV PATH=/opt/nccl-sweep/bin:$PATH HOME=/tmp PYTHONUNBUFFERED=1
# A number, since Kubernetes cannot tell that a name is not root.
USER 65532:65532
WORKDIR /tmp
CMD ["nccl-sweep", "--help"]
