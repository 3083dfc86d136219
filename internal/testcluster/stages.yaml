# What kwok does to a pod that carries PodLabel: see stages.go. The values
# "pending" and "running" need no stage, since they only hold kwok's own back.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: sheaf-pod-crashloop}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchLabels: {test.sheaf.dev/pod: crashloop}
    matchExpressions:
    - {key: .metadata.deletionTimestamp, operator: DoesNotExist}
    - {key: .status.phase, operator: In, values: [Pending, Running]}
    - {key: '.status.containerStatuses[0].state.waiting.reason', operator: NotIn, values: [CrashLoopBackOff]}
  next:
    statusTemplate: |
      phase: Running
      conditions:
      - {type: Ready, status: "False", reason: ContainersNotReady, lastTransitionTime: {{ Now | Quote }}}
      - {type: ContainersReady, status: "False", reason: ContainersNotReady, lastTransitionTime: {{ Now | Quote }}}
      containerStatuses:
      {{ range .spec.containers }}
      - name: {{ .name | Quote }}
        image: {{ .image | Quote }}
        ready: false
        restartCount: 5
        state: {waiting: {reason: CrashLoopBackOff}}
      {{ end }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: sheaf-pod-fail}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchLabels: {test.sheaf.dev/pod: fail}
    matchExpressions:
    - {key: .metadata.deletionTimestamp, operator: DoesNotExist}
    - {key: .status.phase, operator: In, values: [Pending, Running]}
  next:
    statusTemplate: |
      phase: Failed
      conditions:
      - {type: Ready, status: "False", reason: PodFailed, lastTransitionTime: {{ Now | Quote }}}
      - {type: ContainersReady, status: "False", reason: PodFailed, lastTransitionTime: {{ Now | Quote }}}
      containerStatuses:
      {{ range .spec.containers }}
      - name: {{ .name | Quote }}
        image: {{ .image | Quote }}
        ready: false
        restartCount: 0
        state: {terminated: {exitCode: 1, reason: Error, finishedAt: {{ Now | Quote }}}}
      {{ end }}
