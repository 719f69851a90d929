# The template of Spark's pods. Spark has no property for disk, and a full node first evicts the pods that asked for none.
# For a large graph, raise the request in a copy to the disk that `kglib doctor --facts N` prints.
apiVersion: v1
kind: Pod
spec:
  containers:
    - name: spark
      resources:
        requests:
          ephemeral-storage: 10Gi
