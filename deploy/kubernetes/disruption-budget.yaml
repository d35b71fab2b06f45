apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: handrail-worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: handrail-worker
