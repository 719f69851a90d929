# Rescores a dump every night. Set the image and the claim, then: kubectl apply -n NAMESPACE -f deploy/nightly-cronjob.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kglib
---
# What a driver needs to start its executors, and to remove them by label when it ends.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kglib
rules:
  - apiGroups: [""]
    resources: [pods, services, configmaps, persistentvolumeclaims]
    verbs: [create, get, list, watch, patch, update, delete, deletecollection]
  # From Spark 4.2, a submission in cluster mode also shields its executors with a policy.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [create, get, patch, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kglib
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: kglib
subjects:
  - kind: ServiceAccount
    name: kglib
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: kglib-nightly
spec:
  schedule: "0 2 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          serviceAccountName: kglib
          restartPolicy: Never
          securityContext:
            runAsNonRoot: true
          containers:
            # This pod is the driver, so the Job has its log and its exit code, and its executors end with it.
            - name: driver
              image: &image kglib:0.2.0
              env:
                - name: IMAGE
                  value: *image
                - name: CLAIM
                  value: &claim kglib-data # ReadWriteMany: the executors mount it too
                - name: POD_NAME
                  valueFrom: {fieldRef: {fieldPath: metadata.name}}
                - name: POD_IP
                  valueFrom: {fieldRef: {fieldPath: status.podIP}}
                - name: NAMESPACE
                  valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
              command: [tini, --, python, -m, kglib.deploy.submit]
              args:
                - --master=k8s://https://kubernetes.default.svc
                - --conf=spark.driver.host=$(POD_IP)
                - --conf=spark.executor.instances=4
                - --conf=spark.authenticate=true
                - --conf=spark.ui.enabled=false
                - --conf=spark.kubernetes.namespace=$(NAMESPACE)
                - --conf=spark.kubernetes.driver.pod.name=$(POD_NAME)
                - --conf=spark.kubernetes.container.image=$(IMAGE)
                - --conf=spark.kubernetes.executor.volumes.persistentVolumeClaim.data.options.claimName=$(CLAIM)
                - --conf=spark.kubernetes.executor.volumes.persistentVolumeClaim.data.mount.path=/data
                - --
                - nightly
                - --dump=/data/dump
                - --store=/data/store
              resources:
                # The disk holds the files that are shipped to the executors. Theirs is in conf/kubernetes-pod.yaml.
                requests: {cpu: "2", memory: 6Gi, ephemeral-storage: 10Gi}
                limits: {memory: 6Gi}
              volumeMounts:
                - {name: data, mountPath: /data}
          volumes:
            - name: data
              persistentVolumeClaim:
                claimName: *claim
