{{- if .Values.import.enabled }}
{{- if not .Values.placementConf.secret }}
{{- fail "import.enabled needs placementConf.secret, which names stock Placement's database." }}
{{- end }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "earmark.name" . }}-import
  labels: {{- include "earmark.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  backoffLimit: 0
  template:
    spec:
      {{- include "earmark.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: import
          {{- include "earmark.container" . | nindent 10 }}
          args:
            - import-placement
            - --config-file=/etc/placement/placement.conf
            - --replace
{{- end }}
