# Guarantees to try on jobs.csv, with `earmark replay`.
projects:
  - {name: vision, guarantee: {GPU: 12}}
  - {name: speech, guarantee: {GPU: 4}}
