# Kafka, Redis and one worker on this machine: docker compose up --build --wait
# Nothing here asks for a login, so every port is on loopback. For production, see docs/operations.md.
name: handrail

x-handrail: &handrail
  build:
    context: .
    dockerfile: deploy/Dockerfile
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-settings: &settings
  HANDRAIL_BROKERS: kafka:19092
  HANDRAIL_POLICY: /etc/handrail/policy.toml

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:19093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: OUTSIDE://:9092,INSIDE://:19092,CONTROLLER://localhost:19093
      KAFKA_ADVERTISED_LISTENERS: OUTSIDE://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: OUTSIDE:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # A topic that a producer made by accident would have a retention that workers refuse.
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-cluster.sh, cluster-id, --bootstrap-server, "kafka:19092"]
      interval: 15s
      timeout: 15s
      start_period: 60s

  redis:
    image: redis:7.2-alpine
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s
      timeout: 3s

  topics:
    <<: *handrail
    command: [topics, create]
    environment: *settings
    volumes: ["./deploy/policy.toml:/etc/handrail/policy.toml:ro"]
    depends_on:
      kafka: { condition: service_healthy }

  worker:
    <<: *handrail
    command: [worker]
    # A worker exits on any failure of its own writes, and relies on being started again.
    restart: unless-stopped
    stop_grace_period: 30s
    ports: ["127.0.0.1:9464:9464"]
    environment:
      <<: *settings
      HANDRAIL_REDIS: redis://redis:6379/0
      HANDRAIL_HTTP_HOST: 0.0.0.0
      HANDRAIL_HTTP_PORT: 9464
    volumes:
      - ./deploy/policy.toml:/etc/handrail/policy.toml:ro
      - worker:/var/lib/handrail
    depends_on:
      topics: { condition: service_completed_successfully }
      redis: { condition: service_healthy }
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request; urllib.request.urlopen("http://127.0.0.1:9464/readyz", timeout=3)
      interval: 5s
      timeout: 5s
      start_period: 120s

volumes:
  kafka:
  redis:
  worker:
