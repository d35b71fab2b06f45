# kubectl apply -k deploy, once the topics and the secret exist. See docs/operations.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - kubernetes/worker.yaml
  - kubernetes/service.yaml
  - kubernetes/disruption-budget.yaml
images:
  - name: handrail
    newName: registry.example.com/handrail
    newTag: 0.2.0
# Each name gets a suffix from its content, so a new policy or setting replaces the workers.
configMapGenerator:
  - name: handrail-policy
    files: [policy.toml]
  - name: handrail-settings
    literals:
      - HANDRAIL_BROKERS=kafka.example.com:9093
      - HANDRAIL_KAFKA_SASL=SCRAM-SHA-512
      - HANDRAIL_KAFKA_USERNAME=handrail-worker
      # Leave this out if a public authority signed the brokers' certificates.
      - HANDRAIL_KAFKA_CA_FILE=/etc/handrail/secrets/ca.pem
