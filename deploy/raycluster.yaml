# A standing cluster. It needs KubeRay 1.5.1 or later (for authOptions), the image from the Dockerfile, and a
# ReadWriteMany claim named veinray-data that user 1000 can write. KubeRay keeps the token in a secret that has the
# cluster's name.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: veinray
spec:
  rayVersion: "2.61.0"
  enableInTreeAutoscaling: true  # adds workers, up to maxReplicas, when --workers asks for more cores than there are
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
