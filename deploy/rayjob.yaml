# One enrolment on a cluster that is made for it and then removed. It needs what raycluster.yaml needs.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: veinray-enroll
spec:
  entrypoint: >-
    python /opt/jobs/enroll.py /data/gallery /data/images/enroll.csv --modality dorsal --device cuda --workers 128
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  rayClusterSpec:
    rayVersion: "2.61.0"
    enableInTreeAutoscaling: true  # adds workers, up to maxReplicas, for the cores that --workers asks for
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"  # the head runs the driver, and no workers
      template:
        spec:
          securityContext: {runAsNonRoot: true, runAsUser: 1000}
          containers:
            - name: head
              image: veinray:0.1.0
              resources:
                limits: {cpu: "4", memory: 16Gi}
              volumeMounts:
                - {name: data, mountPath: /data}
          volumes:
            - name: data
              persistentVolumeClaim: {claimName: veinray-data}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 2
        minReplicas: 1
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            securityContext: {runAsNonRoot: true, runAsUser: 1000}
            containers:
              - name: worker
                image: veinray:0.1.0
                resources:
                  limits: {cpu: "16", memory: 64Gi, nvidia.com/gpu: "1"}
                volumeMounts:
                  - {name: data, mountPath: /data}
            volumes:
              - name: data
                persistentVolumeClaim: {claimName: veinray-data}
