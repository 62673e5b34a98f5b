# From the repository's root: docker build -f deploy/Dockerfile -t veinray .
# The torch and FAISS wheels bring their own CUDA libraries, so a GPU node needs only NVIDIA's driver, 580 or later.
FROM python:3.11-slim

# KubeRay's health probes call wget.
RUN apt-get update && apt-get install -y --no-install-recommends wget && rm -rf /var/lib/apt/lists/*

# VGG-16 is exported for the paper profile and for galleries of extractor 1.
COPY pyproject.toml constraints.txt README.md /src/
COPY engine /src/engine
RUN pip install --no-cache-dir --constraint /src/constraints.txt /src \
    && useradd --create-home --uid 1000 veinray \
    && HF_HOME=/tmp/hub veinray export-weights /opt/vgg16.safetensors \
    && chmod 644 /opt/vgg16.safetensors \
    && rm -rf /src /tmp/hub
COPY jobs /opt/jobs

ENV VEINRAY_WEIGHTS=/opt/vgg16.safetensors \
    NUMBA_CACHE_DIR=/home/veinray/.cache/numba \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/ \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000
WORKDIR /home/veinray
# Without this file, a Ray head asks cloud metadata services what it runs on.
RUN echo '{}' > ray_bootstrap_config.yaml
# Numba compiles for the builder's processor. On another model it compiles again, once for each container.
RUN --mount=source=deploy/compile.py,target=/opt/compile.py python /opt/compile.py
CMD ["veinray", "--help"]
