{{- if .Values.serviceMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- merge (include "sheaf.metadata" . | fromYaml) (pick .Values.serviceMonitor "labels") | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "sheaf.selector" . | nindent 6 }}
  endpoints:
  - port: metrics
    honorLabels: true # The namespace of sheaf_bundle_not_ready is that of the Bundle.
    interval: {{ .Values.serviceMonitor.interval }}
{{- end }}
