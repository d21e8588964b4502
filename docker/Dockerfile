# From the project's root: docker build -f docker/Dockerfile -t sealnet .
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS build
WORKDIR /src
COPY scripts/packages.sh scripts/packages.txt scripts/
RUN scripts/packages.sh install build
COPY . .
RUN make -s -j"$(nproc)" install CFLAGS=-O2 LDFLAGS=-s PREFIX=/usr/local DESTDIR=/stage \
    && docker/library-packages.sh /stage/usr/local/bin/* /stage/usr/local/libexec/sealnet/* >/packages

FROM ${BASE}
LABEL org.opencontainers.image.title=sealnet \
      org.opencontainers.image.description="Trains and runs neural networks for callers who must not see the weights" \
      org.opencontainers.image.licenses=MIT
COPY --from=build /packages /usr/local/share/sealnet/packages
# A fresh named volume takes its owner and mode from this folder.
RUN apt-get -qq update \
    && DEBIAN_FRONTEND=noninteractive xargs -a /usr/local/share/sealnet/packages \
        apt-get -qq install -y --no-install-recommends \
    && apt-get clean && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 sealnet \
    && useradd --uid 10001 --gid 10001 --no-log-init --home-dir /nonexistent --shell /usr/sbin/nologin sealnet \
    && install -d -o sealnet -g sealnet -m 700 /var/lib/sealnet
COPY --from=build /stage/usr/local/bin /usr/local/bin
COPY --from=build /stage/usr/local/libexec /usr/local/libexec
COPY LICENSE /usr/local/share/sealnet/

# Variables, not flags, so that an operator's own flags leave them in force, and `sealnet` finds the daemon.
ENV SEALNET_STATE_DIR=/var/lib/sealnet \
    SEALNET_LISTEN=0.0.0.0:7878 \
    SEALNET_TLS=on
# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
VOLUME /var/lib/sealnet
EXPOSE 7878
STOPSIGNAL SIGTERM
HEALTHCHECK --interval=30s --timeout=10s --start-period=30s CMD ["sealnet", "health"]
ENTRYPOINT ["sealnetd"]
CMD []
