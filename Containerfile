# The programs, and the C and C++ libraries that they load, on an empty base. It builds for the platform
# that it runs on: amd64 or arm64. With FILES=prebuilt it packs what `npm run image -- --from-dist` has
# laid out, and pulls nothing.
ARG FILES=source

FROM node:24-bookworm AS source
WORKDIR /src
COPY . .
RUN npm ci && node release/rootfs.ts /rootfs

FROM scratch AS prebuilt
COPY rootfs /rootfs

FROM ${FILES} AS files

FROM scratch
COPY --from=files /rootfs /
LABEL org.opencontainers.image.title="whereabouts-ts" \
      org.opencontainers.image.description="Cluster-wide IP address management for Kubernetes networks" \
      org.opencontainers.image.licenses="Apache-2.0"
USER 65532:65532
CMD ["/install-cni"]
