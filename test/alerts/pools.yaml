# Run by `npm run test:alerts`. Each case has a series that must fire beside one that must not.
rule_files: [../../manifests/monitoring/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a pool is nearly full from 90 per cent, across a change of leader, and a full one has an alert of its own
    interval: 1m
    input_series:
      - { series: 'whereabouts_ippool_capacity{pool="tight", instance="a"}', values: '200x9 stale' }
      - { series: 'whereabouts_ippool_free{pool="tight", instance="a"}', values: '20x9 stale' }
      - { series: 'whereabouts_ippool_capacity{pool="tight", instance="b"}', values: '_x10 200x10' }
      - { series: 'whereabouts_ippool_free{pool="tight", instance="b"}', values: '_x10 20x10' }
      - { series: 'whereabouts_ippool_capacity{pool="roomy"}', values: '200x20' }
      - { series: 'whereabouts_ippool_free{pool="roomy"}', values: '21x20' }
      - { series: 'whereabouts_ippool_capacity{pool="full"}', values: '200x20' }
      - { series: 'whereabouts_ippool_free{pool="full"}', values: '0x20' }
      - { series: 'whereabouts_ippool_fallback_free{pool="full"}', values: '0x20' }
      - { series: 'whereabouts_ippool_capacity{pool="outgrown"}', values: '200x20' }
      - { series: 'whereabouts_ippool_free{pool="outgrown"}', values: '0x20' }
      - { series: 'whereabouts_ippool_fallback_free{pool="outgrown"}', values: '254x20' }
      - { series: 'whereabouts_ippool_capacity{pool="first"}', values: '200x20' }
      - { series: 'whereabouts_ippool_free{pool="first"}', values: '5x20' }
      - { series: 'whereabouts_ippool_fallback_free{pool="first"}', values: '254x20' }
    alert_rule_test:
      - { alertname: WhereaboutsPoolNearlyFull, eval_time: 14m, exp_alerts: [] }
      - alertname: WhereaboutsPoolNearlyFull
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, pool: tight }
            exp_annotations:
              summary: Pool tight is 90% full.
              description: Run "whereaboutsctl check" for leaks. If there are none, add addresses.
      - alertname: WhereaboutsPoolFull
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, pool: full }
            exp_annotations:
              summary: Pool full has no free address.
              description: Run "whereaboutsctl pools full" to see who has them.

  - name: a network is nearly full or full, whatever room its pool has
    interval: 1m
    input_series:
      - { series: 'whereabouts_network_capacity{network="shop/tight"}', values: '10x20' }
      - { series: 'whereabouts_network_free{network="shop/tight"}', values: '1x20' }
      - { series: 'whereabouts_network_capacity{network="shop/roomy"}', values: '10x20' }
      - { series: 'whereabouts_network_free{network="shop/roomy"}', values: '2x20' }
      - { series: 'whereabouts_network_capacity{network="shop/full"}', values: '10x20' }
      - { series: 'whereabouts_network_free{network="shop/full"}', values: '0x20' }
    alert_rule_test:
      - alertname: WhereaboutsNetworkNearlyFull
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, network: shop/tight }
            exp_annotations:
              summary: Network shop/tight is 90% full.
              description: Run "whereaboutsctl check" for leaks. If there are none, add addresses.
      - alertname: WhereaboutsNetworkFull
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, network: shop/full }
            exp_annotations:
              summary: Network shop/full has no free address.
              description: Run "whereaboutsctl pools shop/full" to see its pools.

  - name: a steady leak fills fast; a slow one and a single rollout do not
    interval: 1m
    input_series:
      - { series: 'whereabouts_ippool_capacity{pool="leaking"}', values: '254x90' }
      - { series: 'whereabouts_ippool_free{pool="leaking"}', values: '150-1x90' }
      - { series: 'whereabouts_ippool_capacity{pool="first"}', values: '254x90' }
      - { series: 'whereabouts_ippool_free{pool="first"}', values: '150-1x90' }
      - { series: 'whereabouts_ippool_fallback_free{pool="first"}', values: '254x90' }
      - { series: 'whereabouts_ippool_capacity{pool="slow"}', values: '254x90' }
      - { series: 'whereabouts_ippool_free{pool="slow"}', values: '120-0.1x90' }
      - { series: 'whereabouts_ippool_capacity{pool="rollout"}', values: '254x90' }
      - { series: 'whereabouts_ippool_free{pool="rollout"}', values: '250x30 60x60' }
    alert_rule_test:
      - alertname: WhereaboutsPoolFillingFast
        eval_time: 65m
        exp_alerts:
          - exp_labels: { severity: warning, pool: leaking }
            exp_annotations:
              summary: At this rate pool leaking is full within four hours.
              description: Run "whereaboutsctl pools leaking" to see who takes them.

  - name: a large pool, a lasting duplicate and a node without a slice
    interval: 1m
    input_series:
      - { series: 'whereabouts_ippool_bytes{pool="large"}', values: '1300000x20' }
      - { series: 'whereabouts_ippool_bytes{pool="small"}', values: '1100000x20' }
      - { series: 'whereabouts_ippool_duplicate_addresses{pool="lasting"}', values: '1x20' }
      - { series: 'whereabouts_ippool_duplicate_addresses{pool="passing"}', values: '0 0 0 1 0x16' }
      - { series: 'whereabouts_nodeslicepool_waiting_nodes{pool="short"}', values: '2x20' }
      - { series: 'whereabouts_nodeslicepool_waiting_nodes{pool="enough"}', values: '0x20' }
    alert_rule_test:
      - alertname: WhereaboutsPoolNearSizeLimit
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, pool: large }
            exp_annotations:
              summary: Pool large takes 1.3MB of the 1.5MB that it may.
              description: Move it to the address layout, or spread the addresses with node_slice_size or smaller ranges.
      - alertname: WhereaboutsDuplicateAddress
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, pool: lasting }
            exp_annotations:
              summary: An address of pool lasting has more than one owner.
              description: Run "whereaboutsctl check" to see the pods, and delete all but one.
      - alertname: WhereaboutsNodeWithoutSlice
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: warning, pool: short }
            exp_annotations:
              summary: NodeSlicePool short has no slice for 2 of the nodes.
              description: Run "whereaboutsctl check" to see which. Widen the range or make the slices smaller.

  - name: an AddressPool is nearly full unless it drains, a quota counts unless it is 0, and faults are reported
    interval: 1m
    input_series:
      - { series: 'whereabouts_addresspool_capacity{pool="tight"}', values: '10x20' }
      - { series: 'whereabouts_addresspool_free{pool="tight"}', values: '0x20' }
      - { series: 'whereabouts_addresspool_draining{pool="tight"}', values: '0x20' }
      - { series: 'whereabouts_addresspool_capacity{pool="old"}', values: '10x20' }
      - { series: 'whereabouts_addresspool_free{pool="old"}', values: '0x20' }
      - { series: 'whereabouts_addresspool_draining{pool="old"}', values: '1x20' }
      - { series: 'whereabouts_addresspool_invalid{pool="tight"}', values: '0x20' }
      - { series: 'whereabouts_addresspool_invalid{pool="bad"}', values: '1x20' }
      - { series: 'whereabouts_addresspool_quota{pool="tight", pod_namespace="red"}', values: '10x20' }
      - { series: 'whereabouts_addresspool_quota_used{pool="tight", pod_namespace="red"}', values: '9x20' }
      - { series: 'whereabouts_addresspool_quota{pool="tight", pod_namespace="barred"}', values: '0x20' }
      - { series: 'whereabouts_addresspool_quota_used{pool="tight", pod_namespace="barred"}', values: '1x20' }
      - { series: 'whereabouts_history_failing{cluster="a"}', values: '1x20' }
      - { series: 'whereabouts_history_failing{cluster="b"}', values: '0x20' }
    alert_rule_test:
      - alertname: WhereaboutsAddressPoolNearlyFull
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, pool: tight }
            exp_annotations:
              summary: AddressPool tight is 100% full.
              description: Run "whereaboutsctl check" for leaks. If there are none, add a range.
      - alertname: WhereaboutsAddressPoolInvalid
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, pool: bad }
            exp_annotations:
              summary: AddressPool bad cannot be used.
              description: Its Ready condition names the field.
      - alertname: WhereaboutsQuotaNearlyFull
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, pool: tight, pod_namespace: red }
            exp_annotations:
              summary: Namespace red has 90% of its quota in tight.
              description: Run "whereaboutsctl pools tight" to see what it has.
      - alertname: WhereaboutsHistoryFailing
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, cluster: a }
            exp_annotations:
              summary: The operator cannot store history.
              description: The leader's log says why, under "cannot keep history".
