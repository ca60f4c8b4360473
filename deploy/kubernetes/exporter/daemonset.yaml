# Serves each node's estimate, by pod, to Prometheus. It switches nothing, and has no API access.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: spectax
  namespace: spectax-exporter
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: spectax-exporter}
  template:
    metadata:
      labels: {app.kubernetes.io/name: spectax-exporter}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9753"}
    spec:
      nodeSelector: {kubernetes.io/os: linux}
      automountServiceAccountToken: false
      enableServiceLinks: false
      # To find the cgroup of the process that made a sampled call.
      hostPID: true
      containers:
        - name: spectax
          image: spectax
          imagePullPolicy: IfNotPresent
          args: [estimate, --system, --by=cgroup, --duration=30s, "--listen=0.0.0.0:9753"]
          ports:
            - {name: metrics, containerPort: 9753}
          readinessProbe:
            httpGet: {path: /metrics, port: metrics}
            timeoutSeconds: 5
          resources:
            # No CPU limit: a throttled watcher loses samples.
            requests: {cpu: 20m, memory: 64Mi}
            limits: {memory: 256Mi}
          securityContext:
            # Only root may read tracefs, and Kubernetes gives capabilities to no other user.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              # To count the system calls of the whole node.
              add: [PERFMON]
            # CRI-O's default profile refused perf_event_open without SYS_ADMIN until late 2025.
            # With containerd, or a newer CRI-O, RuntimeDefault works too.
            seccompProfile: {type: Unconfined}
          volumeMounts:
            # Version 1 has a mount for each controller below this one.
            - {name: cgroups, mountPath: /host/cgroup, readOnly: true, recursiveReadOnly: IfPossible}
            - {name: tracepoint, mountPath: /sys/kernel/tracing, readOnly: true}
            - {name: names, mountPath: /var/log/containers, readOnly: true}
      volumes:
        # Each cgroup's CPU time.
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        # The number and the layout of the tracepoint for system calls.
        - name: tracepoint
          hostPath: {path: /sys/kernel/tracing, type: Directory}
        # Links, whose names give pod and namespace. The logs that they lead to are not mounted.
        - name: names
          hostPath: {path: /var/log/containers, type: Directory}
