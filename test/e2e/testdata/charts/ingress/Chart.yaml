apiVersion: v2
name: ingress
version: 1.0.0
description: Hooks make a certificate before the controller starts, and give its authority to the webhook afterwards.
