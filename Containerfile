# podman build --platform=linux/amd64,linux/arm64 --manifest=portico .
# docker buildx build --platform=linux/amd64,linux/arm64 --file=Containerfile --tag=portico .

# Deno cross-compiles, so the build runs on the builder's own architecture and needs no emulation.
FROM --platform=$BUILDPLATFORM docker.io/denoland/deno:2.9.11 AS build
WORKDIR /src
COPY deno.json deno.lock ./
RUN deno install --frozen
COPY . .
ARG TARGETARCH
RUN case "$TARGETARCH" in \
      amd64) cpu=x86_64 ;; \
      arm64) cpu=aarch64 ;; \
      *) echo "Deno has no Linux build for $TARGETARCH" >&2; exit 1 ;; \
    esac \
    && COMPILE_FLAGS="--target=$cpu-unknown-linux-gnu" deno task compile

# The binary needs glibc and libgcc.
FROM gcr.io/distroless/cc-debian13:nonroot@sha256:e792ab3d241a468a4fd7519ddbbebe66b49b5f365771716ea688ad40b6c6f1c2
LABEL org.opencontainers.image.title="Portico" org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /src/dist/portico /usr/local/bin/portico
COPY LICENSE /LICENSE
# A number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
EXPOSE 8080 8081 9443
ENTRYPOINT ["/usr/local/bin/portico"]
