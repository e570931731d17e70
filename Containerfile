# podman build -t confgap .
# docker build -t confgap -f Containerfile .

FROM rust:1-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --locked --release --bin confgap

FROM debian:bookworm-slim
# OpenSSH reads ssh_config for confgap, and needs its user in /etc/passwd.
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates openssh-client \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --user-group --create-home --shell /bin/sh confgap \
 && install -d -o confgap -g confgap -m 0700 /data
COPY --from=build /src/target/release/confgap /usr/local/bin/confgap
# Only a history in a file is written to /data. With PostgreSQL, /tmp is all that must be writable.
ENV HOME=/home/confgap XDG_DATA_HOME=/data
USER 10001:10001
WORKDIR /home/confgap
ENTRYPOINT ["confgap"]
CMD ["--help"]
