apiVersion: db.example.com/v1
kind: Database
metadata:
  labels:
    app.kubernetes.io/managed-by: sheaf
    sheaf.dev/bundle: shop
  name: shop
spec:
  size: 10Gi
---
apiVersion: v1
data:
  DATABASE_URL: postgres://pg/shop
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/managed-by: sheaf
    sheaf.dev/bundle: shop
  name: shop
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/managed-by: sheaf
    sheaf.dev/bundle: shop
  name: shop
spec:
  replicas: 2
  selector:
    matchLabels:
      app: shop
  template:
    metadata:
      labels:
        app: shop
        app.kubernetes.io/managed-by: sheaf
        sheaf.dev/bundle: shop
    spec:
      containers:
      - env: []
        envFrom:
        - configMapRef:
            name: shop
        image: shop
        name: web
        resources:
          requests:
            cpu: 100m
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/managed-by: sheaf
    sheaf.dev/bundle: shop
  name: shop-mail
spec:
  selector:
    matchLabels:
      app: shop-mail
  template:
    metadata:
      labels:
        app: shop-mail
        app.kubernetes.io/managed-by: sheaf
        sheaf.dev/bundle: shop
    spec:
      containers:
      - args:
        - work
        - mail
        env: []
        envFrom:
        - configMapRef:
            name: shop
        image: shop
        name: worker
---
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/managed-by: sheaf
    sheaf.dev/bundle: shop
  name: shop
spec:
  ports:
  - port: 80
    targetPort: 8080
  selector:
    app: shop
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  labels:
    app.kubernetes.io/managed-by: sheaf
    sheaf.dev/bundle: shop
  name: shop
spec:
  hostnames:
  - shop.example.com
  parentRefs:
  - name: public
  rules:
  - backendRefs:
    - name: shop
      port: 80
