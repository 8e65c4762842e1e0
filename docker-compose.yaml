# Google's Pub/Sub emulator, for commands run on this machine:
#   docker compose up --wait
#   export PUBSUB_EMULATOR_HOST=127.0.0.1:8085
#
# The whole stack from the image, with Headrace's own broker, which survives a restart:
#   docker compose up --build --wait consumer
#   docker compose run --rm headrace query "SELECT COUNT(*) FROM trips"
#   docker compose --profile stack down
#
# For a pipeline of your own, set HEADRACE_FILES to a folder that holds its spec, lookups and data,
# and HEADRACE_FOLDER to where pipeline.yaml is within that.

x-headrace: &headrace
  image: headrace:local
  pull_policy: never
  entrypoint: [headrace]
  working_dir: /files/${HEADRACE_FOLDER:-taxi}
  environment:
    HEADRACE_HOME: /data
  volumes:
    - ${HEADRACE_FILES:-./examples}:/files:ro
    - data:/data

# The services listen on loopback only, and services.json names their process.
x-beside-services: &beside-services
  network_mode: service:services
  pid: service:services
  depends_on:
    services:
      condition: service_healthy
      restart: true

services:
  pubsub:
    image: gcr.io/google.com/cloudsdktool/google-cloud-cli:emulators
    # The emulator's own launcher, since gcloud would look for credentials. Only the host's loopback leads to the port.
    command: [/google-cloud-sdk/platform/pubsub-emulator/bin/cloud-pubsub-emulator, --host=0.0.0.0, --port=8085]
    init: true
    ports:
      - 127.0.0.1:${PUBSUB_PORT:-8085}:8085
    healthcheck:
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/8085"]
      interval: 2s
      timeout: 2s
      retries: 5
      start_period: 60s

  services:
    <<: *headrace
    profiles: [stack, commands]
    build: .
    command: [up, --foreground]
    init: true
    restart: unless-stopped
    healthcheck:
      test: [CMD, headrace, query, SELECT 1]
      interval: 10s
      timeout: 20s
      start_period: 60s

  consumer:
    <<: [*headrace, *beside-services]
    profiles: [stack]
    command: [consume]
    restart: unless-stopped
    stop_grace_period: 1m

  headrace:
    <<: [*headrace, *beside-services]
    profiles: [commands]
    command: [status]

volumes:
  data:
