# Flower with sealnet's Python package, for every service of compose.yaml but the daemons.
# From the project's root: docker build -f examples/federated/Dockerfile -t sealnet-flower .
ARG BASE=debian:bookworm-slim

FROM ${BASE}
RUN apt-get -qq update \
    && DEBIAN_FRONTEND=noninteractive apt-get -qq install -y --no-install-recommends \
        python3-venv openssl ca-certificates dataset-fashion-mnist \
    && apt-get clean && rm -rf /var/lib/apt/lists/*
COPY client/python /src/python
# A fresh named volume takes its owner and mode from the folder that it is first mounted on. The user is the
# daemon's, whose state `setup` reads.
RUN python3 -m venv /opt/flower \
    && /opt/flower/bin/pip install -q --no-cache-dir '/src/python[flower]' flwr==1.42.0 \
    && cd / && install -d -o 10001 -g 10001 -m 700 federation/server federation/operator federation/node \
        federation/nodes/site-1 federation/nodes/site-2 federation/nodes/site-3 federation/nodes/site-4
COPY examples/federated /example

ENV PATH=/opt/flower/bin:/usr/bin:/bin \
    HOME=/tmp \
    FLWR_HOME=/tmp/flower \
    FLWR_TELEMETRY_ENABLED=0 \
    FLWR_DISABLE_UPDATE_CHECK=1
USER 10001:10001
WORKDIR /example
