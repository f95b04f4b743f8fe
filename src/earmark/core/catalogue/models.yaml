# The built-in card models. docs/concepts.md gives the sources, and how to add a model.
#
# memory     slots of 1 GiB
# sizes      GiB: the most instances in equal-size mode
# series     letter: its smallest size, or a list of its sizes. A profile is PREFIX-<GiB><letter>.
# mixed      whether the card has mixed-size mode. `mixed_1g` replaces the computed starts of the 1 GiB size.
# mig        profile: [slots, starts, the most instances], on a row of `mig_slots` memory slices
T4:
  memory: 16
  sizes: &sizes_16 {1: 16, 2: 8, 4: 4, 8: 2, 16: 1}
  series: &graphics {Q: 1, A: 1, B: [1, 2], C: 4}
V100:
  memory: 16
  sizes: *sizes_16
  series: *graphics
V100D:
  memory: 32
  sizes: {1: 32, 2: 16, 4: 8, 8: 4, 16: 2, 32: 1}
  series: *graphics
A10:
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
  memory: 48
  sizes: &sizes_48 {1: 32, 2: 24, 3: 16, 4: 12, 6: 8, 8: 6, 12: 4, 16: 3, 24: 2, 48: 1}
  series: *graphics
  mixed: true
  mixed_1g: [0, 2, 3, 5, 6, 9, 11, 12, 14, 15, 17, 18, 20, 21, 23,
             24, 26, 27, 29, 30, 33, 35, 36, 38, 39, 41, 42, 44, 45, 47]
A100-40GB:
  prefix: A100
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
  prefix: A100D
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
  prefix: H100
  memory: 80
  sizes: {4: 20, 5: 16, 8: 10, 10: 8, 16: 5, 20: 4, 40: 2, 80: 1}
  series: *compute
  mixed: true
  mig_slots: 8
  mig: *mig_80
L4:
  memory: 24
  sizes: *sizes_24
  series: *graphics
  mixed: true
L40S:
  memory: 48
  sizes: *sizes_48
  series: *graphics
  mixed: true
  mixed_1g: [0, 5, 6, 11, 12, 17, 18, 23, 24, 29, 30, 35, 36, 41, 42, 47]
