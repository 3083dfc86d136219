# `make image` builds the same without Docker.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH VERSION
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -tags grpcnotrace \
    -ldflags "-s -w -X sheaf.dev/sheaf/internal/cli.stamp=$VERSION" -o /sheaf ./cmd/sheaf

FROM scratch
COPY --from=build /sheaf /sheaf
USER 65532:65532
ENTRYPOINT ["/sheaf"]
