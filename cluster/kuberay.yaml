# A sweep as a KubeRay job: a CPU head, and GPU or TPU pods that come and go with the work.
# docs/how-to/run-on-kubernetes.md is the manual.
#
# Set YOUR_IMAGE and YOUR_BUCKET, choose the --device, then:
#   kubectl apply -f cluster/kuberay.yaml
#   kubectl logs --follow job/icl-sweep
apiVersion: v1
kind: ServiceAccount
metadata:
  name: icl-sweep # every pod writes results, so give this account the bucket
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: icl-sweep
spec:
  # Only the group that has the --device starts pods.
  entrypoint: >-
    python -m orchestrator.sweep arch_compare --scale paper --address auto --device gpu
    --out gs://YOUR_BUCKET/icl-sweep/arch_compare-paper
  backoffLimit: 3 # each retry has a new cluster, and carries on from the bucket
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0" # as in constraints.txt
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2, idleTimeoutSeconds: 300}

    headGroupSpec:
      rayStartParams:
        num-cpus: "0" # so that it takes no trials
        disable-usage-stats: "true"
      template:
        metadata:
          annotations: # Kubernetes must not move the head to save a node
            cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
        spec:
          serviceAccountName: icl-sweep
          terminationGracePeriodSeconds: 60
          containers:
            - name: ray
              image: &image YOUR_IMAGE
              resources:
                requests: {cpu: "3", memory: 12Gi}
                limits: {memory: 12Gi}

    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: icl-sweep
            terminationGracePeriodSeconds: 60
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: ray
                image: *image
                resources:
                  requests: {cpu: "6", memory: 24Gi}
                  limits: {memory: 24Gi, nvidia.com/gpu: "1"}

      - groupName: tpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        numOfHosts: 1 # of a slice
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: icl-sweep
            terminationGracePeriodSeconds: 60
            nodeSelector:
              cloud.google.com/gke-tpu-accelerator: tpu-v6e-slice
              cloud.google.com/gke-tpu-topology: 2x2
            tolerations:
              - {key: google.com/tpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: ray
                image: *image
                resources:
                  requests: {cpu: "24", memory: 96Gi}
                  limits: {memory: 96Gi, google.com/tpu: "4"} # all chips of the host
