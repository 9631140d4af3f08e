# Without prometheus-operator, the value of `spec` is a valid rule file.
# Other controllers serve metrics of the same names. The join with portico_build_info excludes those.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: portico
spec:
  groups:
    - name: portico
      rules:
        - alert: PorticoAbsent
          expr: absent(portico_build_info)
          for: 10m
          labels: { severity: critical }
          annotations:
            summary: No Portico is being scraped
            description: Existing routes keep serving, but no change is reconciled. Check the Deployment and its pods.

        - alert: PorticoDown
          expr: max by (job) (max_over_time(portico_build_info[6h])) unless on (job) portico_build_info
          for: 10m
          labels: { severity: critical }
          annotations:
            summary: No pod of {{ $labels.job }} responds
            description: Its shard is not reconciled. If it was removed on purpose, this alert resolves after six hours.

        - alert: PorticoNoLeader
          expr: max by (namespace, name) (leader_election_master_status and on (job, instance) portico_build_info) == 0
          for: 5m
          labels: { severity: critical }
          annotations:
            summary: No Portico holds Lease {{ $labels.name }}
            description: The upstream controller may still hold it, or the controller is not ready. The log says which.

        - alert: PorticoControllerNotReady
          expr: max by (job, controller) (portico_controller_ready) == 0
          for: 10m
          labels: { severity: warning }
          annotations:
            summary: The {{ $labels.controller }} controller cannot read what it needs
            description: A CRD or an RBAC permission is missing. The log names it.

        - alert: PorticoRestarting
          expr: changes(process_start_time_seconds[30m]) > 2 and on (job, instance) portico_build_info
          labels: { severity: warning }
          annotations:
            summary: Portico at {{ $labels.instance }} keeps restarting
            description: Look at the container's last state, which shows the end of its log or a lack of memory.

        # The window is longer than the longest delay between retries.
        - alert: PorticoReconcilesFailing
          expr: >-
            sum by (job, controller) (
              increase(controller_runtime_reconcile_errors_total[5m]) and on (job, instance) portico_build_info
            ) > 0
          for: 30m
          labels: { severity: warning }
          annotations:
            summary: The {{ $labels.controller }} controller has been failing for half an hour
            description: Warning Events name the objects and the causes.

        - alert: PorticoUnexpectedError
          expr: >-
            sum by (job, controller) (
              increase(controller_runtime_reconcile_panics_total[20m]) and on (job, instance) portico_build_info
            ) > 0
          labels: { severity: warning }
          annotations:
            summary: The {{ $labels.controller }} controller threw an unexpected error
            description: Other objects are not affected. The log has the object and the stack.

        - alert: PorticoQueueStuck
          expr: >-
            max by (job, controller) (
              workqueue_longest_running_processor_seconds and on (job, instance) portico_build_info
            ) > 900
          for: 5m
          labels: { severity: warning }
          annotations:
            summary: One reconcile of {{ $labels.controller }} has run for over 15 minutes
            description: It waits for the API server or an outside service. Deleting the pod hands over to the standby.

        - alert: PorticoApiServerRefusing
          expr: >-
            sum by (job) (
              rate(rest_client_requests_total{code=~"401|403|429|5..|<error>"}[5m])
              and on (job, instance) portico_build_info
            ) / sum by (job) (rate(rest_client_requests_total[5m]) and on (job, instance) portico_build_info) > 0.2
          for: 15m
          labels: { severity: warning }
          annotations:
            summary: Over a fifth of the requests of {{ $labels.job }} to the API server fail
            description: The dashboard shows the codes. For 403, apply the roles that `portico manifests` prints.

        - alert: PorticoProblems
          expr: sum by (job, controller, reason) (portico_problems) > 0
          for: 30m
          labels: { severity: info }
          annotations:
            summary: "{{ $value }} active {{ $labels.reason }} problems under {{ $labels.controller }}"
            description: The leader's log names each object. So do Warning Events, for an hour.
