# peoplegrid run config.yaml --profile slurm --default-resources slurm_account=NAME slurm_partition=NAME
# Each rule works out its own memory and time, and doubles them on a retry. No default-resources stand here, since
# they would replace those of your own profile.
executor: slurm
jobs: 100
cores: 800 # over all jobs; without it, each job's threads are capped at the submitting node's cores
max-threads: 4
local-cores: 2
retries: 2
latency-wait: 60
slurm-init-seconds-before-status-checks: 15
slurm-pass-command-as-script: true
