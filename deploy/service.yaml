# The search service, reachable inside the Kubernetes cluster only. Put an ingress with TLS in front of it.
#   kubectl create secret generic veinray-tokens --from-literal=VEINRAY_TOKEN=... --from-literal=VEINRAY_ADMIN_TOKEN=...
# Or give each client a key with `veinray keys add`, and leave the secret out.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: veinray-service
spec:
  replicas: 1
  selector:
    matchLabels: {app: veinray-service}
  template:
    metadata:
      labels: {app: veinray-service}
    spec:
      securityContext: {runAsNonRoot: true, runAsUser: 1000}
      terminationGracePeriodSeconds: 70
      containers:
        - name: service
          image: veinray:0.1.0
          command: [veinray, serve, /data/gallery, --host, 0.0.0.0, --port, "8000"]
          envFrom:
            - secretRef: {name: veinray-tokens, optional: true}
          ports:
            - containerPort: 8000
          readinessProbe:
            httpGet: {path: /readyz, port: 8000}
          resources:
            limits: {cpu: "4", memory: 16Gi}
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: veinray-data}
---
apiVersion: v1
kind: Service
metadata:
  name: veinray-service
spec:
  selector: {app: veinray-service}
  ports:
    - port: 8000
