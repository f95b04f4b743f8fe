{{- if not (or .Values.placementConf.secret .Values.adminToken.secret) }}
{{- fail "Set adminToken.secret or placementConf.secret, or no one could log in." }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "earmark.name" . }}
  labels: {{- include "earmark.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  selector:
    matchLabels: {{- include "earmark.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "earmark.selector" . | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- include "earmark.pod" . | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "earmark.selector" . | nindent 14 }}
      containers:
        - name: earmark
          {{- include "earmark.container" . | nindent 10 }}
          args:
            - serve
            - --listen=0.0.0.0:8778
            - --native-listen=0.0.0.0:8781
            {{- if .Values.placementConf.secret }}
            - --config-file=/etc/placement/placement.conf
            {{- end }}
            {{- if .Values.adminToken.secret }}
            - --token-file=/etc/earmark-token/{{ .Values.adminToken.key }}
            {{- end }}
            {{- if .Values.tls.secret }}
            - --tls-cert=/etc/earmark-tls/tls.crt
            - --tls-key=/etc/earmark-tls/tls.key
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - name: placement
              containerPort: 8778
            - name: native
              containerPort: 8781
          readinessProbe:
            httpGet:
              path: /healthz
              port: placement
              scheme: {{ if .Values.tls.secret }}HTTPS{{ else }}HTTP{{ end }}
            periodSeconds: 5
            timeoutSeconds: 5
          # Not /healthz: a restart does not bring the database back.
          livenessProbe:
            tcpSocket:
              port: placement
            initialDelaySeconds: 10
