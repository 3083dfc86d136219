apiVersion: v2
name: sheaf
description: Keeps an application's Kubernetes objects as one Bundle
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.21.0-0"
