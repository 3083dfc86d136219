apiVersion: v2
name: monitoring
version: 1.0.0
description: Large CRDs stand beside objects of their kinds, in a namespace that the chart declares.
