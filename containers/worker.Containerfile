# A vendor's Debian or Ubuntu image, with only what MPIJob needs added. No other launcher needs this.
#   buildah build -f containers/worker.Containerfile --build-arg BASE=VENDOR/IMAGE:TAG -t REGISTRY/worker:TAG .
ARG BASE
FROM ${BASE}

# The operator mounts its keys in /root/.ssh.
USER root
# A vendor's own mpirun is built for its fabric, and Debian's is not put beside it.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        openssh-client openssh-server $(command -v mpirun >/dev/null || echo openmpi-bin) \
    && rm -rf /var/lib/apt/lists/*
