apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: handrail-worker
spec:
  serviceName: handrail-worker
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: handrail-worker
  template:
    metadata:
      labels:
        app.kubernetes.io/name: handrail-worker
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      automountServiceAccountToken: false
      # A service named handrail-http would otherwise set HANDRAIL_HTTP_PORT, and so on.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: handrail-worker
      containers:
        - name: worker
          image: handrail
          args: [worker]
          envFrom:
            - configMapRef:
                name: handrail-settings
          env:
            - name: HANDRAIL_POLICY
              value: /etc/handrail/policy/policy.toml
            - name: HANDRAIL_HTTP_HOST
              value: 0.0.0.0
            - name: HANDRAIL_HTTP_PORT
              value: "9464"
            - name: HANDRAIL_KAFKA_PASSWORD
              valueFrom:
                secretKeyRef: { name: handrail-worker, key: kafka-password }
            - name: HANDRAIL_REDIS
              valueFrom:
                secretKeyRef: { name: handrail-worker, key: redis-url }
          ports:
            - name: metrics
              containerPort: 9464
          # A worker that waits for Kafka or recovers its table is live, however long that takes.
          startupProbe:
            httpGet: { path: /livez, port: metrics }
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: { path: /livez, port: metrics }
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 5
            timeoutSeconds: 5
          # A worker uses one core. A CPU limit would only add pauses to every decision.
          resources:
            requests: { cpu: "1", memory: 1Gi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: data, mountPath: /var/lib/handrail }
            - { name: policy, mountPath: /etc/handrail/policy, readOnly: true }
            - { name: secrets, mountPath: /etc/handrail/secrets, readOnly: true }
            - { name: scratch, mountPath: /tmp }
      volumes:
        - name: policy
          configMap:
            name: handrail-policy
        - name: secrets
          secret:
            secretName: handrail-worker
            defaultMode: 288  # 0440
        - name: scratch
          emptyDir: {}
  # The table is a copy of the ledger topic. Keeping it only makes a restart quicker.
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 20Gi
