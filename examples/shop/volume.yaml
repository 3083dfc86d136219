# A mock volume for the shop's claim, for a cluster that has no default StorageClass.
apiVersion: v1
kind: PersistentVolume
metadata: {name: shop-uploads}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteMany]
  hostPath: {path: /tmp/shop-uploads}
