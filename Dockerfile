# The result holds one static executable and the CA certificates. It writes only under
# /var/lib/mcpblame, so its root can be read-only.
ARG BUILD_IMAGE=rust:1-bookworm
ARG RUNTIME_IMAGE=scratch

FROM ${BUILD_IMAGE} AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock README.md ./
COPY proxy proxy
# Static, so that an init container can copy it into any other image. glibc, because the observer
# allocates for each call and musl's allocator is slow.
RUN cargo rustc --release --locked --bin mcpblame --target-dir /target -- \
        -C target-feature=+crt-static -C strip=symbols \
    && install -D /target/release/mcpblame /image/usr/local/bin/mcpblame \
    && install -D -m 644 /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/ca-certificates.crt \
    && install -d /state/mcpblame

FROM ${RUNTIME_IMAGE}
COPY --from=build /image/ /
COPY --from=build --chown=65532:65532 /state/ /var/lib/
ENV MCPBLAME_LOG_DIR=/var/lib/mcpblame
VOLUME /var/lib/mcpblame
# A number, so that the kubelet can tell that it is not root.
USER 65532:65532
EXPOSE 8808 8809
# It handles signals and reaps orphans itself, and needs no init.
ENTRYPOINT ["/usr/local/bin/mcpblame"]
CMD ["--help"]
