# The federation of `python -m deploy up --tls`, in containers. From this folder:
#
#   docker compose up -d --build
#   docker compose run --rm run
#
# Each daemon shares a network only with its own SuperNode or SuperLink, and with `setup`. No port is published.

x-hardened: &hardened
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-daemon: &daemon
  <<: *hardened
  build: {context: ../.., dockerfile: docker/Dockerfile}
  restart: unless-stopped
  stop_grace_period: 70s

x-flower: &flower
  <<: *hardened
  build: {context: ../.., dockerfile: examples/federated/Dockerfile}
  init: true
  tmpfs: [/tmp]

x-node: &node
  <<: *flower
  restart: unless-stopped
  depends_on:
    register: {condition: service_completed_successfully}
  command: >-
    flower-supernode --superlink superlink:8000 --host 127.0.0.1
    --root-certificates /federation/node/superlink.crt
    --auth-supernode-private-key /federation/node/node.key
    --node-config 'sealnet-site="/federation/node"'

x-operator: &operator
  <<: *flower
  environment: {FLWR_HOME: /federation/operator}
  volumes: ["operator:/federation/operator"]
  networks: [flower]

services:
  aggregator:
    <<: *daemon
    volumes: ["aggregator:/var/lib/sealnet"]
    networks: [aggregator]
  site-1:
    <<: *daemon
    volumes: ["site-1:/var/lib/sealnet"]
    networks: [site-1]
  site-2:
    <<: *daemon
    volumes: ["site-2:/var/lib/sealnet"]
    networks: [site-2]
  site-3:
    <<: *daemon
    volumes: ["site-3:/var/lib/sealnet"]
    networks: [site-3]
  site-4:
    <<: *daemon
    volumes: ["site-4:/var/lib/sealnet"]
    networks: [site-4]

  # Stands in for every party's administrator, once, and so sees every daemon's keys.
  setup:
    <<: *flower
    command: python -m deploy compose /federation --tls
    depends_on: [aggregator, site-1, site-2, site-3, site-4]
    networks: [aggregator, site-1, site-2, site-3, site-4]
    volumes:
      - server:/federation/server
      - operator:/federation/operator
      - aggregator:/federation/daemons/aggregator:ro
      - site-1:/federation/daemons/site-1:ro
      - site-2:/federation/daemons/site-2:ro
      - site-3:/federation/daemons/site-3:ro
      - site-4:/federation/daemons/site-4:ro
      - node-1:/federation/nodes/site-1
      - node-2:/federation/nodes/site-2
      - node-3:/federation/nodes/site-3
      - node-4:/federation/nodes/site-4

  superlink:
    <<: *flower
    restart: unless-stopped
    depends_on:
      setup: {condition: service_completed_successfully}
    command: >-
      flower-superlink --host 0.0.0.0 --port 8000 --database /federation/server/superlink.db
      --disable-runtime-dependency-installation --enable-supernode-auth
      --ssl-ca-certfile /federation/server/superlink.crt
      --ssl-certfile /federation/server/superlink.crt
      --ssl-keyfile /federation/server/superlink.key
    healthcheck:
      test: [CMD, python, -c, "import socket; socket.create_connection(('127.0.0.1', 8000))"]
      interval: 5s
      retries: 12
    environment: {FEDERATION_SERVER: /federation/server}
    volumes: ["server:/federation/server"]
    networks: [flower, aggregator]

  # The SuperLink's database keeps the keys, so each is registered once.
  register:
    <<: *operator
    depends_on:
      superlink: {condition: service_healthy}
    command:
      - sh
      - -ec
      - for key in $$(find /federation/operator -name '*.pub'); do flwr supernode register $$key federation; rm $$key; done

  node-1:
    <<: *node
    volumes: ["node-1:/federation/node"]
    networks: [flower, site-1]
  node-2:
    <<: *node
    volumes: ["node-2:/federation/node"]
    networks: [flower, site-2]
  node-3:
    <<: *node
    volumes: ["node-3:/federation/node"]
    networks: [flower, site-3]
  node-4:
    <<: *node
    volumes: ["node-4:/federation/node"]
    networks: [flower, site-4]

  run:
    <<: *operator
    profiles: [run]
    entrypoint: flwr run . federation --stream

networks:
  flower:
  aggregator:
  site-1:
  site-2:
  site-3:
  site-4:

volumes:
  server:
  operator:
  aggregator:
  site-1:
  site-2:
  site-3:
  site-4:
  node-1:
  node-2:
  node-3:
  node-4:
