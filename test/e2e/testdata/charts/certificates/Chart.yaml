apiVersion: v2
name: certificates
version: 1.0.0
description: A webhook guards pods and a custom kind, and the chart has a role in kube-system.
