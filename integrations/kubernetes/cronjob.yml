# An hourly sweep in four shards. docs/integrations.md has its ConfigMap and Secrets.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: confgap
spec:
  schedule: "17 * * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 900
  successfulJobsHistoryLimit: 1
  failedJobsHistoryLimit: 3
  jobTemplate:
    spec:
      completionMode: Indexed
      # The number of shards stands here twice, and in --shard.
      completions: 4
      parallelism: 4
      activeDeadlineSeconds: 1800
      # A shard that could not run, or was killed, is tried once more. The others go on.
      backoffLimitPerIndex: 1
      podReplacementPolicy: Failed
      podFailurePolicy:
        rules:
          # 2 (something was found) and 3 (something was not checked) are answers: no second try.
          - action: FailIndex
            onExitCodes:
              containerName: scan
              operator: In
              values: [2, 3]
          # A drained node does not use up the second try.
          - action: Ignore
            onPodConditions:
              - type: DisruptionTarget
                status: "True"
      template:
        metadata:
          labels:
            app.kubernetes.io/name: confgap
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            fsGroup: 10001
            seccompProfile:
              type: RuntimeDefault
          containers:
            - name: scan
              # Build it from the Containerfile, and push it to your registry.
              image: registry.example.org/confgap:0.1.0
              args:
                - scan
                - --shard=$(JOB_COMPLETION_INDEX)/4
                - --sweep=$(JOB_NAME)
                - --fleet=prod
                - --inventory=/etc/confgap/fleet/hosts
                - --config=/etc/confgap/fleet/confgap.yml
                - --private-key=/etc/confgap/ssh/key
                - --ssh-common-args=-oUserKnownHostsFile=/etc/confgap/ssh/known_hosts
                - --become
                - --format=jsonl
              env:
                - name: JOB_NAME
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.labels['batch.kubernetes.io/job-name']
                - name: CONFGAP_HISTORY
                  valueFrom:
                    secretKeyRef:
                      name: confgap-history
                      key: url
                - name: CONFGAP_HISTORY_KEY_FILE
                  value: /etc/confgap/history/key
                - name: PGSSLROOTCERT
                  value: /etc/confgap/history/ca.crt
              resources:
                requests:
                  cpu: 500m
                  memory: 256Mi
                limits:
                  memory: 1Gi
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop: [ALL]
              volumeMounts:
                - { name: fleet, mountPath: /etc/confgap/fleet, readOnly: true }
                - { name: ssh, mountPath: /etc/confgap/ssh, readOnly: true }
                - { name: history, mountPath: /etc/confgap/history, readOnly: true }
                - { name: tmp, mountPath: /tmp }
          volumes:
            - name: fleet
              configMap:
                name: confgap-fleet
            - name: ssh
              secret:
                secretName: confgap-ssh
                defaultMode: 288 # 0440
            - name: history
              secret:
                secretName: confgap-history
                defaultMode: 288
            - name: tmp
              emptyDir:
                # A scan keeps its finished hosts here, with 10 to 20 KB for each.
                sizeLimit: 2Gi
