# For Prometheus alone: events reach a worker through Kafka.
apiVersion: v1
kind: Service
metadata:
  name: handrail-worker
  labels:
    app.kubernetes.io/name: handrail-worker
spec:
  clusterIP: None
  # A worker that is not ready is the one whose metrics matter.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: handrail-worker
  ports:
    - name: metrics
      port: 9464
      targetPort: metrics
