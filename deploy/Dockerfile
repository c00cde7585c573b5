# Built by deploy/build-images, which puts one program and the libraries it needs into the context.
ARG PROGRAM=purser

FROM scratch AS base
COPY --chown=65532:65532 data/ /var/lib/
ENV PATH=/usr/local/bin
USER 65532:65532
LABEL org.opencontainers.image.licenses=Apache-2.0

FROM base AS purser
ENTRYPOINT ["purser"]

FROM base AS stats-aggregator
ENV PURSER_GRPC_LISTEN=:7070 PURSER_HTTP_LISTEN=:9070
WORKDIR /var/lib/purser
EXPOSE 7070 9070
ENTRYPOINT ["stats-aggregator"]

FROM base AS quota-sync
ENV PURSER_GRPC_LISTEN=:7071 PURSER_HTTP_LISTEN=:9071
EXPOSE 7071 9071
ENTRYPOINT ["quota-sync"]

FROM base AS csr-signer
ENV PURSER_GRPC_LISTEN=:7072 PURSER_HTTP_LISTEN=:9072
EXPOSE 7072 9072
ENTRYPOINT ["csr-signer"]

FROM base AS metrics-gateway
ENV PURSER_GRPC_LISTEN=:7073 PURSER_HTTP_LISTEN=:9099
EXPOSE 7073 9099
ENTRYPOINT ["metrics-gateway"]

FROM ${PROGRAM}
COPY root/ /
COPY bin/ /usr/local/bin/
