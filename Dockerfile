FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked
RUN deploy/image/assemble target/release/audit-proc image

FROM scratch
COPY --from=build /src/image /
USER 65532:65532
EXPOSE 9880 9881
ENTRYPOINT ["/usr/local/bin/audit-proc"]
