# The built-in card models. docs/cards.md gives the sources, and how to add a model.
#
# memory     slots of 1 GiB
# sizes      GiB: the most instances in equal-size mode
# series     letter: its smallest size, or a list of its sizes. A profile is PREFIX-<GiB><letter>.
# prefixes   how its profiles begin, if not with the model's name. With `shared_prefix`, other boards' do too.
# mixed      whether the card has mixed-size mode. `mixed_1g` replaces the computed starts of the 1 GiB size.
# spread     whether the instances of a size start at even distances in both modes, as on Blackwell
# mig        profile: [slots, starts, the most instances], on a row of `mig_slots` memory slices
# like       the model whose figures it has, and under whose name it is passed through
# pci        its PCI device ids
# also       its other names, as nvidia-smi and people spell them
# late       types that older drivers and agents lack. An agent's card offers one only if the agent names it.
T4:
  pci: [1eb8]
  memory: 16
  sizes: &sizes_16 {1: 16, 2: 8, 4: 4, 8: 2, 16: 1}
  series: &graphics {Q: 1, A: 1, B: [1, 2], C: 4}
V100:
  pci: [1db4]
  also: [V100 PCIe 16GB]
  memory: 16
  sizes: *sizes_16
  series: *graphics
V100D:
  pci: [1db6]
  also: [V100 32GB, V100 PCIe 32GB]
  memory: 32
  sizes: {1: 32, 2: 16, 4: 8, 8: 4, 16: 2, 32: 1}
  series: *graphics
A10:
  pci: ["2236"]
  memory: 24
  sizes: &sizes_24 {1: 24, 2: 12, 3: 8, 4: 6, 6: 4, 8: 3, 12: 2, 24: 1}
  series: *graphics
  mixed: true
A16:
  memory: 16
  sizes: *sizes_16
  series: *graphics
  mixed: true
A30:
  pci: [20b7]
  memory: 24
  sizes: {4: 6, 6: 4, 8: 3, 12: 2, 24: 1}
  series: &compute {C: 4}
  mixed: true
  mig_slots: 4
  mig:
    1g.6gb: [1, [0, 1, 2, 3], 4]
    1g.6gb+me: [1, [0, 1, 2, 3], 1]
    2g.12gb: [2, [0, 2], 2]
    2g.12gb+me: [2, [0, 2], 1]
    4g.24gb: [4, [0], 1]
A40:
  pci: ["2235"]
  memory: 48
  sizes: &sizes_48 {1: 32, 2: 24, 3: 16, 4: 12, 6: 8, 8: 6, 12: 4, 16: 3, 24: 2, 48: 1}
  series: *graphics
  mixed: true
  mixed_1g: [0, 2, 3, 5, 6, 9, 11, 12, 14, 15, 17, 18, 20, 21, 23,
             24, 26, 27, 29, 30, 33, 35, 36, 38, 39, 41, 42, 44, 45, 47]
A100-40GB:
  pci: [20b1, 20f1]
  also: [A100 PCIe 40GB]
  prefixes: [A100]
  memory: 40
  sizes: {4: 10, 5: 8, 8: 5, 10: 4, 20: 2, 40: 1}
  series: *compute
  mixed: true
  mig_slots: 8
  mig:
    1g.5gb: &one [1, [0, 1, 2, 3, 4, 5, 6], 7]
    1g.5gb+me: &one_me [1, [0, 1, 2, 3, 4, 5, 6], 1]
    1g.10gb: &one_wide [2, [0, 2, 4, 6], 4]
    2g.10gb: &two [2, [0, 2, 4], 3]
    3g.20gb: &three [4, [0, 4], 2]
    4g.20gb: &four [4, [0], 1]
    7g.40gb: &seven [8, [0], 1]
A100-80GB:
  pci: [20b5]
  also: [A100 PCIe 80GB, A100D]
  prefixes: [A100D]
  memory: 80
  sizes: {4: 20, 8: 10, 10: 8, 16: 5, 20: 4, 40: 2, 80: 1}
  series: *compute
  mixed: true
  mig_slots: 8
  mig: &mig_80
    1g.10gb: *one
    1g.10gb+me: *one_me
    1g.20gb: *one_wide
    2g.20gb: *two
    3g.40gb: *three
    4g.40gb: *four
    7g.80gb: *seven
H100-80GB:
  pci: ["2331"]
  also: [H100 PCIe, H100 PCIe 80GB]
  prefixes: [H100]
  memory: 80
  sizes: {4: 20, 5: 16, 8: 10, 10: 8, 16: 5, 20: 4, 40: 2, 80: 1}
  series: *compute
  mixed: true
  mig_slots: 8
  mig: *mig_80
L4:
  pci: [27b8]
  memory: 24
  sizes: *sizes_24
  series: *graphics
  mixed: true
L40S:
  pci: [26b9]
  memory: 48
  sizes: *sizes_48
  series: {Q: 1, A: 1, B: [1, 2, 3], C: 4}
  late: [L40S-3B]
  mixed: true
  mixed_1g: &starts_1g_ada [0, 5, 6, 11, 12, 17, 18, 23, 24, 29, 30, 35, 36, 41, 42, 47]
L40:
  pci: [26b5]
  memory: 48
  sizes: *sizes_48
  series: *graphics
  mixed: true
  mixed_1g: *starts_1g_ada
RTX6000-Ada:
  pci: [26b1]
  memory: 48
  sizes: *sizes_48
  series: *graphics
  mixed: true
  mixed_1g: *starts_1g_ada
# The A2 and the A16 have one PCI id between them, so neither is known by it.
A2:
  memory: 16
  sizes: *sizes_16
  series: *graphics
H100-NVL:
  pci: ["2321"]
  also: [H100L, H100 94GB]
  prefixes: [H100L]
  memory: 94
  sizes: {4: 23, 6: 15, 11: 8, 15: 6, 23: 4, 47: 2, 94: 1}
  series: *compute
  mixed: true
  mig_slots: 8
  mig:
    1g.12gb: *one
    1g.12gb+me: *one_me
    1g.24gb: *one_wide
    2g.24gb: *two
    3g.47gb: *three
    4g.47gb: *four
    7g.94gb: *seven
H200:
  pci: ["2335", 233b]
  also: [H200X, H200 NVL, H200 SXM, H200 NVL 141GB, H200 SXM 141GB]
  prefixes: [H200, H200X]
  memory: 141
  sizes: {4: 32, 7: 20, 8: 16, 14: 10, 17: 8, 28: 5, 35: 4, 70: 2, 141: 1}
  series: *compute
  mixed: true
  mig_slots: 8
  mig:
    1g.18gb: *one
    1g.18gb+me: *one_me
    1g.35gb: *one_wide
    2g.35gb: *two
    3g.71gb: *three
    4g.71gb: *four
    7g.141gb: *seven
B200:
  pci: ["2901"]
  also: [B200X, B200 SXM, B200 SXM 180GB]
  prefixes: [B200X]
  memory: 180
  sizes: {180: 1}
  series: *compute
  mig_slots: 8
  mig:
    1g.23gb: *one
    1g.23gb+me: *one_me
    1g.45gb: *one_wide
    2g.45gb: *two
    3g.90gb: *three
    4g.90gb: *four
    7g.180gb: *seven
RTX-PRO-6000:
  pci: [2bb5]
  also: [RTX PRO 6000 Server, RTX PRO 6000 Blackwell, RTX PRO 6000 Blackwell Server, RTX PRO 6000 Blackwell DC]
  prefixes: [DC]
  shared_prefix: true
  memory: 96
  sizes: {3: 32, 4: 24, 6: 16, 8: 12, 12: 8, 16: 6, 24: 4, 32: 3, 48: 2, 96: 1}
  series: {Q: 3, C: 8}
  mixed: true
  spread: true
  mig_slots: 4
  mig:
    1g.24gb: [1, [0, 1, 2, 3], 4]
    2g.48gb: [2, [0, 2], 2]
    4g.96gb: [4, [0], 1]
V100-SXM-16GB: {like: V100, prefixes: [V100X], pci: [1db1], also: [V100X]}
V100-SXM-32GB: {like: V100D, prefixes: [V100DX], pci: [1db5], also: [V100DX]}
A100-SXM-40GB: {like: A100-40GB, prefixes: [A100X], pci: [20b0], also: [A100X]}
A100-SXM-80GB: {like: A100-80GB, prefixes: [A100DX], pci: [20b2], also: [A100DX]}
H100-SXM: {like: H100-80GB, prefixes: [H100XM], pci: ["2330"], also: [H100XM, H100 80GB HBM3, H100 SXM 80GB HBM3]}
H100-SXM-94GB: {like: H100-NVL, prefixes: [H100XL], pci: ["2339"], also: [H100XL]}
