# Six GPU hosts in two racks, with some VMs, on which to try docs/maintenance.md and docs/runbook.md.
x-host: &host
  resources: {VCPU: 64, MEMORY_MB: 512G}
  cards:
    - {address: 0000:41:00.0, model: A100-40GB}
    - {address: 0000:c1:00.0, model: A100-40GB}

hosts:
  - {name: gpu-1, <<: *host, labels: {rack: r1}}
  - {name: gpu-2, <<: *host, labels: {rack: r1}}
  - {name: gpu-3, <<: *host, labels: {rack: r1}}
  - {name: gpu-4, <<: *host, labels: {rack: r2}}
  - {name: gpu-5, <<: *host, labels: {rack: r2}}
  - {name: gpu-6, <<: *host, labels: {rack: r2}}

groups:
  - {name: db, policy: anti-affinity}

claims:
  - {name: db-1, host: gpu-1, resources: {VCPU: 8, MEMORY_MB: 64G}, groups: [db]}
  - {name: db-2, host: gpu-4, resources: {VCPU: 8, MEMORY_MB: 64G}, groups: [db]}
  - {name: train-1, host: gpu-2, resources: {VCPU: 16, MEMORY_MB: 128G}, devices: [A100-40C]}
  - {name: serve-1, host: gpu-3, resources: {VCPU: 8, MEMORY_MB: 32G}, devices: [A100-20C]}
