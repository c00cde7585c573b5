# The pods' sandbox, their idle workload, and a client's shell with grpcurl.
# The base is one of purser's images, for its loader.
ARG BASE
FROM ${BASE}
USER 0
ENV PATH=/bin
COPY busybox grpcurl /bin/
RUN ["/bin/busybox", "--install", "-s", "/bin"]
USER 65534
ENTRYPOINT ["/bin/sh", "-c", "trap exit TERM; sleep 86400 & wait"]
