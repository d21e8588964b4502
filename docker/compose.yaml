# From the project's root: docker compose -f docker/compose.yaml up -d --build
services:
  sealnet:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    image: sealnet
    container_name: sealnet
    restart: unless-stopped
    ports:
      - "127.0.0.1:7878:7878" # "7878:7878" serves other hosts too
    volumes:
      - state:/var/lib/sealnet
    read_only: true
    cap_drop:
      - ALL
    security_opt:
      - no-new-privileges:true
    # Past the daemon's --stop-seconds, in which it stores its sessions.
    stop_grace_period: 70s

volumes:
  # It holds the daemon's keys. `down --volumes` deletes them, and with that every model that has no owner's key.
  state:
    name: sealnet-state
