{{- range $port, $service := dict "placement" .Values.service "native" .Values.nativeService }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "earmark.name" $ }}{{ if eq $port "native" }}-native{{ end }}
  labels: {{- include "earmark.labels" $ | nindent 4 }}
  annotations: {{ toJson $service.annotations }}
spec:
  type: {{ $service.type }}
  selector: {{- include "earmark.selector" $ | nindent 4 }}
  ports:
    - name: {{ $port }}
      port: {{ $service.port }}
      targetPort: {{ $port }}
{{- end }}
