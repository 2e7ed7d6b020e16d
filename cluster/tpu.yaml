# A CPU head, and spot TPU hosts that come and go with the work.
# docs/how-to/run-on-tpus.md is the manual.
#
# Set YOUR_PROJECT (twice), YOUR_BUCKET and the zone, then, from the root of the checkout:
#   ray up cluster/tpu.yaml
#   ray exec cluster/tpu.yaml 'submit-sweep arch_compare'
cluster_name: icl-sweep

provider:
  type: external # Ray's `gcp`, which here also deletes preempted TPUs and keeps errors
  module: orchestrator.tune.gcp_provider.SpotProvider
  project_id: YOUR_PROJECT
  region: us-west4
  availability_zone: us-west4-a

auth:
  ssh_user: ubuntu
auth_mode: token

max_workers: 8
upscaling_speed: 100 # ask for all hosts at once; the default only doubles their number
idle_timeout_minutes: 5

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0} # so that it takes no trials
    node_config:
      machineType: n2-standard-4
      disks:
        - boot: true
          autoDelete: true
          type: PERSISTENT
          initializeParams:
            diskSizeGb: 100
            sourceImage: projects/ubuntu-os-cloud/global/images/family/ubuntu-2204-lts
  tpu:
    min_workers: 0
    resources: {TPU: 4} # chips per host
    node_config:
      acceleratorType: v5litepod-4
      runtimeVersion: v2-alpha-tpuv5-lite
      schedulingConfig: {spot: true}
      # The launcher makes this account, with access to the project's buckets, but gives it
      # only to the head.
      serviceAccount:
        email: ray-autoscaler-sa-v1@YOUR_PROJECT.iam.gserviceaccount.com
        scope: [https://www.googleapis.com/auth/cloud-platform]

# Named one by one, because the launcher reads all that it mounts, excluded or not.
file_mounts:
  ~/icl-sweep/analysis: analysis
  ~/icl-sweep/cluster: cluster
  ~/icl-sweep/orchestrator: orchestrator
  ~/icl-sweep/search_spaces: search_spaces
  ~/icl-sweep/trainers: trainers
  ~/icl-sweep/constraints.txt: constraints.txt
  ~/icl-sweep/pyproject.toml: pyproject.toml
  ~/icl-sweep/LICENSE: LICENSE
  ~/icl-sweep/README.md: README.md
rsync_exclude: [__pycache__]

setup_commands:
  - bash ~/icl-sweep/cluster/setup.sh gs://YOUR_BUCKET/icl-sweep

# Ray has no defaults for an external provider.
cluster_synced_files: []
initialization_commands: []
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  # By default a replacement is not asked for while two batches of hosts are starting.
  - >-
    ulimit -n 65536; export AUTOSCALER_MAX_CONCURRENT_LAUNCHES=100;
    ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
    --dashboard-host=127.0.0.1 --metrics-export-port=8080 --disable-usage-stats
worker_start_ray_commands: # safe to repeat: a host that has joined is left alone
  - >-
    python ~/icl-sweep/cluster/has_joined.py $RAY_HEAD_IP:6379 || {
    ray stop; ulimit -n 65536;
    ray start --address=$RAY_HEAD_IP:6379 --metrics-export-port=8080 --disable-usage-stats; }
