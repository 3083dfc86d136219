apiVersion: v1
kind: Service
metadata:
  {{- include "sheaf.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "sheaf.selector" . | nindent 4 }}
  ports:
  - {name: metrics, port: 8080, targetPort: metrics}
