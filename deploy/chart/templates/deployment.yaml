{{- if and .Values.defaultServiceAccount (not .Values.rbac.impersonate) }}
{{- fail "defaultServiceAccount needs rbac.impersonate" }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "sheaf.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "sheaf.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "sheaf.labels" . | fromYaml) (default dict .Values.podLabels) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "sheaf.name" . }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: controller
        {{- with .Values.image }}
        image: "{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ default $.Chart.AppVersion .tag }}{{ end }}"
        imagePullPolicy: {{ .pullPolicy }}
        {{- end }}
        args:
        - controller
        - --leader-elect
        - --workers={{ .Values.workers }}
        - --log-level={{ .Values.logLevel }}
        - --install-crds={{ .Values.crds.install }}
        {{- if .Values.drain.enabled }}
        - --enable-drain
        {{- end }}
        {{- if .Values.surge.enabled }}
        - --enable-surge
        - --webhook-service={{ include "sheaf.surgeName" . }}
        - --webhook-port={{ .Values.surge.port }}
        - --surge-timeout={{ .Values.surge.timeout }}
        - --surge-max-per-requester={{ .Values.surge.maxPerRequester }}
        {{- end }}
        {{- if .Values.templates.enabled }}
        - --enable-templates
        - --template-groups={{ join "," .Values.templates.groups }}
        {{- end }}
        {{- with .Values.watchNamespace }}
        - --namespace={{ . }}
        {{- end }}
        {{- with .Values.bundleSelector }}
        - {{ print "--bundle-selector=" . | quote }}
        {{- end }}
        {{- with .Values.defaultServiceAccount }}
        - --default-service-account={{ . }}
        {{- end }}
        {{- range $key, $value := .Values.crds.annotations }}
        {{- $pair := print $key "=" $value }}
        {{- /* The flag reads a pair with a second "=" as CSV. */}}
        {{- if contains "=" $value }}{{ $pair = print `"` (replace `"` `""` $pair) `"` }}{{ end }}
        - {{ print "--crd-annotation=" $pair | quote }}
        {{- end }}
        {{- if ((.Values.resources).limits).memory }}
        env:
        - name: GOMEMLIMIT
          valueFrom:
            resourceFieldRef: {resource: limits.memory}
        {{- end }}
        ports:
        - {name: metrics, containerPort: 8080}
        - {name: probes, containerPort: 8081}
        {{- if .Values.surge.enabled }}
        - {name: webhook, containerPort: {{ .Values.surge.port }}}
        volumeMounts:
        - {name: certificate, mountPath: /var/run/sheaf/webhook, readOnly: true}
        {{- end }}
        # Nothing listens until the CRDs are Established, which may take a minute.
        startupProbe:
          httpGet: {path: /healthz, port: probes}
          periodSeconds: 2
          failureThreshold: 45
        livenessProbe:
          httpGet: {path: /healthz, port: probes}
          timeoutSeconds: 5
        readinessProbe:
          httpGet: {path: /readyz, port: probes}
          periodSeconds: 5
          timeoutSeconds: 5
        {{- with .Values.resources }}
        resources:
          {{- toYaml . | nindent 10 }}
        {{- end }}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        terminationMessagePolicy: FallbackToLogsOnError
      {{- if .Values.surge.enabled }}
      volumes:
      - name: certificate
        secret: {secretName: {{ include "sheaf.surgeName" . }}}
      {{- end }}
      # A preference, so that one node can hold every replica.
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            {{- include "sheaf.selector" . | nindent 12 }}
      {{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
