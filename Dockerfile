# One image for every pod of cluster/kuberay.yaml. docs/how-to/run-on-kubernetes.md is the manual.
#   docker build --tag YOUR_IMAGE .
#   docker build --tag YOUR_IMAGE --build-arg EXTRAS=cuda12 .    # or cuda, or tpu, alone
FROM python:3.11-slim

WORKDIR /opt/icl-sweep
ARG EXTRAS=cuda,tpu

# The libraries come first, so that a change of code does not download them again.
COPY pyproject.toml constraints.txt LICENSE ./
RUN touch README.md \
    && pip install --no-cache-dir --constraint constraints.txt --editable ".[${EXTRAS}]"
COPY . .
RUN pip install --no-cache-dir --no-deps --editable . \
    && python -I -c "import orchestrator.worker.trial"

# Ray's head asks the clouds' metadata addresses who they are, unless this file exists.
RUN echo "{}" > ~/ray_bootstrap_config.yaml
ENV RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/
# JAX's wheels bring CUDA but not the driver, which GKE mounts here.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 NVIDIA_DRIVER_CAPABILITIES=compute,utility
ENV PYTHONUNBUFFERED=1
