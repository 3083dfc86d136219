# The schema of v1.InstanceStatus. It keeps unknown fields, because each revision of a template may add others.
type: object
description: Status reports on the instance and its Bundle. Only Sheaf should write it.
default: {}
x-kubernetes-preserve-unknown-fields: true
properties:
  observedGeneration:
    type: integer
    default: -1
    description: The generation that this status describes, or -1 until Sheaf has seen the instance.
  conditions:
    type: array
    description: Ready, Reconciling, Stalled and UpToDate. The message of Ready names the first problem.
    items:
      type: object
      properties:
        type: {type: string}
        status: {type: string}
        reason: {type: string}
        message: {type: string}
        observedGeneration: {type: integer}
        lastTransitionTime: {type: string, format: date-time}
  bundle: {type: string, description: The name of the Bundle.}
  resources:
    type: array
    description: The resources of the Bundle that are not Ready, the worst first, up to twenty.
    items:
      type: object
      properties: {name: {type: string}, kind: {type: string}, objectName: {type: string}, state: {type: string}, reason: {type: string}, message: {type: string}}
  outputs: {type: object, x-kubernetes-preserve-unknown-fields: true, description: The values that the template gives out.}
  templateRevision: {type: integer, description: The revision of the template that the instance runs.}
  left:
    type: array
    description: The last revisions that the instance has left, each with the generations that its Bundle and its inputs then had.
    items: {type: object, properties: {revision: {type: integer}, generation: {type: integer}, inputs: {type: integer}, proven: {type: boolean}}}
  restored: {type: string, description: Identifies the spec that a revert or a pin has restored.}
  bundleReady: {type: boolean, description: "Whether the Bundle is Ready, although the conditions report a problem of the instance."}
  held: {type: boolean, description: "Whether a rollback of the instance, or of its parent, keeps it out of rollouts."}
  history:
    type: array
    description: The stored revisions of the Bundle.
    items: {type: object, x-kubernetes-preserve-unknown-fields: true}
  rolledBackTo: {type: integer, description: The revision of the Bundle that runs in place of its spec.}
  rollback: {type: object, x-kubernetes-preserve-unknown-fields: true, description: The answer to a request for a rollback.}
