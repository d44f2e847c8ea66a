FROM python:3.12.11-slim-bookworm AS build
COPY . /src
RUN sh /src/deploy/install.sh /opt/iofleet

FROM python:3.12.11-slim-bookworm
# fio is for an agent or a fio server that runs from this image.
RUN apt-get update \
    && apt-get install -y --no-install-recommends fio \
    && rm -rf /var/lib/apt/lists/*
# A new volume takes the owner of the folder that it is mounted on.
RUN useradd --uid 10001 --user-group --home-dir /var/lib/iofleet iofleet \
    && install -d -o iofleet -g iofleet /var/lib/iofleet /scratch /tokens/viewer /tokens/agent \
    && install -d -o iofleet -g iofleet -m 700 /sockets
COPY --from=build /opt/iofleet /opt/iofleet
COPY deploy/provide_tokens.py /opt/deploy/provide_tokens.py
ENV PATH=/opt/iofleet/bin:$PATH IOFLEET_DATA_DIR=/var/lib/iofleet
USER iofleet
WORKDIR /var/lib/iofleet
EXPOSE 8080
CMD ["iofleet", "serve", "--listen=0.0.0.0:8080"]
