{{- define "earmark.name" -}}
{{- $name := ternary .Release.Name (printf "%s-earmark" .Release.Name) (contains "earmark" .Release.Name) -}}
{{- $name | trunc 56 | trimSuffix "-" -}}
{{- end -}}

{{- define "earmark.selector" -}}
app.kubernetes.io/name: earmark
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: server
{{- end -}}

{{- define "earmark.labels" -}}
app.kubernetes.io/name: earmark
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* What the server's pods and the import's have in common. */}}
{{- define "earmark.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  fsGroup: 10001
  seccompProfile:
    type: RuntimeDefault
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
volumes:
  - name: tmp
    emptyDir: {}
  {{- range $name, $secret := include "earmark.secrets" . | fromYaml }}
  - name: {{ $name }}
    secret:
      secretName: {{ $secret | quote }}
      defaultMode: 288 # 0440
  {{- end }}
  {{- with .Values.extraVolumes }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}

{{- define "earmark.container" -}}
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
env:
  - name: EARMARK_DB
    valueFrom:
      secretKeyRef:
        name: {{ required "Set database.secret to a Secret that holds the database's URL." .Values.database.secret | quote }}
        key: {{ .Values.database.key | quote }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
resources: {{ toJson .Values.resources }}
volumeMounts:
  - name: tmp
    mountPath: /tmp
  {{- range $name, $_ := include "earmark.secrets" . | fromYaml }}
  - name: {{ $name }}
    mountPath: /etc/{{ $name }}
    readOnly: true
  {{- end }}
  {{- with .Values.extraVolumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}

{{/* The Secrets that are mounted, by their folder in /etc. */}}
{{- define "earmark.secrets" -}}
{{- with .Values.placementConf.secret }}
placement: {{ quote . }}
{{- end }}
{{- with .Values.adminToken.secret }}
earmark-token: {{ quote . }}
{{- end }}
{{- with .Values.tls.secret }}
earmark-tls: {{ quote . }}
{{- end }}
{{- end -}}
