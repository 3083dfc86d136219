apiVersion: sheaf.dev/v1
kind: BundleTemplate
metadata: {name: webapp}
spec:
  api:
    kind: WebApp
    version: v1
    columns: [{name: URL, path: .status.url}]
  inputs:
    type: object
    description: A web application with a database, and with a worker for each queue.
    required: [image]
    properties:
      image: {type: string, description: The image of the web server and of the workers.}
      replicas: {type: integer, minimum: 1, default: 2}
      maxReplicas: {type: integer, minimum: 1, description: Adds an autoscaler.}
      host: {type: string, description: Adds a route for this host name.}
      priorityClass: {type: string, enum: [batch, critical]}
      queues:
        type: array
        default: []
        maxItems: 20
        items: {type: string, pattern: "^[a-z][a-z0-9]{0,19}$"}
      env: {type: object, default: {}, additionalProperties: {type: string}}
  variables:
  - {name: app, expression: instance.metadata.name}
  - {name: env, expression: 'inputs.env.map(key, {"name": key, "value": inputs.env[key]})'}
  status:
    url: "https://!{inputs.host}"
  rollout:
    waves: [{matchLabels: {env: dev}}]
    onFailure: Revert
  bundle:
    history: {}
    outputs:
    - {name: database, resource: db, path: status.host}
    resources:
    - name: db
      spec:
        object: {apiVersion: db.example.com/v1, kind: Database, metadata: {name: "!{variables.app}"}, spec: {size: 10Gi}}

    - name: settings
      spec:
        object:
          apiVersion: v1
          kind: ConfigMap
          metadata: {name: "!{variables.app}"}
          data: {DATABASE_URL: "postgres://!{resources.db.status.host}/!{variables.app}"}

    - name: web
      references: [{resource: settings}]
      spec:
        object:
          apiVersion: apps/v1
          kind: Deployment
          metadata: {name: "!{variables.app}"}
          spec:
            replicas: "!{inputs.replicas}"
            selector:
              matchLabels: {app: "!{variables.app}"}
            template:
              metadata:
                labels: {app: "!{variables.app}"}
              spec:
                priorityClassName: "!{inputs.?priorityClass}"
                containers:
                - name: web
                  image: "!{inputs.image}"
                  env: "!{variables.env}"
                  envFrom: [{configMapRef: {name: "!{variables.app}"}}]
                  resources:
                    requests: {cpu: 100m}

    - name: "worker-!{each.queue}"
      forEach: {queue: inputs.queues}
      references: [{resource: settings}]
      spec:
        object:
          apiVersion: apps/v1
          kind: Deployment
          metadata: {name: "!{variables.app}-!{each.queue}"}
          spec:
            selector:
              matchLabels: {app: "!{variables.app}-!{each.queue}"}
            template:
              metadata:
                labels: {app: "!{variables.app}-!{each.queue}"}
              spec:
                containers:
                - name: worker
                  image: "!{inputs.image}"
                  args: [work, "!{each.queue}"]
                  env: "!{variables.env}"
                  envFrom: [{configMapRef: {name: "!{variables.app}"}}]

    - name: service
      spec:
        object:
          apiVersion: v1
          kind: Service
          metadata: {name: "!{variables.app}"}
          spec:
            selector: {app: "!{variables.app}"}
            ports: [{port: 80, targetPort: 8080}]

    - name: autoscaler
      when: has(inputs.maxReplicas)
      references: [{resource: web}]
      spec:
        object:
          apiVersion: autoscaling/v1
          kind: HorizontalPodAutoscaler
          metadata: {name: "!{variables.app}"}
          spec:
            scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: "!{variables.app}"}
            minReplicas: "!{inputs.replicas}"
            maxReplicas: "!{inputs.maxReplicas}"

    - name: route
      when: has(inputs.host)
      optional: true # Sheaf skips this resource if the cluster does not have the Gateway API.
      references: [{resource: web}, {resource: service}]
      spec:
        object:
          apiVersion: gateway.networking.k8s.io/v1
          kind: HTTPRoute
          metadata: {name: "!{variables.app}"}
          spec:
            parentRefs: [{name: public}]
            hostnames: ["!{inputs.host}"]
            rules:
            - backendRefs: [{name: "!{variables.app}", port: 80}]
