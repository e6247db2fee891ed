# Run by `npm run test:alerts`. Time starts at 0, so a timestamp that keeps up grows by 60 each minute.
rule_files: [../../manifests/monitoring/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: the operator is down when only followers are left
    interval: 1m
    input_series:
      - { series: 'whereabouts_operator_leader{instance="a"}', values: '1x14 stale' }
      - { series: 'whereabouts_operator_leader{instance="b"}', values: '0x30' }
    alert_rule_test:
      - { alertname: WhereaboutsOperatorDown, eval_time: 24m, exp_alerts: [] }
      - alertname: WhereaboutsOperatorDown
        eval_time: 26m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: No operator leads, or none is scraped.
              description: Leaked addresses are not freed and new nodes get no slice. Run "whereaboutsctl doctor".

  - name: it is stalled by its sweep, a queue or a watch that it needs
    interval: 1m
    input_series:
      - { series: 'whereabouts_cleanup_last_sweep_timestamp_seconds{instance="well"}', values: '0+60x30' }
      - {
          series: 'whereabouts_workqueue_oldest_seconds{instance="well", controller="ippool"}',
          values: '5x30',
        }
      - series: 'whereabouts_watch_last_contact_timestamp_seconds{instance="well", resource="ipamclaims"}'
        values: '0x30'
      - { series: 'whereabouts_cleanup_last_sweep_timestamp_seconds{instance="sweep"}', values: '0x30' }
      - {
          series: 'whereabouts_workqueue_oldest_seconds{instance="queue", controller="ippool"}',
          values: '0+60x30',
        }
      - series: 'whereabouts_watch_last_contact_timestamp_seconds{instance="watch", resource="pods"}'
        values: '0x30'
    alert_rule_test:
      - alertname: WhereaboutsOperatorStalled
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: warning, instance: queue }
            exp_annotations:
              summary: The operator at queue has been behind for 30m 0s.
              description: &stalled Read its log, and run "whereaboutsctl doctor".
          - exp_labels: { severity: warning, instance: sweep }
            exp_annotations:
              summary: The operator at sweep has been behind for 30m 0s.
              description: *stalled
          - exp_labels: { severity: warning, instance: watch }
            exp_annotations:
              summary: The operator at watch has been behind for 30m 0s.
              description: *stalled

  - name: a controller fails again and again, or never starts; one failure is no alert
    interval: 1m
    input_series:
      - { series: 'whereabouts_controller_up{controller="well"}', values: '1x20' }
      - { series: 'whereabouts_controller_failures_total{controller="well"}', values: '0x20' }
      - { series: 'whereabouts_controller_up{controller="once"}', values: '1 1 0 1x17' }
      - { series: 'whereabouts_controller_failures_total{controller="once"}', values: '0 0 1x18' }
      - { series: 'whereabouts_controller_up{controller="flapping"}', values: '1x20' }
      - {
          series: 'whereabouts_controller_failures_total{controller="flapping"}',
          values: '0 1 1 1 2 2 2 3 3 3 4 4 4 5 5 5',
        }
      - { series: 'whereabouts_controller_up{controller="waiting"}', values: '0x20' }
      - { series: 'whereabouts_controller_failures_total{controller="waiting"}', values: '0x20' }
    alert_rule_test:
      - { alertname: WhereaboutsControllerFailing, eval_time: 9m, exp_alerts: [] }
      - alertname: WhereaboutsControllerFailing
        eval_time: 13m
        exp_alerts:
          - exp_labels: { severity: warning, controller: flapping }
            exp_annotations:
              summary: The operator's flapping controller keeps failing, or has not started.
              description: &failing Run "whereaboutsctl doctor" for the error, and read the leader's log.
          - exp_labels: { severity: warning, controller: waiting }
            exp_annotations:
              summary: The operator's waiting controller keeps failing, or has not started.
              description: *failing

  - name: the certificate alert starts 14 days before the end
    interval: 1m
    input_series:
      - { series: whereabouts_webhook_certificate_expiry_timestamp_seconds, values: '1211400x60' }
    alert_rule_test:
      - { alertname: WhereaboutsCertificateExpiring, eval_time: 44m, exp_alerts: [] }
      - alertname: WhereaboutsCertificateExpiring
        eval_time: 47m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: The webhook's certificate has less than 14 days left.
              description: The operator renews its own 90 days ahead. Read its log to see why it has not.

  - name: ADDs fail on one node; a declined call and a failed DEL are no failed ADD
    interval: 1m
    input_series:
      - {
          series: 'whereabouts_agent_calls_total{instance="bad", verb="ADD", result="ok"}',
          values: '0+30x20',
        }
      - {
          series: 'whereabouts_agent_calls_total{instance="bad", verb="ADD", result="error"}',
          values: '0+10x20',
        }
      - {
          series: 'whereabouts_agent_calls_total{instance="good", verb="ADD", result="ok"}',
          values: '0+30x20',
        }
      - {
          series: 'whereabouts_agent_calls_total{instance="good", verb="ADD", result="error"}',
          values: '0+1x20',
        }
      - {
          series: 'whereabouts_agent_calls_total{instance="good", verb="ADD", result="declined"}',
          values: '0+30x20',
        }
      - {
          series: 'whereabouts_agent_calls_total{instance="good", verb="DEL", result="error"}',
          values: '0+30x20',
        }
    alert_rule_test:
      - alertname: WhereaboutsAddsFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: critical, instance: bad, verb: ADD }
            exp_annotations:
              summary: 25% of ADDs fail at bad.
              description: The events of the waiting pods have the reason. Run "whereaboutsctl doctor".

  - name: ADDs are slow on one node
    interval: 1m
    input_series:
      - series: 'whereabouts_agent_call_duration_seconds_bucket{instance="slow", verb="ADD", le="5"}'
        values: '0+5x20'
      - series: 'whereabouts_agent_call_duration_seconds_bucket{instance="slow", verb="ADD", le="10"}'
        values: '0+10x20'
      - series: 'whereabouts_agent_call_duration_seconds_bucket{instance="slow", verb="ADD", le="+Inf"}'
        values: '0+10x20'
      - series: 'whereabouts_agent_call_duration_seconds_bucket{instance="quick", verb="ADD", le="5"}'
        values: '0+19x20'
      - series: 'whereabouts_agent_call_duration_seconds_bucket{instance="quick", verb="ADD", le="+Inf"}'
        values: '0+20x20'
    alert_rule_test:
      - alertname: WhereaboutsAddsSlow
        eval_time: 18m
        exp_alerts:
          - exp_labels: { severity: warning, instance: slow, verb: ADD }
            exp_annotations:
              summary: One ADD in ten at slow takes over 9s.
              description: Look at the API server's latency, and at the size of the pools with "whereaboutsctl pools -o wide".

  - name: a clash lasts on one node, and passes on another
    interval: 1m
    input_series:
      - { series: 'whereabouts_agent_address_clashes{instance="lasting"}', values: '0 1 1 1 1 1' }
      - { series: 'whereabouts_agent_address_clashes{instance="passing"}', values: '0 1 0 0 0 1' }
    alert_rule_test:
      - alertname: WhereaboutsAddressClash
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, instance: lasting }
            exp_annotations:
              summary: A pod at lasting has an address that the records give to another.
              description: The installer's log on that node names both. Delete one of the two pods.

  - name: one file cannot be written
    interval: 1m
    input_series:
      - { series: 'whereabouts_agent_write_failing{instance="full", file="journal"}', values: '1x10' }
      - { series: 'whereabouts_agent_write_failing{instance="full", file="kubeconfig"}', values: '0x10' }
    alert_rule_test:
      - alertname: WhereaboutsNodeCannotWrite
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: warning, instance: full, file: journal }
            exp_annotations:
              summary: The journal cannot be written at full.
              description: Free the node's disk, or make it writable. Run "whereaboutsctl doctor".
