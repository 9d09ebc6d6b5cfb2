FROM rust:1.100-trixie AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --bin larder

FROM debian:trixie-slim
RUN useradd --system --uid 999 --user-group larder \
    && install -d -o larder -g larder /data \
    && ln -s larder /usr/local/bin/redis-server
COPY --from=build /source/target/release/larder /usr/local/bin/larder
USER larder
WORKDIR /data
VOLUME /data
EXPOSE 6379
# Other containers can connect once `--requirepass` or `--protected-mode no` is given.
ENTRYPOINT ["larder"]
