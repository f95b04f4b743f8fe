# VMs for fleet.yaml. The last one is refused: there are three racks, and each has an etcd member.
claims:
  - {name: trainer-1, resources: {VCPU: 16, MEMORY_MB: 128G}, devices: [2xA100-40C]}
  - {name: prepare, resources: {VCPU: 8, MEMORY_MB: 64G}, devices: [A100-10C], groups: [pipeline]}
  - {name: finetune, resources: {VCPU: 16, MEMORY_MB: 128G}, devices: [A100-20C], groups: [pipeline]}
  - {name: llm, resources: {VCPU: 24, MEMORY_MB: 192G}, devices: [H100-80GB]}

  - {name: serve-large, resources: {VCPU: 8, MEMORY_MB: 64G}, devices: [3g.20gb]}
  - {name: serve-medium, resources: {VCPU: 4, MEMORY_MB: 32G}, devices: [2g.10gb]}
  - {name: serve-small, resources: {VCPU: 2, MEMORY_MB: 16G}, devices: [1g.5gb]}

  - {name: cad-1, resources: {VCPU: 8, MEMORY_MB: 32G}, devices: [L40S-24Q]}
  - {name: cad-2, resources: {VCPU: 4, MEMORY_MB: 16G}, devices: [L40S-12Q]}
  - {name: office-1, resources: {VCPU: 2, MEMORY_MB: 8G}, devices: [T4-2Q]}

  - {name: web-1, resources: {VCPU: 4, MEMORY_MB: 8G}, groups: [web]}
  - {name: web-2, resources: {VCPU: 4, MEMORY_MB: 8G}, groups: [web]}

  - {name: etcd-1, resources: {VCPU: 2, MEMORY_MB: 8G}, groups: [etcd]}
  - {name: etcd-2, resources: {VCPU: 2, MEMORY_MB: 8G}, groups: [etcd]}
  - {name: etcd-3, resources: {VCPU: 2, MEMORY_MB: 8G}, groups: [etcd]}
  - {name: etcd-4, resources: {VCPU: 2, MEMORY_MB: 8G}, groups: [etcd]}
