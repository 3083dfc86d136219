apiVersion: sheaf.dev/v1
kind: Bundle
metadata:
  name: shop
spec:
  commonLabels: {team: payments}
  podLabels: {tier: web}
  resources:
  - name: db
    spec:
      object:
        apiVersion: db.example.com/v1
        kind: Database
        metadata: {name: shop}
        spec: {size: 10Gi}

  - name: settings
    spec:
      object:
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: shop}
        data: {CURRENCY: EUR}

  - name: web
    references:
    - {resource: settings}                           # Sets the order, and reads no value.
    - {name: host, resource: db, path: status.host}  # The value is read after db is Ready.
    - {name: port, resource: db, path: status.port}
    spec:
      object:
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: shop}
        spec:
          replicas: 2
          selector:
            matchLabels: {app: shop}
          template:
            metadata:
              labels: {app: shop}
            spec:
              containers:
              - name: web
                image: nginx:1.29
                ports:
                - {name: http, containerPort: 80}
                envFrom:
                - configMapRef: {name: shop}
                env:
                - {name: DATABASE_URL, value: "postgres://!{host}:!{port}/shop"}

  - name: service
    references:
    - {resource: web}
    spec:
      object:
        apiVersion: v1
        kind: Service
        metadata: {name: shop}
        spec:
          selector: {app: shop}
          ports:
          - {name: http, port: 80, targetPort: http}
