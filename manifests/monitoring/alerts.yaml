# A Prometheus rule file. docs/reference/alerts.md says what to do about each alert.
# "without (instance, pod)" lets an alert outlast a change of leader, and keeps labels such as "cluster".
groups:
  - name: whereabouts-operator
    rules:
      - alert: WhereaboutsNetworkNearlyFull
        expr: |
          max without (instance, pod) (1 - whereabouts_network_free / whereabouts_network_capacity) >= 0.9 < 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Network {{ $labels.network }} is {{ $value | humanizePercentage }} full.
          description: Run "whereaboutsctl check" for leaks. If there are none, add addresses.
      - alert: WhereaboutsNetworkFull
        expr: min without (instance, pod) (whereabouts_network_free) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Network {{ $labels.network }} has no free address.
          description: Run "whereaboutsctl pools {{ $labels.network }}" to see its pools.
      # A pool may fill up while its networks go on to another range.
      - alert: WhereaboutsPoolNearlyFull
        expr: |
          max without (instance, pod) (1 - whereabouts_ippool_free / whereabouts_ippool_capacity) >= 0.9 < 1
          unless max without (instance, pod) (whereabouts_ippool_fallback_free) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Pool {{ $labels.pool }} is {{ $value | humanizePercentage }} full.
          description: Run "whereaboutsctl check" for leaks. If there are none, add addresses.
      - alert: WhereaboutsPoolFull
        expr: |
          min without (instance, pod) (whereabouts_ippool_free) == 0
          unless max without (instance, pod) (whereabouts_ippool_fallback_free) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Pool {{ $labels.pool }} has no free address.
          description: Run "whereaboutsctl pools {{ $labels.pool }}" to see who has them.
      # The second term keeps one large rollout into a half-empty pool from looking like a trend.
      - alert: WhereaboutsPoolFillingFast
        expr: |
          min without (instance, pod) (predict_linear(whereabouts_ippool_free[1h], 4 * 3600)) < 0
          and min without (instance, pod) (delta(whereabouts_ippool_free[20m])) < 0
          and max without (instance, pod) (1 - whereabouts_ippool_free / whereabouts_ippool_capacity) >= 0.5 < 1
          unless max without (instance, pod) (whereabouts_ippool_fallback_free) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: At this rate pool {{ $labels.pool }} is full within four hours.
          description: Run "whereaboutsctl pools {{ $labels.pool }}" to see who takes them.
      - alert: WhereaboutsPoolNearSizeLimit
        expr: max without (instance, pod) (whereabouts_ippool_bytes) >= 1200000
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Pool {{ $labels.pool }} takes {{ $value | humanize }}B of the 1.5MB that it may.
          description: Move it to the address layout, or spread the addresses with node_slice_size or smaller ranges.
      - alert: WhereaboutsAddressPoolNearlyFull
        expr: |
          max without (instance, pod) (1 - whereabouts_addresspool_free / whereabouts_addresspool_capacity) >= 0.9
          unless max without (instance, pod) (whereabouts_addresspool_draining) == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: AddressPool {{ $labels.pool }} is {{ $value | humanizePercentage }} full.
          description: Run "whereaboutsctl check" for leaks. If there are none, add a range.
      - alert: WhereaboutsAddressPoolInvalid
        expr: max without (instance, pod) (whereabouts_addresspool_invalid) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: AddressPool {{ $labels.pool }} cannot be used.
          description: Its Ready condition names the field.
      - alert: WhereaboutsQuotaNearlyFull
        expr: |
          max without (instance, pod) (whereabouts_addresspool_quota_used / (whereabouts_addresspool_quota > 0)) >= 0.9
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Namespace {{ $labels.pod_namespace }} has {{ $value | humanizePercentage }} of its quota in {{ $labels.pool }}.
          description: Run "whereaboutsctl pools {{ $labels.pool }}" to see what it has.
      - alert: WhereaboutsHistoryFailing
        expr: max without (instance, pod) (whereabouts_history_failing) == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The operator cannot store history.
          description: The leader's log says why, under "cannot keep history".
      - alert: WhereaboutsDuplicateAddress
        expr: max without (instance, pod) (whereabouts_ippool_duplicate_addresses) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: An address of pool {{ $labels.pool }} has more than one owner.
          description: Run "whereaboutsctl check" to see the pods, and delete all but one.
      - alert: WhereaboutsNodeWithoutSlice
        expr: max without (instance, pod) (whereabouts_nodeslicepool_waiting_nodes) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: NodeSlicePool {{ $labels.pool }} has no slice for {{ $value }} of the nodes.
          description: Run "whereaboutsctl check" to see which. Widen the range or make the slices smaller.
      - alert: WhereaboutsOperatorDown
        expr: absent(whereabouts_operator_leader == 1)
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: No operator leads, or none is scraped.
          description: Leaked addresses are not freed and new nodes get no slice. Run "whereaboutsctl doctor".
      - alert: WhereaboutsOperatorStalled
        expr: |
          max without (controller, resource) (
            time() - whereabouts_cleanup_last_sweep_timestamp_seconds > 900
            or whereabouts_workqueue_oldest_seconds > 300
            or time() - whereabouts_watch_last_contact_timestamp_seconds{resource=~"pods|ippools"} > 300
          )
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The operator at {{ $labels.instance }} has been behind for {{ $value | humanizeDuration }}.
          description: Read its log, and run "whereaboutsctl doctor".
      # One that fails soon after each start is up at some scrapes.
      - alert: WhereaboutsControllerFailing
        expr: |
          max without (instance, pod) (
            increase(whereabouts_controller_failures_total[5m]) > 0 or whereabouts_controller_up == 0
          )
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The operator's {{ $labels.controller }} controller keeps failing, or has not started.
          description: Run "whereaboutsctl doctor" for the error, and read the leader's log.
      - alert: WhereaboutsPoolNotSynced
        expr: max without (instance, pod) (whereabouts_netbox_synced == 0 or whereabouts_openstack_synced == 0)
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: AddressPool {{ $labels.pool }} is not in step with NetBox or OpenStack.
          description: Pods get addresses by what was last known. Run "whereaboutsctl doctor" for the cause.
      - alert: WhereaboutsOutsideClash
        expr: max without (instance, pod) (whereabouts_netbox_clashes > 0 or whereabouts_openstack_clashes > 0)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: AddressPool {{ $labels.pool }} has given an address that someone has in NetBox or OpenStack.
          description: Run "whereaboutsctl doctor" for the addresses, and move one of the two owners.
      - alert: WhereaboutsLoadBalancerWaiting
        expr: max without (instance, pod, state) (whereabouts_load_balancer_services{state="waiting"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A load balancer does not get the address that it asks for.
          description: Run "whereaboutsctl doctor" for the Service and the cause.
      - alert: WhereaboutsCertificateExpiring
        expr: |
          min without (instance, pod) (whereabouts_webhook_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The webhook's certificate has less than 14 days left.
          description: The operator renews its own 90 days ahead. Read its log to see why it has not.
  - name: whereabouts-agent
    rules:
      - alert: WhereaboutsAddsFailing
        expr: |
          sum without (result) (rate(whereabouts_agent_calls_total{verb="ADD", result=~"error|busy|abandoned"}[5m]))
          / sum without (result) (rate(whereabouts_agent_calls_total{verb="ADD", result!="declined"}[5m])) > 0.1
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: '{{ $value | humanizePercentage }} of ADDs fail at {{ $labels.instance }}.'
          description: The events of the waiting pods have the reason. Run "whereaboutsctl doctor".
      - alert: WhereaboutsAddsSlow
        expr: |
          histogram_quantile(0.9, rate(whereabouts_agent_call_duration_seconds_bucket{verb="ADD"}[10m])) > 5
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: One ADD in ten at {{ $labels.instance }} takes over {{ $value | humanizeDuration }}.
          description: Look at the API server's latency, and at the size of the pools with "whereaboutsctl pools -o wide".
      - alert: WhereaboutsAddressClash
        expr: whereabouts_agent_address_clashes > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: A pod at {{ $labels.instance }} has an address that the records give to another.
          description: The installer's log on that node names both. Delete one of the two pods.
      - alert: WhereaboutsNodeCannotWrite
        expr: whereabouts_agent_write_failing == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The {{ $labels.file }} cannot be written at {{ $labels.instance }}.
          description: Free the node's disk, or make it writable. Run "whereaboutsctl doctor".
