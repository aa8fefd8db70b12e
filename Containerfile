# The image for pipelines and for `bowline agent`. docs/install.md says how to build and run it.

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
# The release archive brings the licences that have to go with the binary. No git history is here to date its files.
RUN mkdir /unpacked \
    && archive=$(SOURCE_DATE_EPOCH=0 scripts/release-archive) \
    && tar --extract --file "$archive" --directory /unpacked --strip-components=1

# Debian rather than an empty image, since hooks need a shell and git sources need git.
FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 65532 bowline \
    && useradd --uid 65532 --gid 65532 --create-home --no-log-init bowline \
    && install --directory --owner bowline --group bowline /stack
COPY --from=build /unpacked/bin/bowline /usr/local/bin/
COPY --from=build /unpacked/LICENSE-APACHE /unpacked/LICENSE-MIT /usr/share/doc/bowline/
COPY --from=build /unpacked/third-party /usr/share/doc/bowline/third-party

# Kubernetes can check `runAsNonRoot` only against a number.
USER 65532:65532
ENV HOME=/home/bowline
WORKDIR /stack
ENTRYPOINT ["bowline"]
CMD ["--help"]
