rule_files: [../../manifests/monitoring/alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - { series: 'whereabouts_netbox_synced{pool="good"}', values: '1x20' }
      - { series: 'whereabouts_netbox_synced{pool="both"}', values: '1x20' }
      - { series: 'whereabouts_openstack_synced{pool="both"}', values: '0x20' }
      - { series: 'whereabouts_netbox_clashes{pool="both"}', values: '2x20' }
      - { series: 'whereabouts_openstack_clashes{pool="good"}', values: '0x20' }
      - { series: 'whereabouts_load_balancer_services{cluster="a", state="waiting"}', values: '1x20' }
      - { series: 'whereabouts_load_balancer_services{cluster="b", state="waiting"}', values: '0x20' }
      - { series: 'whereabouts_load_balancer_services{cluster="b", state="assigned"}', values: '3x20' }
    alert_rule_test:
      - alertname: WhereaboutsPoolNotSynced
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, pool: both }
            exp_annotations:
              summary: AddressPool both is not in step with NetBox or OpenStack.
              description: Pods get addresses by what was last known. Run "whereaboutsctl doctor" for the cause.
      - alertname: WhereaboutsOutsideClash
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, pool: both }
            exp_annotations:
              summary: AddressPool both has given an address that someone has in NetBox or OpenStack.
              description: Run "whereaboutsctl doctor" for the addresses, and move one of the two owners.
      - alertname: WhereaboutsLoadBalancerWaiting
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, cluster: a }
            exp_annotations:
              summary: A load balancer does not get the address that it asks for.
              description: Run "whereaboutsctl doctor" for the Service and the cause.
