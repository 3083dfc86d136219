# One replica, outside any Bundle. Its pause lets the Service forget the pod before the process stops.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lone
  annotations: {sheaf.dev/surge: "true"}
spec:
  selector:
    matchLabels: {app: lone}
  template:
    metadata:
      labels: {app: lone}
    spec:
      containers:
      - name: web
        image: "WEB_IMAGE"
        readinessProbe:
          httpGet: {port: 8080}
          periodSeconds: 1
        lifecycle:
          preStop:
            sleep: {seconds: 5}
---
apiVersion: v1
kind: Service
metadata:
  name: lone
spec:
  selector: {app: lone}
  ports:
  - {name: http, port: 80, targetPort: 8080}
