# For `ray job submit --runtime-env jobs/runtime-env.yaml --working-dir jobs`. Every node has veinray installed, so
# only these entry points are uploaded. Put no credentials here: anyone who can list jobs can read env_vars.
env_vars:
  PYTHONUNBUFFERED: "1"
  RAY_USAGE_STATS_ENABLED: "0"
