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
    {{- $waiting := "Progressing|DependenciesNotReady|Suspended" }}
    {{- range list
      (list "SheafBundleStalled" (printf "reason!~%q" (printf "%s|Degraded|RolledBack|Deleting|Pruning" $waiting)) "15m" "cannot go on until someone acts")
      (list "SheafBundleDegraded" `reason="Degraded"` "10m" "was Ready, and no longer is")
      (list "SheafBundleRolledBack" `reason="RolledBack"` "1m" "runs an earlier revision in place of its spec")
      (list "SheafReleaseStuck" (printf "reason=~%q" $waiting) "30m" "has not turned Ready")
      (list "SheafDeletionStuck" `reason=~"Deleting|Pruning"` "30m" "has objects that do not go") }}
    - alert: {{ index . 0 }}
      expr: max by (job, namespace, name) (sheaf_bundle_not_ready{job={{ include "sheaf.name" $ | quote }}, {{ index . 1 }}})
      for: {{ index . 2 }}
      labels: {severity: warning}
      annotations:
        summary: A Bundle {{ index . 3 }}.
        description: {{ "`sheaf status {{ $labels.name }} -n {{ $labels.namespace }}` gives the cause and its fix." | quote }}
    {{- end }}
    - alert: SheafManyBundlesNotReady
      expr: max by (job, namespace) (sheaf_bundles_omitted{ {{- $release -}} }) > 0
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: More Bundles are not Ready than the other alerts can name.
        description: {{ "`sheaf status -A --not-ready` lists them all." | quote }}
    - alert: SheafAbsent
      expr: absent(leader_election_master_status{ {{- $release -}} } == 1)
      for: 5m
      labels: {severity: critical}
      annotations:
        summary: No replica of Sheaf is the leader.
        description: No Bundle is reconciled, and the other alerts are silent. Look at the pods of Sheaf in namespace {{ .Release.Namespace }}.
    - alert: SheafTemplateStalled
      expr: max by (job, namespace, template) (sheaf_template_stalled{ {{- $release -}} }) > 0
      for: 5m
      labels: {severity: warning}
      annotations:
        summary: A template is rejected, or its rollout has halted.
        description: {{ "`sheaf status bundletemplate/{{ $labels.template }}` names the instance and the cause." | quote }}
    - alert: SheafSurgeUnreachable
      expr: max by (job, namespace) (sheaf_surge_reachable{ {{- $release -}} }) == 0
      for: 2m
      labels: {severity: warning}
      annotations:
        summary: The API server does not reach the eviction webhook.
        description: Evictions go on without surge. Check that no firewall or NetworkPolicy blocks port {{ .Values.surge.port }} of Sheaf's pods.
    - alert: SheafWatchFailing
      expr: max by (job, namespace, kind) (sheaf_informers{ {{- $release }}, state="failed"}) > 0
      for: 10m
      labels: {severity: warning}
      annotations:
        summary: Sheaf cannot watch a kind.
        description: {{ "Resources of kind {{ $labels.kind }} are blocked. Look for a missing RBAC rule or a dead conversion webhook." | quote }}
{{- end }}
