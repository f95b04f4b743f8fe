image:
  # Built from deploy/Containerfile.
  repository: earmark
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2

database:
  # Required: a Secret that holds the URL of a PostgreSQL or MariaDB database.
  secret: ""
  key: url

# A Secret that holds a placement.conf, and any policy file. With it, Keystone's tokens are taken.
placementConf:
  secret: ""

# A Secret that holds the first admin token, of 16 characters or more. Required without placementConf.
adminToken:
  secret: ""
  key: token

# A Secret of the type kubernetes.io/tls. With it, both ports serve HTTPS.
tls:
  secret: ""

# A Job that copies stock Placement's data before the servers start. Turn it off again after the switch.
import:
  enabled: false

# The Placement API and /healthz.
service:
  type: ClusterIP
  port: 8778
  annotations: {}

# /v1, /ui and /metrics, which only this Service reaches.
nativeService:
  type: ClusterIP
  port: 8781
  annotations: {}

# Further flags of `earmark serve`.
extraArgs: []
# For such things as the database's CA.
extraVolumes: []
extraVolumeMounts: []

resources:
  requests:
    cpu: 500m
    memory: 512Mi
podAnnotations: {}
nodeSelector: {}
tolerations: []
