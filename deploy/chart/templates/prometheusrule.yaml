{{- if .Values.prometheusRule.enabled -}}
{{- $release := printf "job=%q, namespace=%q" (include "sheaf.name" .) .Release.Namespace -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- merge (include "sheaf.metadata" . | fromYaml) (pick .Values.prometheusRule "labels") | toYaml | nindent 2 }}
spec:
  groups:
  - name: sheaf
    # The expressions drop the pod label, so that a failover does not reset the "for" duration.
    rules:
    - alert: SheafBundleStalled
      expr: max by (job, namespace) (sheaf_bundles{ {{- $release }}, state="stalled"}) > 0
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: A Bundle is stalled.
        description: {{ "Stalled Bundles: {{ $value }}. `kubectl get bundles -A -o wide` names each cause and its fix." | quote }}
    - alert: SheafBundleRolledBack
      expr: max by (job, namespace) (sheaf_bundles_rolled_back{ {{- $release -}} }) > 0
      for: 1m
      labels: {severity: warning}
      annotations:
        summary: A Bundle runs an earlier revision in place of its spec.
        description: {{ "Rolled back Bundles: {{ $value }}. `sheaf status -A` says why, and how to go on." | quote }}
    - alert: SheafTemplateStalled
      expr: max by (job, namespace, template) (sheaf_template_stalled{ {{- $release -}} }) > 0
      for: 5m
      labels: {severity: warning}
      annotations:
        summary: A template is rejected, or its rollout has halted.
        description: {{ "`sheaf status bundletemplate/{{ $labels.template }}` names the instance and the cause." | quote }}
    - alert: SheafWatchFailing
      expr: max by (job, namespace, kind) (sheaf_informers{ {{- $release }}, state="failed"}) > 0
      for: 10m
      labels: {severity: warning}
      annotations:
        summary: Sheaf cannot watch a kind.
        description: {{ "Resources of kind {{ $labels.kind }} are blocked. Look for a missing RBAC rule or a dead conversion webhook." | quote }}
{{- end }}
