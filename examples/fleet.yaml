# A small GPU fleet: three racks, with time-sliced, mixed-size, MIG and passed-through cards.
#   earmark apply examples/fleet.yaml examples/vms.yaml
x-shapes:
  training: &training
    resources: {VCPU: 64, MEMORY_MB: 512G}
    cards:
      - {address: 0000:41:00.0, model: A100-40GB}
      - {address: 0000:c1:00.0, model: A100-40GB}
  inference: &inference
    resources: {VCPU: 48, MEMORY_MB: 384G}
    cards:
      - {address: 0000:41:00.0, model: A100-40GB, mode: mig}
      - {address: 0000:c1:00.0, model: A100-40GB, mode: mig}
  desktops: &desktops
    resources:
      VCPU: {total: 32, reserved: 2, allocation_ratio: 2}
      MEMORY_MB: 256G
    cards:
      - {address: 0000:3b:00.0, model: L40S, mode: mixed}
      - {address: 0000:af:00.0, model: T4}
  general: &general
    resources: {VCPU: 64, MEMORY_MB: 256G}

hosts:
  - {name: train-1, <<: *training, labels: {rack: r1}}
  - {name: train-2, <<: *training, labels: {rack: r2}}
  - {name: train-3, <<: *training, labels: {rack: r3}}
  - {name: infer-1, <<: *inference, labels: {rack: r1}}
  - {name: infer-2, <<: *inference, labels: {rack: r2}}
  - {name: desk-1, <<: *desktops, labels: {rack: r1}}
  - {name: desk-2, <<: *desktops, labels: {rack: r3}, state: cordoned}
  - {name: node-1, <<: *general, labels: {rack: r1}}
  - {name: node-2, <<: *general, labels: {rack: r2}}
  - {name: node-3, <<: *general, labels: {rack: r3}}
  - name: whole-1
    resources: {VCPU: 32, MEMORY_MB: 256G}
    labels: {rack: r2}
    cards:
      - {address: 0000:17:00.0, model: H100-80GB, mode: passthrough}

groups:
  - {name: db, policy: anti-affinity}                  # never two on one host
  - {name: etcd, policy: anti-affinity, scope: rack}   # never two in one rack
  - {name: pipeline, policy: affinity}                 # all on one host
  - {name: web, policy: anti-affinity, hard: false}    # apart, where that is possible
