apiVersion: apps.sheaf.dev/v1
kind: WebApp
metadata:
  name: blog
spec:
  image: nginx:1.29
  host: blog.example.com
  maxReplicas: 5
  queues: [mail, images]
  env: {THEME: dark}
