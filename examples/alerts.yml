# Prometheus alert rules for Earmark, for a scrape job named earmark. The thresholds are places to start.
# Every replica reports the same fleet, so figures about the fleet are taken with max, and not summed.
# docs/runbook.md says what to do about each alert.
groups:
  - name: earmark
    rules:
      - alert: EarmarkDown
        expr: max(up{job="earmark"}) == 0 or absent(up{job="earmark"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No Earmark replica answers, so no VM can be placed.

      - alert: EarmarkReplicaCutOff
        expr: earmark_replica_lag_seconds > 30
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has not heard from its database for {{ $value | humanizeDuration }}."

      - alert: EarmarkDatabaseErrors
        expr: increase(earmark_database_errors_total[10m]) > 5
        labels: {severity: warning}
        annotations:
          summary: "The database fails calls from {{ $labels.instance }}. If only writes fail, check its disk."

      - alert: EarmarkSlowCommits
        expr: histogram_quantile(0.99, rate(earmark_stage_seconds_bucket{stage="confirm"}[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Round trips from {{ $labels.instance }} to the database take {{ $value | humanizeDuration }}."

      - alert: EarmarkRefusing
        expr: >
          sum(rate(earmark_decisions_total{outcome="refused"}[15m]))
          / sum(rate(earmark_decisions_total[15m])) > 0.2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests find no place. The label cause says why."

      - alert: EarmarkHardRuleBroken
        expr: max by (kind) (earmark_violations{rule="hard"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} hard {{ $labels.kind }} rules stand broken. Run earmark violations."

      - alert: EarmarkAgentSilent
        expr: max(earmark_agents_silent) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} hosts have a silent agent, and take nothing new. Their claims stay charged."

      - alert: EarmarkDeviceQuarantined
        expr: max(earmark_devices_unclaimed{state="quarantined"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} released devices could not be removed. Run earmark host list to find them."

      - alert: EarmarkCardFailed
        expr: max(earmark_cards{state="failed"}) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} cards have failed. Run earmark card list --state failed for the reasons and the claims."

      - alert: EarmarkCardUnusable
        expr: max by (state) (earmark_cards{state=~"unavailable|changing"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} cards stay {{ $labels.state }}. Run earmark card list --state {{ $labels.state }}."

      - alert: EarmarkRolloutFailed
        expr: max(earmark_rollout_hosts{step="failed"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} hosts have failed in a rollout, and stay out of service. Run earmark rollout list."

      - alert: EarmarkNearlyFull
        expr: max by (resource) (earmark_resource_used / earmark_resource_capacity) > 0.9
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ $labels.resource }} is claimed."

      - alert: EarmarkProjectNearLimit
        expr: max by (project, key) (earmark_project_used / (earmark_project_limit > 0)) > 0.9
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.project }} holds {{ $value | humanizePercentage }} of its limit of {{ $labels.key }}."

      - alert: EarmarkGuaranteeIdle
        expr: max by (project, key) (earmark_project_used / (earmark_project_guarantee > 0)) < 0.25
        for: 7d
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.project }} has left most of its guarantee of {{ $labels.key }} idle for a week."

      - alert: EarmarkProfileStranded
        expr: >
          max by (profile) (earmark_devices_stranded{cause="geometry"}) > 0
          and max by (profile) (earmark_devices_available) == 0
          and max by (profile) (earmark_devices_used) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "No {{ $labels.profile }} fits, though free slots would make {{ $value }}. A make-room plan may help."

      - alert: EarmarkLongWait
        expr: max(earmark_longest_wait_seconds) > 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A request has waited for {{ $value | humanizeDuration }}. Run earmark queue for the reason."

      - alert: EarmarkManyEvictions
        expr: sum(increase(earmark_eviction_notices_total{cause!="duration"}[1h])) > 50
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanize }} claims were told to leave within an hour, and may have lost their work."

      - alert: EarmarkOverstay
        expr: max(earmark_claims_overstaying) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} claims are past the deadline of their notice. Run earmark violations."

      - alert: EarmarkBookingWithoutRoom
        expr: max(earmark_bookings_without_room) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} bookings have lost their room, and will not start as things stand. Run earmark queue."
