apiVersion: sheaf.dev/v1
kind: Bundle
metadata: {name: shop}
spec:
  maxPrune: 3
  history: {limit: 5, onFailure: Rollback}
  resources:
  # The database, the claim and the generated password are data, so they outlive the Bundle.
  - name: db
    readyWhen: self.status.phase == "Running"
    failedWhen: self.status.phase == "Failed"
    timeout: 20m
    spec:
      object:
        apiVersion: sql.example.com/v1
        kind: Postgres
        metadata: {name: shop}
        spec: {size: 10Gi, secretName: shop-db}

  - name: uploads
    spec:
      object:
        apiVersion: v1
        kind: PersistentVolumeClaim
        metadata: {name: shop-uploads}
        spec:
          accessModes: [ReadWriteMany]
          resources:
            requests: {storage: 1Gi}

  - name: admin
    generate: [{key: ADMIN_PASSWORD}]
    spec:
      object: {apiVersion: v1, kind: Secret, metadata: {name: shop-admin}}

  # The database's operator creates this Secret. When its data changes, Sheaf starts a rollout of web.
  - name: credentials
    references: [{resource: db}]
    spec:
      reference: {apiVersion: v1, kind: Secret, name: shop-db}

  - name: settings
    references:
    - {name: host, resource: db, path: status.host}
    - {name: port, resource: db, path: status.port, default: 5432}
    spec:
      object:
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: shop}
        data: {DATABASE_URL: "postgres://!{host}:!{port}/shop"}

  # When the image changes, the Job runs again, and web waits until it completes.
  - name: migrate
    references: [{resource: settings}, {resource: credentials}]
    spec:
      object:
        apiVersion: batch/v1
        kind: Job
        metadata: {name: migrate}
        spec:
          backoffLimit: 0
          template:
            metadata:
              labels: {app: migrate}
            spec:
              restartPolicy: Never
              containers:
              - name: migrate
                image: example.com/shop-migrate:1
                envFrom: [{configMapRef: {name: shop}}, {secretRef: {name: shop-db}}]

  - name: web
    references: [{resource: migrate}, {resource: uploads}, {resource: admin}]
    timeout: 10m
    spec:
      object:
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: shop}
        spec:
          replicas: 2 # This count applies until the autoscaler changes it.
          selector:
            matchLabels: {app: shop}
          template:
            metadata:
              labels: {app: shop}
            spec:
              containers:
              - name: web
                image: example.com/shop:1
                ports: [{containerPort: 8080, protocol: TCP}]
                envFrom: [{configMapRef: {name: shop}}, {secretRef: {name: shop-db}}, {secretRef: {name: shop-admin}}]
                volumeMounts: [{name: uploads, mountPath: /uploads}]
                resources:
                  requests: {cpu: 100m}
              volumes:
              - {name: uploads, persistentVolumeClaim: {claimName: shop-uploads}}

  - name: autoscaler
    references: [{resource: web}]
    spec:
      object:
        apiVersion: autoscaling/v1
        kind: HorizontalPodAutoscaler
        metadata: {name: shop}
        spec:
          scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: shop}
          minReplicas: 2
          maxReplicas: 10
          targetCPUUtilizationPercentage: 70

  - name: service
    spec:
      object:
        apiVersion: v1
        kind: Service
        metadata: {name: shop}
        spec:
          selector: {app: shop}
          ports: [{port: 80, targetPort: 8080, protocol: TCP}]

  - name: certificate
    spec:
      object:
        apiVersion: tls.example.com/v1
        kind: Certificate
        metadata: {name: shop}
        spec: {dnsNames: [shop.example.com], secretName: shop-tls}

  - name: route
    optional: true # Sheaf skips this resource if the cluster does not have the Gateway API.
    references: [{resource: web}, {resource: service}, {resource: certificate}]
    spec:
      object:
        apiVersion: gateway.networking.k8s.io/v1
        kind: HTTPRoute
        metadata: {name: shop}
        spec:
          parentRefs: [{name: public}]
          hostnames: [shop.example.com]
          rules:
          - backendRefs: [{name: shop, port: 80}]
