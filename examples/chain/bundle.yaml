apiVersion: sheaf.dev/v1
kind: Bundle
metadata:
  name: chain
spec:
  resources:
  - name: first
    spec:
      object:
        apiVersion: chain.example.com/v1
        kind: Link
        metadata: {name: first}
        spec: {message: one, weight: 7}

  - name: second
    references:
    - {name: message, resource: first, path: spec.message}
    - {name: weight, resource: first, path: spec.weight}
    - {name: uid, resource: first, path: metadata.uid}
    spec:
      object:
        apiVersion: chain.example.com/v1
        kind: Link
        metadata: {name: second}
        spec:
          message: "!{message}, two"  # Inside a longer string, the value is written as text.
          weight: "!{weight}"         # On its own, the value keeps its type, here an integer.
          previous: "!{uid}"          # The API server generates this value.

  - name: third
    references:
    - {name: message, resource: second, path: spec.message}
    - {name: weight, resource: second, path: spec.weight}
    - {name: uid, resource: second, path: metadata.uid}
    spec:
      object:
        apiVersion: chain.example.com/v1
        kind: Link
        metadata: {name: third}
        spec:
          message: "!{message}, three"
          weight: "!{weight}"
          previous: "!{uid}"
